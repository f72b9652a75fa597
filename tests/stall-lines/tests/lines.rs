//! Runs the program with the one variable, and reads its stderr as a user would.

use std::process::Command;

fn assert_blamed(how: &str, verb: &str) {
    let mark = format!("// blame: {how}");
    let source = include_str!("../src/main.rs");
    let line = 1 + source
        .lines()
        .position(|line| line.ends_with(&mark))
        .unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_stall-lines"))
        .arg(how)
        .env("UNSTALL_STALLS", "lines")
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    let place = format!("src/main.rs:{line}");
    let reported = |line: &str| line.contains(verb) && line.contains(&format!(" at {place};"));
    assert!(text.lines().any(reported), "{text}");
    let (_, summary) = text.split_once("the worst first").expect(&text);
    assert!(summary.lines().nth(2).unwrap().contains(&place), "{text}");
}

#[test]
fn a_sleep() {
    assert_blamed("sleep", "blocked");
}

#[test]
fn a_contended_mutex() {
    assert_blamed("mutex", "blocked");
}

#[test]
fn a_blocking_read() {
    assert_blamed("read", "blocked");
}

#[test]
fn a_tight_loop() {
    assert_blamed("loop", "comput");
}
