//! One poll, as every scheduler makes it: with a budget, the hooks, and a sample of its delay.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use unstall_primitives::{per_thread, with_local};
use unstall_task::{Polled, Runnable, TaskList, coop};

use super::current;
use crate::hooks::{self, TaskMeta};

/// One task in this many has its delay sampled. A prime does not fall into step with a program's loops.
const SAMPLE_ONE_IN: u32 = 1021;
/// In this unit a time fits a task's notes, and wraps after nine minutes.
const STAMP_NANOS: u64 = 128;

per_thread! {
    /// Tasks that this thread will queue before it samples one.
    static UNTIL_SAMPLE: Cell<u32> = Cell::new(0);
}

/// Never zero, which stands for a task that is not sampled.
fn stamp() -> u32 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed().as_nanos() as u64 / STAMP_NANOS) as u32 | 1
}

/// Now and then, notes the time at which a task is queued.
#[inline(always)]
pub(super) fn note_queued(task: &mut Runnable) {
    #[cold]
    fn sample(task: &mut Runnable, countdown: &Cell<u32>) {
        countdown.set(SAMPLE_ONE_IN - 1);
        task.update_notes(|notes| notes.stamp = stamp());
    }
    with_local(&UNTIL_SAMPLE, |countdown| match countdown.get() {
        0 => sample(task, countdown),
        left => countdown.set(left - 1),
    });
}

#[cold]
fn record_delay(task: &mut Runnable) {
    let queued = task.update_notes(|notes| std::mem::take(&mut notes.stamp));
    let nanos = u64::from(stamp().wrapping_sub(queued)) * STAMP_NANOS;
    let _ = current::try_with(|scheduler| {
        let delays = &scheduler.shared().delays;
        delays[current::worker_index().unwrap_or(0) % delays.len()].add(nanos.div_ceil(1000));
    });
}

/// As [`Runnable::run`].
#[inline(always)]
pub(super) fn run(
    mut task: Runnable,
    list: &Arc<TaskList>,
    pending: impl FnOnce(&mut Runnable),
) -> Polled {
    if task.notes().stamp != 0 {
        record_delay(&mut task);
    }
    observe(task, |task| coop::with_budget(|| task.run(list, pending)))
}

/// Drops the task's future.
pub(super) fn cancel(task: Runnable) {
    observe(task, |task| {
        drop(task);
        Polled::Done
    });
}

#[inline(always)]
fn observe(task: Runnable, code: impl FnOnce(Runnable) -> Polled) -> Polled {
    hooks::with_current(|hooks| {
        let Some(hooks) = hooks else {
            return code(task);
        };
        let meta = TaskMeta::of(&task);
        let polled = hooks::through(|poll| hooks.poll(meta, poll), || code(task));
        if matches!(polled, Polled::Done) {
            hooks.end(meta);
        }
        polled
    })
}
