//! Histograms with a bucket for each power of two.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BUCKETS: usize = 25;

/// How often values of each size were seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum: u64,
}

impl Histogram {
    /// Each bucket's largest value and its count. The bounds are 1, 2, 4 and so on, and the last is
    /// `u64::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let bounds = (0..BUCKETS - 1).map(|power| 1 << power).chain([u64::MAX]);
        bounds.zip(self.counts)
    }

    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> u64 {
        self.sum
    }

    pub(crate) fn merge(&mut self, buckets: &Buckets) {
        for (count, bucket) in self.counts.iter_mut().zip(&buckets.counts) {
            *count += bucket.load(Relaxed);
        }
        self.sum += buckets.sum.load(Relaxed);
    }
}

/// A histogram that is being filled.
#[derive(Default)]
pub(crate) struct Buckets {
    counts: [AtomicU64; BUCKETS],
    sum: AtomicU64,
}

impl Buckets {
    #[inline]
    fn bucket(&self, value: u64) -> &AtomicU64 {
        let power = u64::BITS - value.saturating_sub(1).leading_zeros();
        &self.counts[(power as usize).min(BUCKETS - 1)]
    }

    pub(crate) fn add(&self, value: u64) {
        self.bucket(value).fetch_add(1, Relaxed);
        self.sum.fetch_add(value, Relaxed);
    }

    /// For buckets with one writer at a time.
    #[inline]
    pub(crate) fn add_alone(&self, value: u64) {
        for (cell, amount) in [(self.bucket(value), 1), (&self.sum, value)] {
            cell.store(cell.load(Relaxed) + amount, Relaxed);
        }
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_value_goes_in_the_first_bucket_that_holds_it() {
        for value in [
            0,
            1,
            2,
            3,
            4,
            5,
            1024,
            1025,
            1 << 23,
            (1 << 23) + 1,
            1 << 40,
        ] {
            let buckets = Buckets::default();
            buckets.add(value);
            buckets.add_alone(value);
            let mut histogram = Histogram::default();
            histogram.merge(&buckets);
            let first = histogram.buckets().find(|(bound, _)| value <= *bound);
            assert_eq!(first.unwrap().1, 2, "{value}");
            assert_eq!((histogram.count(), histogram.sum()), (2, 2 * value));
        }
    }
}
