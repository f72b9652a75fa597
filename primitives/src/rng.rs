//! Random choices for fairness, where nothing is secret.

/// The SplitMix64 generator, for which any seed is good.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// The same seed gives the same numbers.
    #[inline]
    pub fn with_seed(seed: u64) -> Self {
        Self(seed)
    }

    /// The seed that goes on from here.
    #[inline]
    pub fn seed(&self) -> u64 {
        self.0
    }

    /// A number in `0..bound`.
    #[inline]
    pub fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed >> 32) * u64::from(bound)) >> 32) as u32
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn pairs_of_choices_are_even_and_within_their_bound() {
        let (mut random, mut counts) = (Rng::with_seed(0), [[0; 3]; 3]);
        for _ in 0..9000 {
            counts[random.below(3) as usize][random.below(3) as usize] += 1;
        }
        let is_even = |count| (900..1100).contains(count);
        assert!(counts.as_flattened().iter().all(is_even), "{counts:?}");
    }
}
