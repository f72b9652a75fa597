//! What the scripts share: seeded choices, a transcript, and a set of pending futures.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use crate::probe::Task;

pub struct Log {
    rng: RefCell<fastrand::Rng>,
    lines: RefCell<Vec<String>>,
    values: RefCell<Vec<Rc<usize>>>,
}

impl Log {
    pub fn record(seed: u64, script: fn(&Log)) -> Vec<String> {
        let rng = fastrand::Rng::with_seed(seed).into();
        let log = Self {
            rng,
            lines: RefCell::default(),
            values: RefCell::default(),
        };
        script(&log);
        assert_eq!(log.live_values(), 0, "seed {seed} leaked a value");
        log.lines.into_inner()
    }

    pub fn steps(&self) -> Range<usize> {
        0..self.below(120)
    }

    pub fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    pub fn one_in(&self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn note(&self, what: &str, result: impl Debug) {
        self.lines.borrow_mut().push(format!("{what}: {result:?}"));
    }

    pub fn pick<'a, T>(&self, items: &'a mut [T]) -> Option<&'a mut T> {
        items.get_mut(self.below(items.len().max(1)))
    }

    pub fn remove<T>(&self, what: &str, items: &mut Vec<T>) -> Option<T> {
        let index = self.below(items.len().max(1));
        self.note(what, index);
        (index < items.len()).then(|| items.remove(index))
    }

    /// A new value to send, which counts as live until it is dropped.
    pub fn value(&self) -> Rc<usize> {
        let mut values = self.values.borrow_mut();
        let value = Rc::new(values.len());
        values.push(value.clone());
        value
    }

    pub fn live_values(&self) -> usize {
        self.values
            .borrow()
            .iter()
            .filter(|value| Rc::strong_count(value) > 1)
            .count()
    }
}

/// Futures that a script has started and that have not finished.
pub struct Pending<'a, T> {
    log: &'a Log,
    tasks: Vec<Task<'a, T>>,
}

impl<'a, T> Pending<'a, T> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            tasks: Vec::new(),
        }
    }

    /// Adds a future without polling it.
    pub fn add(&mut self, what: &str, future: impl Future<Output = T> + 'a) {
        self.log.note(what, self.tasks.len());
        self.tasks.push(Task::new(future));
    }

    pub fn start(&mut self, what: &str, future: impl Future<Output = T> + 'a) -> Option<T> {
        self.add(what, future);
        self.poll(self.tasks.len() - 1)
    }

    /// Polls one of the futures, perhaps with a new waker, or cancels it.
    pub fn stir(&mut self) -> Option<T> {
        let index = self.log.below(self.tasks.len().max(1));
        let task = self.tasks.get_mut(index)?;
        match self.log.below(6) {
            0 => {
                self.log.note("cancel", index);
                self.tasks.remove(index);
                return None;
            }
            1 => task.change_waker(),
            _ => {}
        }
        self.poll(index)
    }

    pub fn note_wakes(&self) {
        self.log.note(
            "woken",
            self.tasks.iter().map(Task::is_woken).collect::<Vec<_>>(),
        );
    }

    fn poll(&mut self, index: usize) -> Option<T> {
        let polled = self.tasks[index].poll();
        self.log.note("poll", (index, polled.is_ready()));
        let Poll::Ready(output) = polled else {
            return None;
        };
        self.tasks.remove(index);
        Some(output)
    }
}
