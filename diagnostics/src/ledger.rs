//! Groups stalls by site, limits how often they are told, and ranks them at the end.
//!
//! There is one ledger for each sink in the process, so that its executors share the limit and
//! give one summary. A ledger reads no clock and writes nothing itself.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::panic::Location;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Stall, StallKind};
use unstall_executor::inspect::site;

/// A site is told once in this time, and all sites together `MAX_NOTICES` times.
const WINDOW: Duration = Duration::from_secs(5);
const MAX_NOTICES: usize = 20;
const MAX_RANKED: usize = 10;
const MAX_FRAMES: usize = 12;

/// Writes without the lock of `Stderr`, as a panic does: whoever holds that may be waiting for this
/// thread, in the executor's drop or in `exit`. A closed stderr is no reason to panic.
pub(crate) fn print(text: &str) {
    /// Keeps long reports of two executors apart, as each may take several writes.
    static TURN: Mutex<()> = Mutex::new(());
    let text = format!("unstall: {text}\n");
    // SAFETY: std lends this descriptor for the life of the process, and the file never closes it.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(std::io::stderr().as_raw_fd()) });
    let _turn = TURN.lock();
    let _ = stderr.write_all(text.as_bytes());
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sink {
    Stderr,
    #[cfg(feature = "tracing")]
    Tracing,
}

impl Sink {
    pub(crate) fn ledger(self) -> MutexGuard<'static, Ledger> {
        static LEDGERS: LazyLock<[Mutex<Ledger>; 2]> = LazyLock::new(Default::default);
        LEDGERS[self as usize]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn tell(self, notice: &Notice) {
        match self {
            Self::Stderr => print(&notice.text()),
            #[cfg(feature = "tracing")]
            Self::Tracing => {
                let stall = &notice.stalls.worst;
                tracing::warn!(
                    target: "unstall",
                    task = stall.task.map(unstall_executor::Id::get),
                    task_name = stall.name.as_deref(),
                    spawned_at = %stall.spawned_at,
                    line = stall.line().map(super::Frame::place),
                    kind = %stall.kind,
                    wall_us = stall.wall.as_micros() as u64,
                    cpu_us = stall.cpu.as_micros() as u64,
                    response = ?stall.response,
                    limit = stall.limit.map(tracing::field::debug),
                    finished = stall.finished,
                    count = notice.stalls.count,
                    "{stall}"
                );
            }
        }
    }

    pub(crate) fn say(self, text: &str) {
        match self {
            Self::Stderr => print(text),
            #[cfg(feature = "tracing")]
            Self::Tracing => tracing::warn!(target: "unstall", "{text}"),
        }
    }
}

/// Some stalls of one site.
#[derive(Clone)]
struct Group {
    count: u64,
    total: Duration,
    worst: Stall,
}

fn add(group: &mut Option<Group>, stall: &Stall) {
    let group = group.get_or_insert_with(|| Group {
        count: 0,
        total: Duration::ZERO,
        worst: stall.clone(),
    });
    group.count += 1;
    group.total += stall.wall;
    if stall.wall > group.worst.wall {
        group.worst = stall.clone();
    }
}

/// The stalls of a site since it was last told.
pub(crate) struct Notice {
    stalls: Group,
    first: bool,
}

impl Notice {
    fn text(&self) -> String {
        let Group {
            count,
            total,
            worst,
        } = &self.stalls;
        let mut text = worst.to_string();
        if *count > 1 {
            let _ = write!(text, " (the worst of {count} here, {total:.1?} in all)");
        }
        if !self.first {
            return text;
        }
        // The call that the program made says how it blocked, and the rest is plumbing.
        let innermost = worst
            .stack
            .iter()
            .position(|frame| !frame.is_system())
            .unwrap_or(0);
        let matters = |frame: &super::Frame| {
            worst
                .line()
                .is_some_and(|line| frame.is_as_suspect_as(line))
        };
        let outermost = worst.stack.iter().rposition(matters).unwrap_or(0);
        let frames = worst.stack.iter().enumerate().take(outermost + 1);
        let frames = frames.filter(|(depth, frame)| !frame.is_system() || depth + 1 == innermost);
        for (_, frame) in frames.take(MAX_FRAMES) {
            let _ = write!(text, "\n    {frame}");
        }
        if !worst.stack.is_empty() && worst.line().is_none_or(|frame| frame.line.is_none()) {
            text +=
                "\n    for files and lines, set debug = \"line-tables-only\" in the Cargo profile";
        }
        text
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    spawned_at: &'static Location<'static>,
    line: Option<String>,
    kind: StallKind,
    finished: bool,
}

#[derive(Default)]
struct Site {
    all: Option<Group>,
    untold: Option<Group>,
    told_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// The reporters that write here.
    users: usize,
    sites: HashMap<Key, Site>,
    /// When the window began, and the notices given in it.
    window: Option<(Instant, usize)>,
}

impl Ledger {
    pub(crate) fn join(&mut self) {
        self.users += 1;
    }

    /// The last user to leave gets the summary, if there was any stall.
    pub(crate) fn leave(&mut self) -> Option<String> {
        self.users -= 1;
        (self.users == 0).then(|| std::mem::take(self).summary())?
    }

    /// Only the `last` record of a poll counts in the summary.
    pub(crate) fn enter(&mut self, stall: &Stall, last: bool) {
        let key = Key {
            spawned_at: stall.spawned_at,
            line: stall.line().map(super::Frame::place),
            kind: stall.kind,
            finished: stall.finished,
        };
        let site = self.sites.entry(key).or_default();
        add(&mut site.untold, stall);
        if last {
            add(&mut site.all, stall);
        }
    }

    /// What may be told by `now`, and when to ask again.
    pub(crate) fn due(&mut self, now: Instant) -> (Vec<Notice>, Option<Instant>) {
        self.window = self.window.filter(|(began, _)| now < *began + WINDOW);
        let mut waiting: Vec<_> = self
            .sites
            .values_mut()
            .filter(|site| site.untold.is_some())
            .collect();
        // New sites first, then those that have waited longest.
        waiting.sort_unstable_by_key(|site| site.told_at);
        let mut notices = Vec::new();
        for site in waiting {
            let (began, told) = self.window.get_or_insert((now, 0));
            let allowed = (*told >= MAX_NOTICES).then_some(*began).max(site.told_at);
            if let Some(later) = allowed.map(|time| time + WINDOW).filter(|time| now < *time) {
                return (notices, Some(later));
            }
            *told += 1;
            let first = site.told_at.replace(now).is_none();
            notices.extend(site.untold.take().map(|stalls| Notice { stalls, first }));
        }
        (notices, None)
    }

    fn summary(self) -> Option<String> {
        let mut groups: Vec<_> = self
            .sites
            .into_values()
            .filter_map(|site| site.all)
            .collect();
        groups.sort_unstable_by_key(|group| std::cmp::Reverse(group.total));
        let stalls = groups
            .iter()
            .map(|group| group.count)
            .reduce(|a, b| a + b)?;
        let mut text = format!("stalls: {stalls}, sites: {}, the worst first", groups.len());
        text += "\n       total   count     worst  kind     site";
        for Group {
            count,
            total,
            worst,
        } in groups.iter().take(MAX_RANKED)
        {
            let (wall, kind) = (worst.wall, worst.kind);
            let _ = write!(
                text,
                "\n  {total:>10.1?} {count:>7} {wall:>9.1?}  {kind:<7}  "
            );
            if let Some(frame) = worst.line() {
                let _ = write!(text, "{}, ", frame.place());
            }
            let origin = if worst.task.is_some() {
                "spawned"
            } else {
                "block_on"
            };
            let _ = write!(text, "{origin} at {}", site(worst.spawned_at));
            if !worst.finished {
                text += ", never returned";
            }
        }
        Some(text)
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::super::Response;
    use super::*;

    #[track_caller]
    fn stall(millis: u64) -> Stall {
        Stall {
            executor: unstall_executor::ExecutorId::next(),
            task: None,
            name: None,
            spawned_at: Location::caller(),
            kind: StallKind::Blocked,
            wall: Duration::from_millis(millis),
            cpu: Duration::ZERO,
            response: Response::NoProc,
            limit: None,
            finished: true,
            stack: Vec::new(),
        }
    }

    #[test]
    fn repeats_wait_for_the_window_and_are_all_counted() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        let mut told = Vec::new();
        for millis in 0..12_000 {
            ledger.enter(&stall(millis), true);
            told.extend(ledger.due(start + Duration::from_millis(millis)).0);
        }
        let again = ledger.due(start + Duration::from_secs(12)).1.unwrap();
        told.extend(ledger.due(again).0);
        let counts: Vec<_> = told.iter().map(|notice| notice.stalls.count).collect();
        assert_eq!(counts, [1, 5000, 5000, 1999]);
        assert_eq!(told[1].stalls.worst.wall, Duration::from_secs(5));
        assert!(ledger.due(again + WINDOW).1.is_none());
    }

    #[test]
    fn a_flood_of_sites_is_spread_over_windows() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        for line in 0..MAX_NOTICES + 3 {
            let key = Key {
                spawned_at: Location::caller(),
                line: Some(line.to_string()),
                kind: StallKind::Long,
                finished: true,
            };
            add(&mut ledger.sites.entry(key).or_default().untold, &stall(1));
        }
        let (notices, again) = ledger.due(start);
        assert_eq!((notices.len(), again), (MAX_NOTICES, Some(start + WINDOW)));
        assert_eq!(ledger.due(start + WINDOW).0.len(), 3);
    }

    #[test]
    fn the_last_user_gets_the_sites_by_total_time() {
        let mut ledger = Ledger::default();
        let rare = stall(50);
        let frequent = stall(20);
        ledger.join();
        ledger.join();
        for stall in [&rare, &frequent, &frequent, &frequent] {
            ledger.enter(stall, true);
        }
        ledger.enter(&stall(1000), false);
        assert_eq!(ledger.leave(), None);
        let summary = ledger.leave().unwrap();
        let place = |stall: &Stall| summary.find(&site(stall.spawned_at)).unwrap();
        assert!(summary.starts_with("stalls: 4, sites: 2"), "{summary}");
        assert!(place(&frequent) < place(&rare), "{summary}");
    }
}
