//! Starts an executor's threads, and joins them at shutdown.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use unstall_primitives::thread::{self, JoinHandle};
use unstall_primitives::{Condvar, Mutex};

use crate::handle::Handle;
use crate::unwind;

#[derive(Default)]
pub(crate) struct Threads {
    roster: Mutex<Roster>,
    emptied: Condvar,
    /// Threads that the OS would not start.
    pub(crate) refusals: AtomicU64,
}

#[derive(Default)]
struct Roster {
    last_key: u64,
    /// A thread is listed before it starts, and its handle added afterwards.
    running: HashMap<u64, Option<JoinHandle<()>>>,
    /// Each thread that ends joins those that ended before it, so their stacks are freed.
    ended: Vec<JoinHandle<()>>,
    /// Threads that are being started, whose handles are not here yet.
    starting: usize,
    /// The longest that `join_all` may take.
    patience: Option<Duration>,
}

std::thread_local! {
    /// The `Threads` that started this thread.
    static STARTED_BY: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Threads {
    /// Starts a thread for user code, with the user's name and hooks.
    pub(crate) fn start(
        &self,
        handle: Handle,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let config = &handle.shared().config;
        let mut name = String::from(crate::config::THREAD_NAME);
        if let Some(name_fn) = &config.thread_name {
            unwind::contain(|| name = name_fn().replace('\0', " "));
        }
        let hooks = [config.on_start.clone(), config.on_stop.clone()];
        self.start_internal(&name, handle, move || {
            let [on_start, on_stop] = hooks;
            unwind::contain(|| on_start.into_iter().for_each(|hook| hook()));
            body();
            unwind::contain(|| on_stop.into_iter().for_each(|hook| hook()));
        })
    }

    pub(crate) fn start_internal(
        &self,
        name: &str,
        handle: Handle,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut builder = thread::Builder::new().name(name.to_owned());
        if let Some(size) = handle.shared().config.stack_size {
            builder = builder.stack_size(size);
        }
        let key = {
            let mut roster = self.roster.lock();
            roster.last_key += 1;
            roster.starting += 1;
            let key = roster.last_key;
            roster.running.insert(key, None);
            key
        };
        let started = builder.spawn(move || {
            let threads = &handle.shared().threads;
            STARTED_BY.set(std::ptr::from_ref(threads).addr());
            let _signs_off = unwind::OnDrop(|| threads.sign_off(key));
            let _entered = handle.enter();
            unstall_os::become_ordinary();
            body();
        });
        let mut roster = self.roster.lock();
        roster.starting -= 1;
        let result = match (started, roster.running.get_mut(&key)) {
            (Ok(thread), Some(slot)) => {
                *slot = Some(thread);
                Ok(())
            }
            (Ok(thread), None) => {
                roster.ended.push(thread);
                Ok(())
            }
            (Err(error), _) => {
                roster.running.remove(&key);
                self.refusals.fetch_add(1, Relaxed);
                Err(error)
            }
        };
        if roster.running.is_empty() {
            self.emptied.notify_all();
        }
        result
    }

    fn sign_off(&self, key: u64) {
        let mut roster = self.roster.lock();
        let earlier = std::mem::take(&mut roster.ended);
        drop(roster);
        join(earlier);
        roster = self.roster.lock();
        let own = roster.running.remove(&key).flatten();
        roster.ended.extend(own);
        if roster.running.is_empty() {
            self.emptied.notify_all();
        }
    }

    pub(crate) fn limit_wait(&self, limit: Duration) {
        self.roster.lock().patience = Some(limit);
        self.emptied.notify_all();
    }

    /// Waits for every thread to end. One of those threads cannot, and returns at once. Returns
    /// how much longer shutdown may take.
    pub(crate) fn join_all(&self) -> Option<Duration> {
        if !cfg!(unstall_loom) && STARTED_BY.get() == std::ptr::from_ref(self).addr() {
            return Some(Duration::ZERO);
        }
        let start = Instant::now();
        let mut roster = self.roster.lock();
        while !roster.running.is_empty() || roster.starting > 0 {
            let left = roster
                .patience
                .map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return left;
            }
            roster = self.emptied.wait(roster, left);
        }
        let ended = std::mem::take(&mut roster.ended);
        let patience = roster.patience;
        drop(roster);
        join(ended);
        patience.map(|timeout| timeout.saturating_sub(start.elapsed()))
    }
}

fn join(threads: Vec<JoinHandle<()>>) {
    // User code is contained, so a panic here is the scheduler's own and has been printed.
    threads.into_iter().for_each(|thread| drop(thread.join()));
}
