//! Compares two crates named `tokio`. Each argument is a folder with cargo's `metadata.json`, and
//! with rustdoc's JSON under `doc/` for the crate and those that it re-exports from.

mod docs;
mod offers;
mod render;

use std::path::Path;
use std::process::ExitCode;

use docs::Docs;
use offers::Offers;

/// This takes `&unstall::Executor`, to which `&Runtime` dereferences, so calls compile unchanged.
const COERCED: &str = "fn tokio::task::LocalSet::block_on<";
/// Neither crate's bound for this can ever hold. pin-project-lite just words the two differently.
const NEVER_HOLDS: &str = "impl core::marker::Unpin for tokio::task::futures::TaskLocalFuture<";
/// Without this one extra bound, safe code can read freed memory through these functions.
const SOUND_BOUND: &str = "T1: 'static";
const NEED_SOUND_BOUND: [&str; 6] = [
    "fn tokio::sync::OwnedMappedMutexGuard<T0, T1>::map<",
    "fn tokio::sync::OwnedMappedMutexGuard<T0, T1>::try_map<",
    "fn tokio::sync::OwnedRwLockMappedWriteGuard<T0, T1>::map<",
    "fn tokio::sync::OwnedRwLockMappedWriteGuard<T0, T1>::try_map<",
    "fn tokio::sync::OwnedRwLockReadGuard<T0, T1>::map<",
    "fn tokio::sync::OwnedRwLockReadGuard<T0, T1>::try_map<",
];

fn main() -> ExitCode {
    let folders: Vec<_> = std::env::args().skip(1).collect();
    let [real, ours] = &folders[..] else {
        eprintln!("usage: api-diff REAL-FOLDER FACADE-FOLDER");
        return ExitCode::from(2);
    };
    let (real, ours) = (Docs::load(Path::new(real)), Docs::load(Path::new(ours)));

    let mut faults = missing(&offers::of(&real), &offers::of(&ours));
    let checked = offers::of(&real).values().map(Vec::len).sum::<usize>();
    let passed = checked - faults.len();
    let extra = ours
        .names()
        .keys()
        .filter(|name| !real.names().contains_key(*name));
    faults.extend(extra.map(|(path, _)| format!("EXTRA   {path}")));

    for fault in &faults {
        println!("{fault}");
    }
    println!("{passed} passed, {} failed", faults.len());
    ExitCode::from(u8::from(!faults.is_empty()))
}

/// A report on each offer of `real` that `ours` does not make on the same terms or easier ones.
fn missing(real: &Offers, ours: &Offers) -> Vec<String> {
    let mut faults = Vec::new();
    for (offer, variants) in real {
        for terms in variants {
            let needs_bound = NEED_SOUND_BOUND.iter().any(|name| offer.starts_with(name));
            match ours.get(offer) {
                Some(found) if needs_bound => {
                    let more: Vec<_> = found[0].difference(terms).collect();
                    if more != [SOUND_BOUND] {
                        faults.push(format!(
                            "BOUND   {offer}\n    adds {more:?}, not {SOUND_BOUND}"
                        ));
                    }
                }
                Some(found) if found.iter().any(|ours| ours.is_subset(terms)) => {}
                Some(_) if offer.starts_with(NEVER_HOLDS) => {}
                Some(found) => {
                    let more: Vec<_> = found[0].difference(terms).collect();
                    faults.push(format!(
                        "NARROWER {offer}\n    needs {more:?}\n    tokio {terms:?}"
                    ));
                }
                None if offer.starts_with(COERCED) && !nearest(offer, ours).is_empty() => {}
                None => faults.push(format!("MISSING {offer}{}", nearest(offer, ours))),
            }
        }
    }
    faults
}

/// Our function of the same name, if there is one with another signature.
fn nearest(offer: &str, ours: &Offers) -> String {
    let name = offer
        .split_inclusive('(')
        .next()
        .filter(|name| name.starts_with("fn "));
    let found = name.and_then(|name| ours.keys().find(|ours| ours.starts_with(name)));
    found.map_or_else(String::new, |ours| format!("\n   ours {ours}"))
}
