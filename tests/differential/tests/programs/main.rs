//! Generated programs have the outcome on the facade that they have on tokio.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

mod program;

use program::{Outcome, Program};

differential::on_both!("interpreter.rs");

/// A program takes some tens of milliseconds.
const HANG: Duration = Duration::from_secs(20);

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("DIFFERENTIAL_SEEDS") else {
        return 0..120;
    };
    let ends = range.split_once("..");
    ends.and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?))
        .expect("DIFFERENTIAL_SEEDS is a range such as 5..6")
}

/// The error says whether the program hung or panicked.
fn start(
    seed: u64,
    run: fn(&Program) -> Outcome,
) -> impl FnOnce() -> Result<Outcome, mpsc::RecvTimeoutError> {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || done.send(run(&Program::generate(seed))));
    move || outcome.recv_timeout(HANG)
}

#[test]
fn each_program_has_tokios_outcome() {
    for seed in seeds() {
        let (real, ours) = (start(seed, on_tokio::run), start(seed, on_unstall::run));
        let context = format!("seed {seed}: {:?}", Program::generate(seed));
        let real = real().unwrap_or_else(|error| panic!("tokio: {error:?} in {context}"));
        let ours = ours().unwrap_or_else(|error| panic!("unstall: {error:?} in {context}"));
        for (real, ours) in real.iter().zip(&ours) {
            assert!(real == ours, "  tokio: {real}\nunstall: {ours}\n{context}");
        }
        assert_eq!(real.len(), ours.len(), "{context}");
    }
}
