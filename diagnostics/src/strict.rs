//! Strict mode: turns the first stall past a limit into a panic of whoever runs the executor.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use unstall_primitives::Mutex;

use crate::frames::Resolver;
use crate::recorder::Record;

pub(crate) struct Strict {
    limit: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    violation: Option<Arc<Record>>,
    raised: bool,
    /// Of the threads in `block_on`. These are parkers, so they run no user code.
    waiting: Vec<Waker>,
}

impl Strict {
    pub(crate) fn new(limit: Duration) -> Self {
        let state = Mutex::default();
        Self { limit, state }
    }

    /// Returns whether `record` is past the limit.
    pub(crate) fn judge(&self, record: &Record) -> bool {
        if record.at_fault < self.limit {
            return false;
        }
        let mut state = self.state.lock();
        state
            .violation
            .get_or_insert_with(|| Arc::new(record.clone()));
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
        true
    }

    pub(crate) fn subscribe(&self, parker: &Waker) {
        self.state.lock().waiting.push(parker.clone());
    }

    pub(crate) fn unsubscribe(&self, parker: &Waker) {
        self.state
            .lock()
            .waiting
            .retain(|waker| !waker.will_wake(parker));
    }

    /// Panics if there has been a violation. It stays, in case this panic is caught.
    pub(crate) fn enforce(&self) {
        let mut state = self.state.lock();
        let Some(record) = state.violation.clone() else {
            return;
        };
        state.raised = true;
        drop(state);
        let stall = Record::clone(&record).resolve(&mut Resolver::default());
        panic!("unstall: strict mode allows {:?}, but {stall}", self.limit);
    }

    /// At shutdown: panics for a violation that no `block_on` has seen.
    pub(crate) fn enforce_once(&self) {
        let raised = self.state.lock().raised;
        if !raised && !std::thread::panicking() {
            self.enforce();
        }
    }
}
