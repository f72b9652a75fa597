//! The scheduler that the calling thread has entered, which free functions such as `spawn` use.

use std::cell::{Cell, RefCell};

use unstall_primitives::per_thread;

use super::{Scheduler, multi, single};

struct Entered {
    scheduler: RefCell<Option<Scheduler>>,
    /// How many entries are alive.
    depth: Cell<usize>,
}

per_thread! {
    static ENTERED: Entered = Entered { scheduler: RefCell::new(None), depth: Cell::new(0) };
}

/// Why there is no current scheduler.
#[derive(Debug, PartialEq)]
pub(crate) enum Missing {
    NotEntered,
    ThreadIsExiting,
}

/// `f` must not enter an executor, so it must run no user code.
#[inline(always)]
pub(crate) fn try_with<R>(f: impl FnOnce(&Scheduler) -> R) -> Result<R, Missing> {
    match ENTERED.try_with(|entered| entered.scheduler.borrow().as_ref().map(f)) {
        Ok(result) => result.ok_or(Missing::NotEntered),
        Err(_) => Err(Missing::ThreadIsExiting),
    }
}

pub(crate) fn enter(scheduler: &Scheduler) -> Entry {
    let entered = ENTERED.try_with(|entered| {
        entered.depth.set(entered.depth.get() + 1);
        let outer = entered.scheduler.replace(Some(scheduler.clone()));
        (outer, entered.depth.get())
    });
    let (outer, depth) = entered.unwrap_or_default();
    Entry { outer, depth }
}

/// The index of the worker whose task this thread polls.
pub(crate) fn worker_index() -> Option<usize> {
    let driving = single::is_driving().then_some(0);
    driving.or_else(|| multi::with_worker(|worker| worker.map(multi::Worker::index)))
}

/// Ends an [`enter`] when dropped.
pub(crate) struct Entry {
    outer: Option<Scheduler>,
    depth: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = ENTERED.try_with(|entered| {
            if entered.depth.get() != self.depth {
                assert!(
                    std::thread::panicking(),
                    "`EnterGuard` values dropped out of order: the last one made must go first"
                );
                return None;
            }
            entered.depth.set(self.depth - 1);
            entered.scheduler.replace(self.outer.take())
        });
    }
}
