//! Stalls in the way that its argument names. A comment marks each line that should be blamed.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

const STALL: Duration = Duration::from_millis(600);
static ORDERS: Mutex<u64> = Mutex::new(0);
static STOP: AtomicBool = AtomicBool::new(false);

#[tokio::main]
#[expect(clippy::await_holding_lock, reason = "the task must find it locked")]
async fn main() {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let orders = ORDERS.lock().unwrap();
    let task = tokio::spawn(handle(std::env::args().nth(1).unwrap(), ours));
    tokio::task::spawn_blocking(|| thread::sleep(STALL))
        .await
        .unwrap();
    drop((orders, theirs));
    STOP.store(true, Relaxed);
    println!("{}", task.await.unwrap());
}

async fn handle(how: String, mut socket: UnixStream) -> u64 {
    tokio::task::yield_now().await;
    match &*how {
        "sleep" => nap(),
        "mutex" => *ORDERS.lock().unwrap(), // blame: mutex
        "read" => socket.read(&mut [0; 8]).unwrap() as u64, // blame: read
        _ => count(),
    }
}

fn nap() -> u64 {
    thread::sleep(STALL); // blame: sleep
    1
}

/// Makes no call, and is on one line since any of its instructions may be the one sampled.
#[rustfmt::skip]
fn count() -> u64 {
    let mut sum = 1_u64;
    while !STOP.load(Relaxed) { sum = sum.wrapping_mul(6364136223846793005) ^ 1; } // blame: loop
    sum
}
