//! Starts an executor's threads, and joins them at shutdown.

use std::collections::HashMap;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use unstall_os::sandbox::Filters;
use unstall_os::signals::Mask;
use unstall_primitives::thread::{self, JoinHandle};
use unstall_primitives::{Condvar, Mutex};

use super::Host;
use crate::config::{Config, Hook, THREAD_NAME};
use unstall_primitives::unwind;

pub(crate) const SYSMON_NAME: &str = "unstall-sysmon";

/// Why a thread is started.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// tokio would start it too, so a sandbox that the program runs in must allow it.
    Required,
    /// It is started only under seccomp filters that have let a thread start before.
    Optional,
}

#[derive(Default)]
pub(crate) struct Threads {
    registry: Mutex<Registry>,
    emptied: Condvar,
    /// Set if sysmon starts threads. They would inherit its mask, which blocks every signal.
    builder_mask: OnceLock<Mask>,
    /// The mask that the first start hook left. Later threads begin with it, so that they cannot
    /// take a signal before their own hook has blocked it.
    prepared_mask: OnceLock<Mask>,
    /// Threads that the OS would not start, or that a sandbox might have killed the process for.
    pub(crate) refusals: AtomicU64,
}

#[derive(Default)]
struct Registry {
    last_key: u64,
    last_name: String,
    /// The seccomp filters under which the last required thread was started, if sysmon needs to know.
    allowed_under: Option<Filters>,
    /// A thread is listed before it starts, and its handle added afterwards.
    running: HashMap<u64, Option<JoinHandle<()>>>,
    /// Each thread that ends joins those that ended before it, so their stacks are freed.
    ended: Vec<JoinHandle<()>>,
    /// Threads that are being started, whose handles are not here yet.
    starting: usize,
    /// Running threads that `join_all` does not wait for.
    detached: usize,
    /// The longest that `join_all` may take.
    patience: Option<Duration>,
}

std::thread_local! {
    /// The `Threads` that started this thread.
    static STARTED_BY: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Threads {
    /// Prepares for threads to be started by sysmon. The calling thread is about to start the first.
    pub(crate) fn prepare_for_sysmon(&self) {
        self.builder_mask.get_or_init(Mask::current);
        self.registry.lock().allowed_under = Some(Filters::now());
    }

    /// Asks the user for the name of a new thread.
    pub(crate) fn next_name(&self, config: &Config) -> String {
        let mut name = String::from(THREAD_NAME);
        if let Some(name_fn) = &config.thread_name {
            unwind::contain(|| name = name_fn().replace('\0', " "));
        }
        self.registry.lock().last_name.clone_from(&name);
        name
    }

    /// Starts a thread for user code, which runs between the user's hooks. With no `name` it repeats
    /// the last one, since sysmon must not call the user's function for it.
    pub(crate) fn start<H: Host>(
        &self,
        name: Option<String>,
        need: Need,
        host: H,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let name = name.unwrap_or_else(|| self.registry.lock().last_name.clone());
        self.spawn(name, need, host, move |host| {
            let run = |hook: &Option<Hook>| unwind::contain(|| hook.iter().for_each(|hook| hook()));
            let threads = host.threads();
            let mask = threads.prepared_mask.get().or(threads.builder_mask.get());
            mask.inspect(|mask| mask.apply());
            run(&host.config().on_start);
            mask.inspect(|_| _ = threads.prepared_mask.get_or_init(Mask::current));
            body();
            run(&host.config().on_stop);
        })
    }

    /// A filter that came after the last required thread may kill the process for another.
    fn check_sandbox(&self, need: Need) -> io::Result<()> {
        let Some(allowed) = self.registry.lock().allowed_under else {
            return Ok(());
        };
        let now = Filters::now();
        if need == Need::Required {
            self.registry.lock().allowed_under = Some(now);
        } else if now != allowed && now != Filters::Harmless {
            self.refusals.fetch_add(1, Relaxed);
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(())
    }

    fn spawn<H: Host>(
        &self,
        name: String,
        need: Need,
        host: H,
        body: impl FnOnce(&H) + Send + 'static,
    ) -> io::Result<()> {
        self.check_sandbox(need)?;
        let mut builder = thread::Builder::new().name(name);
        if let Some(size) = host.config().stack_size {
            builder = builder.stack_size(size);
        }
        let key = {
            let mut registry = self.registry.lock();
            registry.last_key += 1;
            registry.starting += 1;
            let key = registry.last_key;
            registry.running.insert(key, None);
            key
        };
        let is_from_sysmon = std::thread::current().name() == Some(SYSMON_NAME);
        let started = builder.spawn(move || {
            let threads = host.threads();
            STARTED_BY.set(std::ptr::from_ref(threads).addr());
            let _signs_off = unwind::OnDrop(|| threads.sign_off(key));
            if is_from_sysmon {
                unstall_os::become_ordinary();
            }
            host.run_entered(|| body(&host));
        });
        let mut registry = self.registry.lock();
        registry.starting -= 1;
        let result = match (started, registry.running.get_mut(&key)) {
            (Ok(thread), Some(slot)) => {
                *slot = Some(thread);
                Ok(())
            }
            (Ok(thread), None) => {
                registry.ended.push(thread);
                Ok(())
            }
            (Err(error), _) => {
                registry.running.remove(&key);
                self.refusals.fetch_add(1, Relaxed);
                Err(error)
            }
        };
        if registry.running.len() <= registry.detached {
            self.emptied.notify_all();
        }
        result
    }

    fn sign_off(&self, key: u64) {
        let mut registry = self.registry.lock();
        let earlier = std::mem::take(&mut registry.ended);
        drop(registry);
        join(earlier);
        registry = self.registry.lock();
        let own = registry.running.remove(&key).flatten();
        registry.ended.extend(own);
        if registry.running.len() <= registry.detached {
            self.emptied.notify_all();
        }
    }

    /// Runs `call`, which may never return, without holding up `join_all`. The calling thread must
    /// be one of these.
    pub(crate) fn detached<R>(&self, call: impl FnOnce() -> R) -> R {
        self.registry.lock().detached += 1;
        self.emptied.notify_all();
        let _rejoins = unwind::OnDrop(|| self.registry.lock().detached -= 1);
        call()
    }

    pub(crate) fn limit_wait(&self, limit: Duration) {
        self.registry.lock().patience = Some(limit);
        self.emptied.notify_all();
    }

    /// Waits for every thread to end. One of those threads cannot, and returns at once. Returns
    /// how much longer shutdown may take.
    pub(crate) fn join_all(&self) -> Option<Duration> {
        if !cfg!(unstall_loom) && STARTED_BY.get() == std::ptr::from_ref(self).addr() {
            return Some(Duration::ZERO);
        }
        let start = Instant::now();
        let mut registry = self.registry.lock();
        while registry.running.len() > registry.detached || registry.starting > 0 {
            let left = registry
                .patience
                .map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return left;
            }
            registry = self.emptied.wait(registry, left);
        }
        let ended = std::mem::take(&mut registry.ended);
        let patience = registry.patience;
        drop(registry);
        join(ended);
        patience.map(|timeout| timeout.saturating_sub(start.elapsed()))
    }
}

fn join(threads: Vec<JoinHandle<()>>) {
    // User code is contained, so a panic here is the scheduler's own and has been printed.
    threads.into_iter().for_each(|thread| drop(thread.join()));
}
