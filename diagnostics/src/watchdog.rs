//! The thread that looks at polls which have not returned. It runs no user code.
//!
//! It sleeps for good after a round in which no thread began a span and none is in a poll that has
//! yet to be reported. No poll may begin unseen meanwhile:
//!
//! | The watchdog | A polling thread |
//! |---|---|
//! | sets `dozing` | lists its recorder if it is new, under the list's lock |
//! | lists the recorders, under the list's lock | begins the poll, under its recorder's lock |
//! | looks at each, under its lock | rings the bell if it finds `dozing` set |
//!
//! The locks order the two, so either the watchdog sees the poll or the thread sees `dozing`. A ring
//! is kept until the watchdog waits. Closing rings too, after it has set `closed`.

use std::time::Duration;

use unstall_primitives::atomic::{AtomicBool, Ordering::Relaxed};

use crate::observer::Observer;
use unstall_primitives::Mailbox;

/// When a poll is first reported as not having returned.
const STUCK_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Watchdog {
    dozing: AtomicBool,
    bell: Mailbox<()>,
}

impl Watchdog {
    #[inline]
    pub(crate) fn alert(&self) {
        if self.dozing.load(Relaxed) && self.dozing.swap(false, Relaxed) {
            self.ring();
        }
    }

    pub(crate) fn ring(&self) {
        self.bell.send(());
    }
}

pub(crate) fn run(observer: &Observer, threshold: Duration) {
    let mut last_spans = None;
    while !observer.is_closed() {
        round(observer, threshold, &mut last_spans);
    }
}

/// Looks at every thread, and waits until the next look is due.
fn round(observer: &Observer, threshold: Duration, last_spans: &mut Option<u64>) {
    let Watchdog { dozing, bell } = &observer.watchdog;
    // Twice, so that a poll which is starved for half the time still passes the limit by then.
    let stuck_after =
        STUCK_AFTER.max(2 * observer.options.strict.unwrap_or(threshold).max(threshold));
    // A poll that begins just after a look needs the next one this soon.
    let tick = if observer.options.lines() {
        threshold
    } else {
        stuck_after
    };
    let recorders = observer.recorders();
    let spans = recorders
        .iter()
        .map(|recorder| recorder.activity().1)
        .sum::<u64>();
    let quiet = last_spans.replace(spans) == Some(spans);
    dozing.store(quiet, Relaxed);
    // Listed again, since a thread that came meanwhile may have missed `dozing`.
    let recorders = if quiet {
        observer.recorders()
    } else {
        recorders
    };
    let waits = recorders
        .into_iter()
        .filter_map(|recorder| recorder.inspect(threshold, stuck_after));
    let wait = waits.chain((!quiet).then_some(tick)).min();
    bell.receive(wait);
}

#[cfg(all(test, unstall_loom))]
mod loom_watchdog {
    use std::panic::Location;
    use std::sync::Arc;

    use super::*;
    use crate::{Options, recorder::Activity};
    use unstall_executor::ExecutorId;
    use unstall_primitives::model::{Gate, check, race, settle, spawn};

    const THRESHOLD: Duration = Duration::from_millis(1);

    /// With these options its recorders judge no poll, so the real clock decides nothing.
    fn observer() -> Arc<Observer> {
        Arc::new(Observer::new(ExecutorId::next(), Options::default(), None))
    }

    /// The poll lasts until the watchdog has ended three rounds, so one that dozes on is deadlocked.
    fn dozing_against_a_poll(is_new_thread: bool) {
        check(move || {
            let (observer, [arrive, begin, end]) = (observer(), [(); 3].map(|()| Gate::default()));
            let (shared, gates) = (
                Arc::clone(&observer),
                [&arrive, &begin, &end].map(Gate::clone),
            );
            let thread = spawn(move || {
                let [arrive, begin, end] = gates;
                arrive.pass();
                shared.record(|recorder| {
                    begin.pass();
                    recorder.during(Activity::poll(None, Location::caller()), || end.pass());
                });
            });
            let (first, last) = match is_new_thread {
                true => (begin, arrive),
                false => (arrive, begin),
            };
            first.open();
            settle();
            let mut last_spans = None;
            round(&observer, THRESHOLD, &mut last_spans);
            race(|| {
                last.open();
                (0..3).for_each(|_| round(&observer, THRESHOLD, &mut last_spans));
            });
            end.open();
            thread.join().unwrap();
        });
    }

    #[test]
    fn the_watchdog_dozing_meets_a_poll() {
        dozing_against_a_poll(false);
    }

    #[test]
    fn the_watchdog_dozing_meets_a_new_thread() {
        dozing_against_a_poll(true);
    }

    #[test]
    fn the_watchdog_dozing_meets_the_close() {
        check(|| {
            let observer = observer();
            let shared = Arc::clone(&observer);
            race(|| {
                let closer = spawn(move || shared.close(false));
                run(&observer, THRESHOLD);
                closer.join().unwrap();
            });
        });
    }
}
