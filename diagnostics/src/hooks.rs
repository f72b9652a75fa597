//! The calls that an executor makes, and what diagnostics do at each.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use unstall_executor::hooks::{Handoff, Hooks, Observed, Step, TaskMeta};
use unstall_executor::{BuildError, Handle};
use unstall_primitives::unwind::OnDrop;

use crate::observer::Observer;
use crate::recorder::{Activity, Recorder};
use crate::{Options, Response};

struct Diagnostics(Arc<Observer>);

/// Starts what `options` ask for, and returns the hooks that the executor needs for that.
///
/// # Errors
///
/// If the OS refuses a thread, a signal handler or the timeline's file.
pub fn attach(handle: &Handle, options: &Options) -> Result<Option<Arc<dyn Hooks>>, BuildError> {
    if !options.needs_recorders() && options.schedtrace.is_none() {
        return Ok(None);
    }
    Ok(Some(Arc::new(Diagnostics(Observer::start(
        handle, options,
    )?))))
}

impl Hooks for Diagnostics {
    fn wants_tasks(&self) -> bool {
        self.0.options.needs_recorders()
    }

    fn poll(&self, task: TaskMeta, poll: &mut dyn FnMut()) {
        Recorder::with_current(|recorder| match recorder {
            Some(recorder) => recorder.during(Activity::poll(Some(task.id), task.spawned_at), poll),
            None => poll(),
        });
    }

    fn handoff(&self, thread: i32, handoff: Handoff) {
        self.0.with_recorder_of(thread, |recorder| match handoff {
            Handoff::Begun => recorder.note(Response::HandedOff, true),
            Handoff::Withdrawn => recorder.note(Response::HandedOff, false),
            Handoff::Refused(limit) => recorder.note_refusal(limit),
        });
    }

    fn name(&self, name: &Arc<str>) {
        Recorder::with_current(|recorder| recorder.map(|recorder| recorder.name_poll(name)));
    }

    fn work(&self, work: &mut dyn FnMut()) {
        self.0.record(|_| work());
    }

    fn block_on(
        &self,
        location: &'static Location<'static>,
        step: Step<'_>,
        drive: &dyn Fn(Step<'_>),
    ) {
        let observer = &self.0;
        // In a task, the panic would reach only its handle.
        let strict = (observer.strict.as_ref()).filter(|_| unstall_executor::try_id().is_none());
        let mut run = |recorder: &Recorder| {
            let activity = match recorder.activity().0 {
                declared @ Activity::InPlace(_) => declared,
                _ => Activity::poll(None, location),
            };
            let mut parker = None;
            drive(&mut |cx: &mut Context<'_>| {
                if let Some(strict) = strict {
                    if parker.is_none() {
                        strict.subscribe(parker.insert(cx.waker().clone()));
                    }
                    strict.enforce();
                }
                recorder.during(activity.clone(), || step(cx))
            });
            if let Some((strict, parker)) = strict.zip(parker) {
                strict.unsubscribe(&parker);
                strict.enforce();
            }
        };
        let waiting = &observer.blocked_on;
        waiting.fetch_add(1, Relaxed);
        let _leave = OnDrop(|| _ = waiting.fetch_sub(1, Relaxed));
        Recorder::with_current(|outer| match outer {
            Some(outer) if Arc::ptr_eq(&outer.observer, observer) => run(outer),
            _ => self.block(None, &mut || observer.record(|recorder| run(recorder))),
        });
    }

    fn block(&self, site: Option<&'static Location<'static>>, call: &mut dyn FnMut()) {
        Recorder::with_current(|recorder| {
            match recorder.filter(|recorder| matches!(recorder.activity().0, Activity::Poll(_))) {
                Some(recorder) => {
                    recorder.during(site.map_or(Activity::Waiting, Activity::InPlace), call)
                }
                None => call(),
            }
        });
    }

    fn observed(&self) -> Observed {
        let running = |recorder: Arc<Recorder>| match recorder.activity().0 {
            Activity::Poll(subject) => Some(TaskMeta::new(subject.task?, subject.location)),
            _ => None,
        };
        Observed {
            running: self.0.recorders().into_iter().filter_map(running).collect(),
            stalls: self.0.stalls.load(Relaxed),
            stalls_dropped: self.0.dropped.load(Relaxed),
        }
    }

    fn shut_down(&self, join: &mut dyn FnMut() -> Option<Duration>) {
        self.0.outlast(join);
        // Last, since it may panic.
        self.0
            .strict
            .iter()
            .for_each(|strict| strict.enforce_once());
    }
}
