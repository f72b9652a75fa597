//! Linux, through procfs and its own system calls.
//!
//! An old kernel may refuse any of these calls, and none is made unless [`sandbox`] allows it.
//! Each says what happens then.

mod cpus;
mod fence;
mod heap;
mod memory;
mod owned;
mod procfs;
pub mod sandbox;
mod shortage;
pub mod signals;
mod slack;
mod slice;
mod thread;
mod usage;

pub use cpus::{CpuCounter, count_cpus, estimate_cpus};
pub use fence::{fence_all_threads, register_for_fences};
pub use heap::{Arena, Sweep};
pub use owned::owns_resources;
pub use slack::{become_ordinary, tighten_timer_slack};
pub use thread::Thread;
pub use usage::sleeps_for_reports;
