//! From copies of a stack to source lines, and the choice of the one to blame.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use unstall_sysmon::sys::Stack;

/// One call on a stack. Calls that were inlined count too, if the program has line tables.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function, unless the program is stripped.
    pub function: Option<String>,
    /// Its source file, if the program has line tables. Relative, if under the working directory.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    owner: Owner,
}

/// Whose code a frame is, the likeliest to blame first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Program,
    Dependency,
    /// Rust code with no line tables.
    Unknown,
    /// The standard library, the C library and unstall.
    System,
}

impl Owner {
    fn of(function: Option<&str>, file: Option<&Path>) -> Self {
        let Some(file) = file else {
            let path = function.unwrap_or_default().trim_start_matches(['<', '&']);
            let system = [
                "std::",
                "core::",
                "alloc::",
                "unstall::",
                "unstall_executor::",
            ];
            let is_system = !path.contains("::") || system.iter().any(|s| path.starts_with(s));
            return if is_system {
                Self::System
            } else {
                Self::Unknown
            };
        };
        let text = file.to_string_lossy();
        let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        if !text.ends_with(".rs")
            || has(&["/rustc/", "/rust/deps/", "/rustlib/src/"])
            || is_ours(file)
        {
            Self::System
        } else if has(&["/registry/src/", "/git/checkouts/", "/vendor/"]) {
            Self::Dependency
        } else {
            Self::Program
        }
    }
}

fn is_ours(file: &Path) -> bool {
    let executor = Path::new(env!("CARGO_MANIFEST_DIR"));
    let beside = executor
        .parent()
        .and_then(|root| file.strip_prefix(root).ok());
    let Some(folder) = beside.and_then(|path| path.iter().next()?.to_str()) else {
        return false;
    };
    // In a checkout, and among published packages.
    ["src", "executor", "netpoll", "primitives"].contains(&folder) || folder.starts_with("unstall")
}

impl Frame {
    /// The file and line, or failing that the function.
    pub(super) fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.display()),
            _ => self.function.as_deref().unwrap_or("?").to_owned(),
        }
    }

    pub(super) fn is_system(&self) -> bool {
        self.owner == Owner::System
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place())?;
        match (&self.function, self.line) {
            (Some(function), Some(_)) => write!(f, " in {function}"),
            _ => Ok(()),
        }
    }
}

pub(super) fn culprit(stack: &[Frame]) -> Option<&Frame> {
    let suspects = stack.iter().filter(|frame| !frame.is_system());
    suspects.min_by_key(|frame| frame.owner)
}

/// Remembers each address, since a site stalls again and again.
#[derive(Default)]
pub(super) struct Resolver(HashMap<usize, Vec<Frame>>);

impl Resolver {
    /// The stack whose line stands for most of the time from `start` to `end`. Each sample stands
    /// for the time that is nearer to it than to another.
    pub(super) fn heaviest(
        &mut self,
        samples: &[Stack],
        start: Instant,
        end: Instant,
    ) -> Vec<Frame> {
        let mut stacks: Vec<_> = samples.iter().map(|stack| self.frames(stack)).collect();
        let mut weights = HashMap::new();
        let mut from = start;
        for (index, stack) in stacks.iter().enumerate() {
            let taken = samples[index].taken();
            let until =
                (samples.get(index + 1)).map_or(end, |next| taken + (next.taken() - taken) / 2);
            weights
                .entry(culprit(stack))
                .or_insert((Default::default(), index))
                .0 += until - from;
            from = until;
        }
        let heaviest: Option<(std::time::Duration, _)> = weights.into_values().max();
        heaviest.map_or_else(Vec::new, |(_, index)| stacks.swap_remove(index))
    }

    fn frames(&mut self, stack: &Stack) -> Vec<Frame> {
        let mut frames = Vec::new();
        for address in stack.addresses() {
            frames.extend_from_slice(self.0.entry(address).or_insert_with(|| resolve(address)));
        }
        // What is left over is the scheduler that made the poll.
        if let Some(last) = frames.iter().rposition(|frame| !frame.is_system()) {
            frames.truncate(last + 1);
        }
        frames
    }
}

fn resolve(address: usize) -> Vec<Frame> {
    let here = std::env::current_dir()
        .ok()
        .filter(|here| here.parent().is_some());
    let shorten = |file: &Path| {
        let relative = here.as_ref().and_then(|here| file.strip_prefix(here).ok());
        relative.unwrap_or(file).to_owned()
    };
    let mut frames = Vec::new();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        let function = symbol.name().map(|name| format!("{name:#}"));
        frames.push(Frame {
            owner: Owner::of(function.as_deref(), symbol.filename()),
            function,
            file: symbol.filename().map(shorten),
            line: symbol.lineno(),
        });
    });
    frames
}

impl Drop for Resolver {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            backtrace::clear_symbol_cache();
        }
    }
}
