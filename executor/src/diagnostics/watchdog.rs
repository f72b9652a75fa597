//! The thread that looks at polls which have not returned. It runs no user code.
//!
//! It sleeps for good while nothing is polled. It sets `dozing` and then looks at every recorder,
//! and a thread begins a poll and then looks at `dozing`. The recorder's lock orders the two.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use unstall_sysmon::sys;

use super::observer::Observer;
use crate::mailbox::Mailbox;

/// When a poll is first reported as not having returned.
const STUCK_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watchdog {
    dozing: AtomicBool,
    bell: Mailbox<()>,
}

impl Watchdog {
    #[inline]
    pub(super) fn alert(&self) {
        if self.dozing.load(Relaxed) && self.dozing.swap(false, Relaxed) {
            self.ring();
        }
    }

    pub(super) fn ring(&self) {
        self.bell.send(());
    }
}

pub(super) fn run(observer: &Observer, threshold: Duration) {
    sys::become_punctual();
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
    let mut last_spans = None;
    while !observer.is_closed() {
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
}
