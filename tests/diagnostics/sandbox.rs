//! Reports under seccomp filters.

use crate::support::*;

#[test]
fn a_blocked_poll_is_reported_with_its_line_in_a_container() {
    in_container(|| {
        let (executor, records) = Records::of(one_thread().stall_lines(true));
        executor.block_on(async { block() });
        let stall = records.next();
        assert_eq!(stall.kind, unstall::diagnostics::StallKind::Blocked);
        assert!(stall.line().is_some(), "{stall}");
    });
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn every_report_survives_a_filter_that_comes_after_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = folder.path().join("trace.json");
    let variables = [
        ("UNSTALL_TIMELINE", timeline.to_str().unwrap()),
        ("UNSTALL_SCHEDTRACE", "10ms"),
    ];
    let mut program = Program::start(&variables, || {
        let (sender, lines) = std::sync::mpsc::channel();
        // The reporter adds the filter, so it cannot be between a question and its call.
        let on_stall = move |stall: &unstall::diagnostics::Stall| {
            // Not `openat`: glibc reads a file when a thread first trims its heap.
            forbid(&[
                libc::SYS_tgkill,
                libc::SYS_process_vm_readv,
                libc::SYS_statx,
            ]);
            let _ = sender.send(stall.line().is_some());
        };
        let mut builder = one_thread();
        builder.stall_lines(true).stall_threshold(THRESHOLD);
        let executor = builder.on_stall(on_stall).build().unwrap();
        executor.block_on(async { compute() });
        lines.recv().unwrap();
        executor.block_on(async { compute() });
        drop(executor);
        assert_eq!(lines.try_iter().last(), Some(false));
    });
    assert!(program.succeed().contains("has added a seccomp filter"));
}

#[test]
fn the_watchdog_makes_no_optional_call_that_could_meet_a_later_filter() {
    let mut program = Program::start(&[], || {
        let (executor, records) = Records::of(&mut one_thread());
        // A poll is reported while it lasts only by the watchdog, which has so begun its work.
        executor.block_on(async { drop(records.next()) });
        let read = |id: &str, name| std::fs::read_to_string(format!("/proc/{id}/{name}"));
        let threads = std::fs::read_dir("/proc/self/task").unwrap();
        let mut ids = threads.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let id = ids.find(|id| read(id, "comm").is_ok_and(|name| name == "unstall-watch\n"));
        // Reading another thread's timer slack takes `CAP_SYS_NICE`.
        match read(&id.unwrap(), "timerslack_ns") {
            Ok(slack) => assert_eq!(slack, read("self", "timerslack_ns").unwrap()),
            Err(error) => eprintln!("skipped: {error}"),
        }
    });
    program.succeed();
}
