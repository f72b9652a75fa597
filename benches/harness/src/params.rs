//! The parameters of one sample, and the stopwatch that repeats a micro workload.

use crate::{Spec, work};
use std::time::{Duration, Instant};

/// The paddings that [`padded!`](crate::padded) compiles.
pub const PADDINGS: [usize; 4] = [0, 256, 1024, 4096];

/// Turns `fn workload<const PADDING: usize>(Params)` into a function of `Params` alone.
#[macro_export]
macro_rules! padded {
    ($workload:ident) => {
        |params: $crate::Params| match params.padding {
            0 => $workload::<0>(params),
            256 => $workload::<256>(params),
            1024 => $workload::<1024>(params),
            4096 => $workload::<4096>(params),
            other => panic!("padding {other} is not one of {:?}", $crate::PADDINGS),
        }
    };
}

/// What one sample is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct Params {
    /// Ps, or worker threads.
    pub procs: usize,
    /// The workload's own measure of size.
    pub size: usize,
    /// Extra bytes in each future.
    pub padding: usize,
    /// How long to measure.
    pub duration: Duration,
}

impl Params {
    pub(crate) fn parse(spec: &Spec, args: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut params = Self {
            procs: 2,
            size: spec.sizes.first().copied().unwrap_or(0),
            padding: 0,
            duration: Duration::from_millis(spec.millis),
        };
        for arg in args {
            let pair = arg.split_once('=');
            match pair.map(|(key, value)| (key, value.parse::<usize>())) {
                Some(("procs", Ok(procs @ 1..))) => params.procs = procs,
                Some(("size", Ok(size))) => params.size = size,
                Some(("padding", Ok(padding))) => params.padding = padding,
                Some(("millis", Ok(ms))) => params.duration = Duration::from_millis(ms as u64),
                Some(("steps", Ok(steps))) => work::set_steps_per_milli(steps as u64),
                _ => return Err(format!("cannot understand `{arg}`")),
            }
        }
        Ok(params)
    }

    /// A stopwatch that runs for [`duration`](Self::duration).
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch {
            duration: self.duration,
            started: Instant::now(),
            elapsed: Duration::ZERO,
            calls: 0,
        }
    }
}

/// Repeats a loop's body: once to warm up, then timed, until the sample is long enough.
///
/// Each lap reads the clock, so it should do thousands of operations.
#[derive(Debug)]
pub struct Stopwatch {
    duration: Duration,
    started: Instant,
    elapsed: Duration,
    calls: u32,
}

impl Stopwatch {
    /// Whether to run another lap: `while watch.lap() { ... }`.
    pub fn lap(&mut self) -> bool {
        self.calls += 1;
        if self.calls <= 2 {
            self.started = Instant::now();
            return true;
        }
        self.elapsed = self.started.elapsed();
        self.elapsed < self.duration
    }

    /// Nanoseconds per operation, given how many each lap did.
    pub fn nanos_per(&self, operations: usize) -> f64 {
        assert!(self.calls > 2, "no lap was timed");
        self.elapsed.as_nanos() as f64 / f64::from(self.calls - 2) / operations as f64
    }
}
