//! The compile errors. What the attributes do when they compile is tested in the `unstall` crate.

use syn::{File, Item, LitStr};

use crate::Entry::{self, Main, Test};
use crate::expand::expand;

/// The message of the expansion's one error, after which the item must still be defined.
fn error(entry: Entry, options: &str, item: &str) -> String {
    let output = expand(entry, options.parse().unwrap(), item.parse().unwrap());
    match &syn::parse2::<File>(output).unwrap().items[..] {
        [Item::Macro(error), _item] => error.mac.parse_body::<LitStr>().unwrap().value(),
        _ => panic!("`{options}` on `{item}` gave no error"),
    }
}

#[test]
fn bad_options_are_explained() {
    let flavors = r#"`flavor` must be set to "multi_thread", "current_thread" or "local""#;
    let count = "`procs` must be set to a number from 1 up";
    for (options, message) in [
        (r#"flavor = "threaded""#, flavors),
        ("flavor = local", flavors),
        ("procs = 0", count),
        ("procs = -1", count),
        (r#"procs = "2""#, count),
        ("procs =", count),
        ("procs = 1 name", "expected `,`"),
        ("handoff", "`handoff` must be set to `true` or `false`"),
        ("name = 1", "`name` must be set to a string"),
        (
            r#"crate = "a b""#,
            "`crate` must be set to a path in quotes",
        ),
        ("procs = 1, worker_threads = 1", "`procs` is already set"),
        (
            r#"flavor = "local", worker_threads = 2"#,
            r#"`worker_threads` needs `flavor = "multi_thread"`"#,
        ),
        (
            r#"handoff = true, flavor = "current_thread""#,
            r#"`handoff` needs `flavor = "multi_thread"`"#,
        ),
        (
            "procs = 2, start_paused = true",
            r#"`start_paused` needs `flavor = "current_thread"`"#,
        ),
        (
            "threads = 2",
            "unknown option `threads`: expected `flavor`, `procs`, `worker_threads`, `handoff`, \
             `start_paused`, `name` or `crate`",
        ),
    ] {
        for entry in [Main, Test] {
            assert_eq!(error(entry, options, "async fn f() {}"), message);
        }
    }
}

#[test]
fn a_paused_clock_does_not_take_the_workers_from_main() {
    assert_eq!(
        error(Main, "start_paused = true", "async fn main() {}"),
        r#"`start_paused` needs `flavor = "current_thread"`"#
    );
}

#[test]
fn bad_items_are_explained() {
    let no_function = "this attribute goes on an `async fn` with a body";
    let second_test = "remove `#[test]`: `#[unstall::test]` adds it";
    for (entry, item, message) in [
        (Main, "struct S;", no_function),
        (Main, "async fn f();", no_function),
        (Test, "fn f() {}", "this function must be `async`"),
        (Main, "async fn main(a: u8) {}", "`main` takes no arguments"),
        (Test, "#[test] async fn f() {}", second_test),
    ] {
        assert_eq!(error(entry, "", item), message);
    }
}
