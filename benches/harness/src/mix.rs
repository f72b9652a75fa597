//! Draws a mixed workload from a seed. `workloads/overload/mixed.rs` runs it.
//!
//! A mix has one class of many light requests, which gives the p99 enough samples, and up to three
//! heavier classes. Requests arrive on a schedule that depends on nothing but the arguments.

use crate::Random;
use std::fmt;
use std::time::Duration;

/// The name of the workload that runs a mix. Its size is the seed.
pub const WORKLOAD: &str = "overload/mixed";

/// What a request does with its CPU work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Does it in one poll.
    Compute,
    /// Shares it among new tasks, and joins them.
    FanOut { tasks: u64 },
    /// Shares it among long-lived tasks in a row, joined by bounded channels.
    Pipeline { stages: u64, capacity: usize },
    /// Does part of it under the class's async mutex.
    AsyncLock { percent: u64 },
    /// Does part of it under the class's std mutex.
    StdLock { percent: u64 },
    /// Does it in slices, and yields between them.
    Yield { slices: u64 },
    /// Awaits a timer half-way.
    Timer { millis: u64 },
    /// Blocks its thread half-way.
    Block { micros: u64 },
    /// Does it on the blocking pool.
    Pool,
}

/// Requests that are alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Class {
    pub shape: Shape,
    pub count: usize,
    /// The mean CPU work of a request.
    pub micros: u64,
    /// The memory that a request holds from its first poll to its last.
    pub bytes: usize,
    /// How many arrive together.
    pub burst: usize,
}

/// One request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// When it is due, from the start.
    pub at: Duration,
    /// An index into [`Mix::classes`].
    pub class: usize,
    /// Its CPU work.
    pub micros: u64,
}

/// A workload. It displays as a one-line description.
#[derive(Debug, PartialEq)]
pub struct Mix {
    /// The CPU work that arrives each second, over what the Ps can do.
    pub load: f64,
    /// Whether a task spawns the requests, as an accept loop does, or a thread outside the runtime.
    pub spawned_by_task: bool,
    pub classes: Vec<Class>,
    /// In order of time.
    pub arrivals: Vec<Arrival>,
}

impl Mix {
    /// The mix of `seed`, sized so that a run on `procs` Ps takes about `duration`.
    pub fn new(seed: usize, procs: usize, duration: Duration) -> Self {
        let random = &mut Random(seed as u64);
        let load = random.magnitude(0.5, 2.0);
        let spawned_by_task = random.pick(&[false, true]);
        // Time spent blocked, for each unit of CPU work.
        let blocking = random.pick(&[0.0, 0.0, 1.0]) * random.between(0.1, 1.0);
        // A backlog takes time to clear, and longer on a runtime whose workers block.
        let stretch = (load.max(1.0) + (load * (1.0 + blocking)).max(1.0)) / 2.0;
        let demand = duration.as_micros() as f64 / stretch * load * procs as f64;

        let count = random.between(1000.0, 3000.0);
        let micros = random.magnitude(5.0, (0.7 * demand / count).max(5.0));
        let mut classes = vec![Class::new(random, procs, count, micros, None)];
        let left = (demand - count * micros).max(0.0);
        let heavy = random.pick(&[1, 2, 3]);
        let weights: Vec<f64> = (0..heavy).map(|_| random.between(1.0, 4.0)).collect();
        for (index, weight) in weights.iter().enumerate() {
            let share = left * weight / weights.iter().sum::<f64>();
            let micros = random.magnitude(200.0, (share / 3.0).clamp(200.0, 40_000.0));
            let blocked = (index == 0 && blocking > 0.0).then_some(blocking * demand);
            classes.push(Class::new(random, procs, share / micros, micros, blocked));
        }
        Self {
            load,
            spawned_by_task,
            arrivals: schedule(random, &classes, load * procs as f64),
            classes,
        }
    }

    /// Whether some of its tasks block their threads side by side.
    pub fn blocks(&self) -> bool {
        let mut shapes = self.classes.iter().map(|class| class.shape);
        shapes.any(|shape| matches!(shape, Shape::Block { .. }))
    }
}

impl Class {
    /// `blocked` is how long the whole class blocks for, in microseconds.
    fn new(
        random: &mut Random,
        procs: usize,
        count: f64,
        micros: f64,
        blocked: Option<f64>,
    ) -> Self {
        let (count, micros) = (count.round().max(1.0) as usize, micros as u64);
        // Smaller parts would cost more to schedule than the load accounts for.
        let parts = (random.magnitude(2.0, 64.0) as u64).min(micros / 10).max(2);
        // The lock must not saturate before the CPUs do.
        let percent = (random.between(10.0, 90.0) as u64 / procs as u64).max(1);
        let shapes = [
            Shape::Compute,
            Shape::Compute,
            Shape::FanOut { tasks: parts },
            Shape::Pipeline {
                stages: random.pick(&[2, 3, 4]),
                capacity: random.pick(&[1, 2, 4, 16]),
            },
            Shape::AsyncLock { percent },
            Shape::StdLock { percent },
            Shape::Yield { slices: parts },
            Shape::Timer {
                millis: random.magnitude(1.0, 20.0) as u64,
            },
            Shape::Pool,
        ];
        let shape = blocked.map_or(random.pick(&shapes), |total| Shape::Block {
            micros: (total as u64 / count as u64).min(100_000),
        });
        Self {
            shape,
            count,
            micros,
            // In proportion to the work, so that filling it adds only a few percent to that.
            bytes: micros as usize * random.pick(&[0, 16, 128]),
            burst: random.pick(&[1, 1, 4, 32]).min(count.div_ceil(8)),
        }
    }
}

/// Spreads the requests at random over the time in which their work would keep `cpus` busy.
fn schedule(random: &mut Random, classes: &[Class], cpus: f64) -> Vec<Arrival> {
    let mut drawn = Vec::new();
    for (index, class) in classes.iter().enumerate() {
        let mut position = 0.0;
        for nth in 0..class.count {
            if nth % class.burst == 0 {
                position = random.between(0.0, 1.0);
            }
            let micros = (class.micros as f64 * random.between(0.5, 1.5)).round() as u64;
            drawn.push((position, index, micros));
        }
    }
    drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
    let window = Duration::from_micros(drawn.iter().map(|request| request.2).sum()).div_f64(cpus);
    let arrivals = drawn.into_iter().map(|(position, class, micros)| Arrival {
        at: window.mul_f64(position),
        class,
        micros,
    });
    arrivals.collect()
}

struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(f, "{}µs", self.0),
            _ => write!(f, "{:.1}ms", self.0 as f64 / 1e3),
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} ", self.count, Micros(self.micros))?;
        match self.shape {
            Shape::Compute => write!(f, "compute"),
            Shape::FanOut { tasks } => write!(f, "fan-out to {tasks}"),
            Shape::Pipeline { stages, capacity } => write!(f, "{stages} stages of cap {capacity}"),
            Shape::AsyncLock { percent } => write!(f, "{percent}% in async lock"),
            Shape::StdLock { percent } => write!(f, "{percent}% in std lock"),
            Shape::Yield { slices } => write!(f, "in {slices} slices"),
            Shape::Timer { millis } => write!(f, "+ {millis}ms timer"),
            Shape::Block { micros } => write!(f, "+ {} blocked", Micros(micros)),
            Shape::Pool => write!(f, "spawn_blocking"),
        }?;
        if self.bytes >= 10_000 {
            write!(f, ", {}kB", self.bytes / 1000)?;
        }
        if self.burst > 1 {
            write!(f, ", bursts of {}", self.burst)?;
        }
        Ok(())
    }
}

impl fmt::Display for Mix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.spawned_by_task {
            "task"
        } else {
            "thread"
        };
        let classes: Vec<String> = self.classes.iter().map(Class::to_string).collect();
        write!(
            f,
            "{:.2}x from a {source}: {}",
            self.load,
            classes.join("; ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_is_repeatable_short_and_offers_its_load() {
        let duration = Duration::from_millis(500);
        for seed in 0..200 {
            let mix = Mix::new(seed, 2, duration);
            assert_eq!(mix, Mix::new(seed, 2, duration));
            let work = Duration::from_micros(mix.arrivals.iter().map(|a| a.micros).sum());
            let window = mix.arrivals.last().unwrap().at;
            let offered = work.div_duration_f64(window) / 2.0;
            assert!((1.0..1.2).contains(&(offered / mix.load)), "{mix}");
            assert!(window.max(work / 2) < duration.mul_f64(1.3), "{mix}");
            assert!(mix.arrivals.len() > 1000, "{mix}");
        }
    }
}
