//! The ways a task misbehaves: computing and blocking.

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

static STEPS_PER_MILLI: OnceLock<u64> = OnceLock::new();
static OFFENDER_MILLIS: AtomicU64 = AtomicU64::new(0);

/// Draws random numbers. Each step needs the last, so Go's copy runs at the same speed.
#[inline(never)]
fn draw(steps: u64) {
    let mut state = black_box(0x9e37_79b9_7f4a_7c15_u64);
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    black_box(state);
}

/// How many steps this machine computes in a millisecond.
///
/// The runner measures it once and tells every contender, so that all do equal work.
pub fn steps_per_milli() -> u64 {
    *STEPS_PER_MILLI.get_or_init(|| {
        const STEPS: u64 = 200_000;
        let rates = (0..40).map(|_| {
            let started = Instant::now();
            draw(STEPS);
            STEPS * 1_000_000 / started.elapsed().as_nanos() as u64
        });
        rates.fold(1, u64::max)
    })
}

pub(crate) fn set_steps_per_milli(steps: u64) {
    STEPS_PER_MILLI.get_or_init(|| steps);
}

/// Does as much work as an undisturbed CPU does in `micros`, with no system call.
pub fn compute_micros(micros: u64) {
    draw(steps_per_milli() * micros / 1000);
}

/// How many jobs of `micros` each can be computed in a second on `procs` CPUs.
pub fn capacity(procs: usize, micros: u64) -> f64 {
    procs as f64 * 1e6 / micros as f64
}

/// Computes, and counts it as an offender's progress.
pub fn compute(millis: u64) {
    for _ in 0..millis {
        compute_micros(1000);
        OFFENDER_MILLIS.fetch_add(1, Relaxed);
    }
}

/// Blocks the thread, and counts it as an offender's progress.
pub fn block(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
    OFFENDER_MILLIS.fetch_add(millis, Relaxed);
}

/// Blocks for 20 ms on every hundredth call.
pub fn block_one_in_a_hundred() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    if CALLS.fetch_add(1, Relaxed) % 100 == 99 {
        block(20);
    }
}

pub(crate) fn offender_millis() -> u64 {
    OFFENDER_MILLIS.load(Relaxed)
}
