//! Seeded random numbers.

use std::time::Duration;

/// SplitMix64. It is written out so that no update of a library changes what a seed means.
#[derive(Debug)]
pub struct Random(pub u64);

impl Random {
    /// Uniform from `low` up to `high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        low + (high - low) * (bits >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// From `low` up to `high`, with each order of magnitude equally likely.
    pub fn magnitude(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0.0, choices.len() as f64) as usize]
    }

    /// Independent arrivals at exactly `rate` a second over `window`, in order.
    pub fn arrivals(&mut self, rate: f64, window: Duration) -> Vec<Duration> {
        let count = (rate * window.as_secs_f64()).round() as usize;
        let times = (0..count).map(|_| window.mul_f64(self.between(0.0, 1.0)));
        let mut times: Vec<Duration> = times.collect();
        times.sort();
        times
    }
}
