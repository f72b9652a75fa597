//! Runs the same random operations on our channels and locks and on tokio's, and compares every
//! result and every wake-up. `scripts.rs` is compiled once against each.

mod world;

#[path = "."]
mod ours {
    use unstall::sync;
    pub mod scripts;
}

#[path = "."]
mod theirs {
    use tokio::sync;
    #[allow(clippy::duplicate_mod, reason = "that is the point")]
    pub mod scripts;
}

use world::Log;

const SEEDS: u64 = 1000;

fn compare(ours: fn(&Log), theirs: fn(&Log)) {
    for seed in 0..SEEDS {
        let [ours, theirs] = [ours, theirs].map(|script| Log::record(seed, script));
        if let Some(step) = ours.iter().zip(&theirs).position(|(a, b)| a != b) {
            let before = ours[..step].join("\n");
            panic!(
                "seed {seed}:\n{before}\nunstall: {}\n  tokio: {}",
                ours[step], theirs[step]
            );
        }
        assert_eq!(ours.len(), theirs.len(), "seed {seed}");
    }
}

macro_rules! same_as_tokio {
    ($($script:ident),*) => {$(
        #[test]
        fn $script() {
            compare(ours::scripts::$script, theirs::scripts::$script);
        }
    )*};
}

same_as_tokio!(
    semaphore, mutex, rwlock, notify, barrier, once_cell, set_once
);
same_as_tokio!(oneshot, bounded, unbounded, broadcast, watch, messages);
