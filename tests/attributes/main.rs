//! `#[unstall::main]` and `#[unstall::test]`. Their compile errors are tested in `unstall-macros`.

use std::error::Error;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use unstall::time::{Instant, sleep};
use unstall::{Handle, RuntimeFlavor};

fn flavor() -> RuntimeFlavor {
    Handle::current().runtime_flavor()
}

#[test]
fn main_has_workers_by_default() {
    #[unstall::main]
    async fn run() -> RuntimeFlavor {
        flavor()
    }
    assert_eq!(run(), RuntimeFlavor::MultiThread);
}

#[unstall::test]
async fn a_test_has_one_thread_by_default() {
    assert_eq!(flavor(), RuntimeFlavor::CurrentThread);
}

#[unstall::test(procs = 3, name = "three")]
async fn procs_gives_a_test_workers() {
    assert_eq!(Handle::current().metrics().num_workers(), 3);
    assert_eq!(Handle::current().name(), Some("three"));
}

#[unstall::test(flavor = "multi_thread", worker_threads = 1, handoff = true)]
async fn a_blocked_task_does_not_hold_up_the_only_worker() {
    assert_eq!(Handle::current().metrics().num_workers(), 1);
    let (sender, receiver) = mpsc::channel();
    let blocked = unstall::spawn(async move {
        unstall::spawn(async move { sender.send(7) });
        receiver.recv_timeout(Duration::from_secs(60))
    });
    assert_eq!(blocked.await.unwrap(), Ok(7));
}

#[unstall::test(start_paused = true)]
async fn the_clock_can_start_paused() {
    let start = Instant::now();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(start.elapsed(), Duration::from_secs(5));
}

#[unstall::test(flavor = "local")]
async fn the_local_flavor_takes_local_tasks() {
    let task = unstall::task::spawn_local(async { Rc::new(7) });
    assert_eq!(*task.await.unwrap(), 7);
}

#[unstall::test]
#[should_panic = "from the body"]
async fn other_attributes_are_kept() {
    panic!("from the body");
}

#[unstall::test(procs = 1_000_000)]
#[should_panic = "cannot start the executor"]
async fn a_refused_setting_panics() {}

#[test]
fn the_crate_can_have_another_path() {
    mod renamed {
        pub struct Executor;

        impl Executor {
            pub fn builder() -> unstall::Builder {
                unstall::Executor::builder().name("renamed").clone()
            }
        }
    }
    #[unstall::main(crate = "renamed")]
    async fn name() -> Option<String> {
        Handle::current().name().map(String::from)
    }
    assert_eq!(name().as_deref(), Some("renamed"));
}

#[test]
fn tasks_are_dropped_before_the_function_returns() {
    #[unstall::main]
    async fn leave_a_task(held: Arc<()>) {
        unstall::spawn(async move {
            let _held = held;
            std::future::pending::<()>().await;
        });
    }
    let held = Arc::new(());
    leave_a_task(held.clone());
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn signatures_mean_what_they_do_on_an_async_fn() {
    struct Names(Vec<String>);

    impl Names {
        #[unstall::main(flavor = "current_thread")]
        async fn add<T: Display>(&mut self, name: T) -> &str {
            self.0.push(name.to_string());
            &self.0[0]
        }
    }
    #[unstall::main(flavor = "current_thread")]
    async fn coerced(text: &str) -> Result<Box<dyn Display>, Box<dyn Error>> {
        if text.is_empty() {
            return Ok(Box::new("nothing"));
        }
        Ok(Box::new(text.parse::<u8>()?))
    }
    #[unstall::main(flavor = "current_thread")]
    async fn opaque() -> (impl Display,) {
        (7,)
    }
    #[unstall::main(flavor = "current_thread")]
    async fn diverging() -> ! {
        panic!("never returns")
    }
    #[unstall::main(flavor = "current_thread")]
    async fn local_output() -> Rc<u8> {
        #![allow(unused_variables)]
        let unused = ();
        unstall::task::yield_now().await;
        Rc::new(7)
    }
    assert_eq!(*local_output(), 7);
    assert_eq!(Names(Vec::new()).add(7), "7");
    assert_eq!(coerced("").unwrap().to_string(), "nothing");
    assert!(coerced("x").is_err());
    assert_eq!(opaque().0.to_string(), "7");
    assert!(std::panic::catch_unwind(|| diverging()).is_err());
}
