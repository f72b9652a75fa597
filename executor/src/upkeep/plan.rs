//! When to give memory back. Reads no clock and makes no system call.
//!
//! Sweeping the heap takes time, and what is swept must be faulted in again. So it is done when
//! load has fallen or memory has stopped growing, and never again and again under a steady load.

/// Every so many turns, deferred garbage is freed whatever the load.
const FORCED_EVERY: u32 = 24;
/// Idle turns after which upkeep stops. Spare threads have retired by the last.
pub(crate) const IDLE_TURNS: u32 = 3;
/// Less work than this, in a turn or alive at once, is no burst.
const MIN_BURST: u64 = 1000;
/// Less memory than this is not worth a scavenge.
pub(super) const MIN_BYTES: u64 = 4 << 20;

/// An executor at one turn.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LoadSample {
    /// Polls since the last turn.
    pub(super) polls: u64,
    pub(super) tasks: u64,
    /// The process's resident heap and stacks, if known.
    pub(super) bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    /// Free deferred garbage and cached task memory.
    Reclaim,
    /// Also shrink queues, and return the free heap to the OS.
    Scavenge,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// The most polls and tasks, and the least memory, since the last scavenge.
    most_polls: u64,
    most_tasks: u64,
    least_bytes: Option<u64>,
    last_bytes: u64,
    idle_turns: u32,
    since_chore: u32,
}

impl Plan {
    /// `eager` means that a hook wants to be called however little memory is in use.
    pub(super) fn turn(&mut self, now: LoadSample, eager: bool) -> Option<Chore> {
        self.idle_turns = if now.polls == 0 {
            self.idle_turns + 1
        } else {
            0
        };
        self.since_chore += 1;
        let bytes = now.bytes.unwrap_or(0);
        let least = self.least_bytes.unwrap_or(0).min(bytes);
        let fell = |most: u64, now: u64, factor: u64| most >= MIN_BURST && now <= most / factor;
        let calmed = fell(self.most_polls, now.polls, 4) || fell(self.most_tasks, now.tasks, 2);
        let levelled =
            bytes > least + MIN_BYTES.max(least / 4) && bytes <= self.last_bytes + bytes / 64;
        let rests = self.idle_turns == IDLE_TURNS;
        self.most_polls = self.most_polls.max(now.polls);
        self.most_tasks = self.most_tasks.max(now.tasks);
        self.least_bytes = self.least_bytes.map(|_| least).or(Some(0));
        self.last_bytes = bytes;
        let chore = if !eager && now.bytes.is_some_and(|bytes| bytes < MIN_BYTES) {
            return None;
        } else if calmed || levelled || rests {
            (self.most_polls, self.most_tasks) = (now.polls, now.tasks);
            // The next reading shows what the scavenge left.
            self.least_bytes = Some(u64::MAX);
            Chore::Scavenge
        } else if self.since_chore >= FORCED_EVERY {
            Chore::Reclaim
        } else {
            return None;
        };
        self.since_chore = 0;
        Some(chore)
    }

    /// Whether there is nothing more to do until the executor is used again.
    pub(super) fn is_done(&self) -> bool {
        self.idle_turns >= IDLE_TURNS
    }

    pub(super) fn resume(&mut self) {
        self.idle_turns = 0;
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    /// The turns that gave a chore, for readings of polls, tasks and mebibytes.
    fn chores(readings: impl IntoIterator<Item = (u64, u64, u64)>) -> Vec<(usize, Chore)> {
        let mut plan = Plan::default();
        let turn = |(index, (polls, tasks, mebibytes)): (usize, (u64, u64, u64))| {
            let bytes = Some(mebibytes << 20);
            Some((
                index,
                plan.turn(
                    LoadSample {
                        polls,
                        tasks,
                        bytes,
                    },
                    false,
                )?,
            ))
        };
        readings.into_iter().enumerate().filter_map(turn).collect()
    }

    #[test]
    fn a_steady_load_is_scavenged_once_and_then_only_reclaimed() {
        let expected = [
            (1, Chore::Scavenge),
            (25, Chore::Reclaim),
            (49, Chore::Reclaim),
        ];
        assert_eq!(chores([(1_000_000, 5000, 900); 60]), expected);
    }

    #[test]
    fn a_burst_between_two_turns_is_scavenged_under_light_load() {
        let light = (500, 10, 3);
        let turns = [
            light,
            light,
            (400_000, 210, 480),
            (500, 210, 480),
            (500, 210, 5),
            (500, 210, 5),
        ];
        assert_eq!(chores(turns), [(3, Chore::Scavenge)]);
    }

    #[test]
    fn tasks_that_end_long_after_their_memory_levelled_are_scavenged() {
        let held = (900_000, 200_000, 480);
        let turns = [held, held, held, held, (900_000, 200, 480)];
        assert_eq!(chores(turns), [(1, Chore::Scavenge), (4, Chore::Scavenge)]);
    }

    #[test]
    fn growing_memory_is_left_alone() {
        assert_eq!(chores((1..10).map(|turn| (5000, 10, 100 * turn))), []);
    }

    #[test]
    fn a_small_idle_program_gets_no_chore_and_is_done() {
        let mut plan = Plan::default();
        let idle = LoadSample {
            bytes: Some(1 << 20),
            ..LoadSample::default()
        };
        for _ in 0..IDLE_TURNS {
            assert!(!plan.is_done());
            assert_eq!(plan.turn(idle, false), None);
        }
        assert!(plan.is_done());
    }
}
