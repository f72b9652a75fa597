//! The traced program: one endless loop of the same operation for each P, sharing nothing.

use harness::{Params, Workload};
use std::future::poll_fn;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

/// Written after each operation, so that the trace shows how many there were and on which threads.
#[repr(align(128))]
struct Marker(AtomicBool);

static MARKER: Marker = Marker(AtomicBool::new(false));

fn main() {
    harness::main([
        Workload::new("spawn and join", |params| on_every_p(params, spawning)),
        Workload::new("wake another task", |params| on_every_p(params, waking)),
        Workload::new("arm and cancel a timeout", |params| {
            on_every_p(params, timing_out)
        }),
    ]);
}

fn on_every_p<F: Future<Output = ()> + Send + 'static>(params: Params, endless: fn() -> F) -> f64 {
    println!("marker {:x}", (&raw const MARKER).addr());
    let runtime = rt::start(params);
    let spread: &Barrier = Box::leak(Box::new(Barrier::new(params.procs)));
    for _ in 0..params.procs {
        runtime.spawn(async move {
            // Holds this worker until each of the others has a loop too.
            spread.wait();
            endless().await
        });
    }
    loop {
        std::thread::park();
    }
}

fn count_operation() {
    std::hint::black_box(&MARKER).0.store(true, Relaxed);
    // Ends valgrind's long time slice, so that the workers' operations interleave.
    std::thread::yield_now();
}

async fn spawning() {
    loop {
        rt::spawn(async {}).await.unwrap();
        count_operation();
    }
}

/// Two tasks wake each other in turn.
async fn waking() {
    use rt::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

    async fn relay(mut from: UnboundedReceiver<()>, to: UnboundedSender<()>) {
        while from.recv().await.is_some() {
            to.send(()).unwrap();
            count_operation();
        }
    }
    let ((ping, pinged), (pong, ponged)) = (unbounded_channel(), unbounded_channel());
    ping.send(()).unwrap();
    rt::spawn(relay(pinged, pong));
    relay(ponged, ping).await;
}

/// The inner future is pending once, which makes the timeout arm its timer.
async fn timing_out() {
    loop {
        let mut polled = false;
        let inner = poll_fn(|cx| {
            if std::mem::replace(&mut polled, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        rt::time::timeout(Duration::from_secs(3600), inner)
            .await
            .unwrap();
        count_operation();
    }
}
