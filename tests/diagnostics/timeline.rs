//! The timeline's file, read back with another JSON parser.

use std::path::Path;
use std::sync::mpsc;

use serde_json::Value;
use unstall::task;

use crate::common::eventually;
use crate::support::*;

fn events(path: &Path) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

fn named<'a>(events: &'a [Value], name: &'a str) -> Vec<&'a Value> {
    events
        .iter()
        .filter(|event| event["name"] == name)
        .collect()
}

#[test]
fn a_handoff_outlives_the_polls_around_it_and_names_stay_text() {
    const NAME: &str = "say \"hi\"\\\n\u{1}\u{1F980}</script>";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let executor = one_proc()
        .timeline(&path)
        .timeline_polls(1000)
        .build()
        .unwrap();
    let blocker = async {
        let (sender, receiver) = mpsc::channel();
        unstall::spawn(async move { sender.send(()) });
        receiver.recv().unwrap();
        block();
    };
    let blocker = task::Builder::new()
        .name(NAME)
        .spawn_on(blocker, executor.handle());
    executor.block_on(blocker.unwrap()).unwrap();
    let busy = executor.spawn(async {
        for _ in 0..5000 {
            task::yield_now().await;
        }
    });
    executor.block_on(busy).unwrap();
    drop(executor);

    let events = events(&path);
    assert!((1000..2500).contains(&events.len()), "{}", events.len());
    let track = |event: &Value| {
        let tracks = named(&events, "thread_name");
        let track = tracks.iter().find(|track| track["tid"] == event["tid"]);
        track.unwrap()["args"]["name"].as_str().unwrap().to_owned()
    };
    let [on_thread, on_proc] = named(&events, NAME)[..] else {
        panic!("not on two tracks")
    };
    assert!(track(on_thread).starts_with("unstall-worker") && track(on_proc) == "P0");
    let length = |event: &Value| event["dur"].as_f64().unwrap();
    assert!(length(on_thread) - length(on_proc) >= STALL.as_micros() as f64);
    assert!(
        named(&events, "handoff of P0")
            .iter()
            .any(|event| event["tid"] == on_thread["tid"])
    );
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn executors_share_a_file_that_shows_a_stuck_poll_while_they_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let executors = [(); 2].map(|()| one_proc().timeline(&path).build().unwrap());
    let releases = executors.each_ref().map(|executor| {
        let (release, stuck) = mpsc::channel::<()>();
        let named = task::Builder::new().name("stuck");
        named
            .spawn_on(async move { stuck.recv() }, executor.handle())
            .unwrap();
        release
    });
    eventually(|| {
        let events = events(&path);
        let stuck = named(&events, "stuck");
        stuck.iter().any(|event| event["pid"] != stuck[0]["pid"])
    });
    drop(releases);
}

#[test]
fn an_unwritable_file_is_an_error_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    for path in [
        folder.path().join("missing/trace.json"),
        folder.path().into(),
    ] {
        let error = one_proc().timeline(&path).build().unwrap_err().to_string();
        let expected = format!("could not write the timeline {}", path.display());
        assert!(error.starts_with(&expected), "{error}");
    }
}
