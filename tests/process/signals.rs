//! Listening for signals. Each test that raises one does so in a process of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::poll;
use unstall::Executor;
use unstall::signal::ctrl_c;
use unstall::signal::unix::{Signal, SignalKind, signal};

use crate::support::{alone, one_thread, raise, two_procs};

fn listen(executor: &Executor, number: libc::c_int) -> Signal {
    executor.block_on(async { signal(number.into()).unwrap() })
}

#[test]
fn ctrl_c_is_heard() {
    alone(|| {
        two_procs().block_on(async {
            let mut pressed = pin!(ctrl_c());
            assert!(poll!(&mut pressed).is_pending());
            raise(libc::SIGINT);
            pressed.await.unwrap();
        });
    });
}

#[test]
fn signals_merge_and_reach_only_their_own_and_earlier_listeners() {
    alone(|| {
        let executor = one_thread();
        let [mut first, mut second, mut other] =
            [libc::SIGUSR1, libc::SIGUSR1, libc::SIGUSR2].map(|n| listen(&executor, n));
        executor.block_on(async {
            assert!(poll!(pin!(second.recv())).is_pending());
            for _ in 0..3 {
                raise(libc::SIGUSR1);
                raise(libc::SIGUSR1);
                assert_eq!(first.recv().await, Some(()));
            }
            assert_eq!(second.recv().await, Some(()));
            let mut late = signal(SignalKind::user_defined1()).unwrap();
            for listener in [&mut first, &mut second, &mut other, &mut late] {
                assert!(poll!(pin!(listener.recv())).is_pending());
            }
        });
    });
}

/// Each signal is raised the moment that the last was heard, while relays are still at work.
#[test]
fn no_signal_is_lost_between_racing_executors() {
    const ROUNDS: usize = 2000;
    alone(|| {
        let (heard, has_heard) = std::sync::mpsc::channel();
        let executors = [two_procs(), two_procs(), two_procs()];
        for executor in &executors {
            let (mut listener, heard) = (listen(executor, libc::SIGRTMIN()), heard.clone());
            executor.spawn(async move {
                while listener.recv().await.is_some() {
                    heard.send(()).unwrap();
                }
            });
        }
        for _ in 0..ROUNDS {
            raise(libc::SIGRTMIN());
            assert_eq!(has_heard.iter().take(3).count(), 3);
        }
        assert!(has_heard.try_recv().is_err());
    });
}

#[test]
fn a_listener_outlives_its_executors_and_they_leave_no_descriptor() {
    alone(|| {
        let mut listener = listen(&two_procs(), libc::SIGHUP);
        let open = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = open();
        for executor in [one_thread, two_procs].repeat(5) {
            raise(libc::SIGHUP);
            assert_eq!(executor().block_on(listener.recv()), Some(()));
        }
        assert_eq!(open(), before);
    });
}

#[test]
fn a_listener_can_be_awaited_by_a_foreign_executor() {
    alone(|| {
        let executor = two_procs();
        let mut listener = listen(&executor, libc::SIGTERM);
        raise(libc::SIGTERM);
        assert_eq!(futures::executor::block_on(listener.recv()), Some(()));
    });
}

#[test]
fn field_18_a_panicking_waker_holds_up_no_other_signal() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("a faulty waker");
        }
    }

    alone(|| {
        let executor = one_thread();
        let [mut faulty, mut sound] = [libc::SIGUSR1, libc::SIGUSR2].map(|n| listen(&executor, n));
        let waker = Waker::from(Arc::new(Panics));
        assert!(
            faulty
                .poll_recv(&mut Context::from_waker(&waker))
                .is_pending()
        );
        raise(libc::SIGUSR1);
        raise(libc::SIGUSR2);
        // The panic may surface from `block_on`, which is where the waker runs.
        let mut receive = || executor.block_on(sound.recv());
        let heard = catch_unwind(AssertUnwindSafe(&mut receive));
        assert_eq!(heard.unwrap_or_else(|_| receive()), Some(()));
    });
}

#[test]
fn signals_that_cannot_be_caught_are_refused() {
    one_thread().block_on(async {
        for number in [-1, 0, libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV] {
            let error = signal(number.into()).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("Refusing to register signal {number}")
            );
        }
        for number in [libc::SIGRTMAX() + 1, libc::c_int::MAX] {
            assert_eq!(
                signal(number.into()).unwrap_err().to_string(),
                "signal too large"
            );
        }
    });
}

#[test]
fn an_executor_that_has_shut_down_takes_no_more_listeners() {
    alone(|| {
        for executor in [one_thread(), two_procs()] {
            drop(listen(&executor, libc::SIGUSR1));
            let handle = executor.handle().clone();
            drop(executor);
            let _entered = handle.enter();
            assert!(signal(SignalKind::terminate()).is_err());
        }
    });
}
