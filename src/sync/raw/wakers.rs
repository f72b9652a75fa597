//! Collecting wakers under a lock, to call them after it is released.

use std::iter;
use std::task::Waker;

/// Wakers collected under a lock. A single one, the usual case, costs no more than an `Option`.
pub(crate) struct WakeList {
    first: Option<Waker>,
    rest: Option<Batch>,
}

/// The first 32 need no allocation.
#[derive(Default)]
struct Batch {
    len: usize,
    inline: [Option<Waker>; 32],
    spilled: Vec<Waker>,
}

impl Batch {
    fn push(&mut self, waker: Waker) {
        match self.inline.get_mut(self.len) {
            Some(slot) => *slot = Some(waker),
            None => self.spilled.push(waker),
        }
        self.len += 1;
    }

    fn drain(&mut self) -> impl Iterator<Item = Waker> {
        self.len = 0;
        (self.inline.iter_mut().map_while(Option::take)).chain(self.spilled.drain(..))
    }
}

impl WakeList {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            first: None,
            rest: None,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, waker: Option<Waker>) {
        match waker {
            Some(waker) if self.first.is_some() => self.rest.get_or_insert_default().push(waker),
            Some(waker) => self.first = Some(waker),
            None => {}
        }
    }

    /// Calls every waker, in order. If some panic, the first panic goes on after the last call.
    #[inline]
    pub(crate) fn wake(&mut self) {
        match (self.first.take(), &mut self.rest) {
            (None, _) => {}
            (Some(only), None) => only.wake(),
            (Some(first), Some(rest)) => {
                unstall_primitives::wake_all(iter::once(first).chain(rest.drain()))
            }
        }
    }
}
