//! A tokio program whose only worker blocks on a task that it has just spawned. It ends only if
//! it runs on unstall.

#[tokio::main(worker_threads = 1)]
async fn main() {
    let blocked = tokio::spawn(async {
        let (sender, receiver) = std::sync::mpsc::channel();
        tokio::spawn(async move { sender.send(42) });
        receiver.recv().unwrap()
    });
    println!("{}", blocked.await.unwrap());
}
