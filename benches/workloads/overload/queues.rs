//! Tasks that block on one resource, which more threads cannot make faster.

use crate::meters::{Counter, DONE, IN_FLIGHT};
use harness::{Params, sys, work};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

/// How long the slow resources take over one job.
const SERVICE: Duration = Duration::from_millis(2);

static LOCK: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy)]
enum Caller {
    /// Each job is a new task, so remembering the task is no help.
    NewTask,
    /// A long-lived task yields between jobs.
    SameTask,
}

/// Keeps `size` jobs wanted. A job returns whether it succeeded.
///
/// Gives successes a second, the most jobs in flight, and the most in the last third of the time.
fn contend(
    params: Params,
    caller: Caller,
    job: impl Fn() -> bool + Send + Sync + 'static,
) -> [f64; 3] {
    let runtime = rt::start(params);
    let job = Arc::new(move || {
        IN_FLIGHT.raise();
        if job() {
            DONE.add();
        }
        IN_FLIGHT.lower();
    });
    for job in vec![job; params.size] {
        runtime.spawn(async move {
            loop {
                let job = job.clone();
                match caller {
                    Caller::NewTask => rt::spawn(async move { job() }).await.unwrap(),
                    Caller::SameTask => job(),
                }
                rt::task::yield_now().await;
            }
        });
    }
    let started = Instant::now();
    sleep(params.duration * 2 / 3);
    let early = IN_FLIGHT.take_peak();
    sleep(params.duration / 3);
    let settled = IN_FLIGHT.take_peak();
    [
        DONE.get() / started.elapsed().as_secs_f64(),
        early.max(settled),
        settled,
    ]
}

/// The holder of a mutex blocks, as on a write to a shared file.
pub fn lock_sleep(params: Params) -> [f64; 3] {
    contend(params, Caller::NewTask, || {
        let _held = LOCK.lock().unwrap();
        sleep(SERVICE);
        true
    })
}

/// The holder of a mutex computes.
pub fn lock_compute(params: Params) -> [f64; 3] {
    contend(params, Caller::SameTask, || {
        let _held = LOCK.lock().unwrap();
        work::compute_micros(200);
        true
    })
}

/// Blocking writes to a pipe with a slow reader.
pub fn pipe(params: Params) -> [f64; 3] {
    // No more than `PIPE_BUF`, so that writes do not interleave.
    const RECORD: usize = 4096;
    let (mut reader, writer) = sys::pipe();
    thread::spawn(move || {
        while reader.read_exact(&mut [0; RECORD]).is_ok() {
            sleep(SERVICE);
        }
    });
    contend(params, Caller::NewTask, move || {
        (&writer).write_all(&[0; RECORD]).unwrap();
        true
    })
}

/// Each job opens a file and locks it, sleeping between tries as SQLite's busy timeout does.
pub fn database(params: Params) -> [f64; 4] {
    const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
    static TIMEOUTS: Counter = Counter::new();
    let path = std::env::temp_dir().join(format!("bench-database-{}", std::process::id()));
    let file = File::create_new(&path).unwrap();
    fs::remove_file(path).unwrap();
    let [rate, most, settled] = contend(params, Caller::NewTask, move || {
        let (mut connection, started) = (sys::reopen(&file), Instant::now());
        let mut pause = Duration::from_millis(1);
        while started.elapsed() < BUSY_TIMEOUT {
            match sys::try_lock(connection) {
                Ok(_held) => {
                    sleep(SERVICE);
                    return true;
                }
                Err(busy) => connection = busy,
            }
            sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(100));
        }
        TIMEOUTS.add();
        false
    });
    [rate, most, settled, TIMEOUTS.get()]
}

/// Each job splits its work over the program's own thread for each CPU and waits, as with rayon.
pub fn own_pool(params: Params) -> [f64; 3] {
    let start_thread = |_| {
        let (sender, parts) = mpsc::channel::<mpsc::Sender<()>>();
        thread::spawn(move || {
            for finished in parts {
                work::compute_micros(SERVICE.as_micros() as u64);
                finished.send(()).unwrap();
            }
        });
        sender
    };
    let pool: Vec<_> = (0..params.procs).map(start_thread).collect();
    contend(params, Caller::NewTask, move || {
        let (finished, parts) = mpsc::channel();
        for thread in &pool {
            thread.send(finished.clone()).unwrap();
        }
        parts.iter().take(pool.len()).count() == pool.len()
    })
}
