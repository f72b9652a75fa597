//! From copies of a stack to source lines, and the choice of the one to blame.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use unstall_executor::inspect::brief;

use crate::sys::Stack;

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
            let system = ["std::", "core::", "alloc::", "unstall::", "unstall_"];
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

/// Where a checkout has the source of each crate that runs inside a program.
const OUR_FOLDERS: [&str; 10] = [
    "compat/hyper/src",
    "compat/tokio/src",
    "diagnostics/src",
    "executor/src",
    "netpoll/src",
    "os/src",
    "primitives/src",
    "src",
    "sysmon/src",
    "task/src",
];

fn is_ours(file: &Path) -> bool {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    let Some(path) = own.parent().and_then(|root| file.strip_prefix(root).ok()) else {
        return false;
    };
    // Published packages lie side by side, each under its name.
    let is_published = path
        .to_str()
        .is_some_and(|path| path.starts_with("unstall"));
    is_published || OUR_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

impl Frame {
    /// The file and line, or failing that the function.
    pub(crate) fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", brief(&file.to_string_lossy())),
            _ => self.function.as_deref().unwrap_or("?").to_owned(),
        }
    }

    pub(crate) fn is_system(&self) -> bool {
        self.owner == Owner::System
    }

    /// Whether this is as likely to be at fault as `other`, or more.
    pub(crate) fn is_as_suspect_as(&self, other: &Self) -> bool {
        self.owner <= other.owner
    }
}

/// Line tables give a function with its type arguments, which can fill a screen.
fn without_type_arguments(mut function: String) -> String {
    let start = function
        .find('<')
        .filter(|start| *start > 0 && function.ends_with('>'));
    function.truncate(start.unwrap_or(function.len()));
    function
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

pub(crate) fn culprit(stack: &[Frame]) -> Option<&Frame> {
    let suspects = stack.iter().filter(|frame| !frame.is_system());
    suspects.min_by_key(|frame| frame.owner)
}

/// Remembers each address, since a site stalls again and again.
#[derive(Default)]
pub(crate) struct Resolver {
    frames: HashMap<usize, Vec<Frame>>,
    /// When to free the parsed debug information, which takes tens of megabytes.
    pub(crate) release_at: Option<Instant>,
}

impl Resolver {
    const KEEP_SYMBOLS: Duration = Duration::from_secs(3);

    pub(crate) fn release_if_due(&mut self) {
        if self
            .release_at
            .take_if(|time| *time <= Instant::now())
            .is_some()
            // Freeing this much can make glibc open a file.
            && unstall_os::sandbox::may_read_files()
        {
            backtrace::clear_symbol_cache();
        }
    }

    /// The stack whose line stands for most of the time from `start` to `end`. Each sample stands
    /// for the time that is nearer to it than to another.
    pub(crate) fn heaviest(
        &mut self,
        samples: &[Stack],
        start: Instant,
        end: Instant,
    ) -> Vec<Frame> {
        // Symbols are read from files.
        if samples.is_empty() || !unstall_os::sandbox::may_read_files() {
            return Vec::new();
        }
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
        let heaviest: Option<(Duration, _)> = weights.into_values().max();
        heaviest.map_or_else(Vec::new, |(_, index)| stacks.swap_remove(index))
    }

    fn frames(&mut self, stack: &Stack) -> Vec<Frame> {
        let mut frames = Vec::new();
        for address in stack.addresses() {
            frames.extend_from_slice(self.frames.entry(address).or_insert_with(|| {
                let frames = resolve(address);
                self.release_at = Some(Instant::now() + Self::KEEP_SYMBOLS);
                frames
            }));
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
        let function = symbol
            .name()
            .map(|name| without_type_arguments(format!("{name:#}")));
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
        if self.release_at.is_some() {
            backtrace::clear_symbol_cache();
        }
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn our_folders_are_those_of_the_workspace() {
        let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("Cargo.toml");
        let manifest = std::fs::read_to_string(manifest).unwrap();
        let (_, members) = manifest.split_once("\nmembers = [").unwrap();
        let (members, _) = members.split_once(']').unwrap();
        let mut folders: Vec<_> = (members.split('"').skip(1).step_by(2))
            .filter(|member| *member != "macros" && !member.starts_with("tests/"))
            .map(|member| format!("{member}/src"))
            .chain(["src".into()])
            .collect();
        folders.sort();
        assert_eq!(folders, OUR_FOLDERS);
    }

    #[test]
    fn the_program_is_blamed_before_a_dependency_and_the_system_never() {
        let frame = |function: &str, file: Option<&str>| Frame {
            function: Some(function.into()),
            file: file.map(Into::into),
            line: file.map(|_| 41),
            owner: Owner::of(Some(function), file.map(Path::new)),
        };
        let ours = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("sysmon/src/lib.rs");
        let ours = ours.display().to_string();
        let stack = [
            frame("__GI___libc_read", Some("../sysdeps/unix/read.c")),
            frame("std::io::Read::read", None),
            frame("read", Some("/rustc/0123/library/std/src/io/mod.rs")),
            frame("serve", Some(&ours)),
            frame("app::db::query", None),
            frame(
                "step",
                Some("/cargo/registry/src/index-01/sql-1.0.0/src/lib.rs"),
            ),
            frame("query", Some("/app/src/db.rs")),
            frame("handle", Some("/app/src/main.rs")),
        ];
        let blamed = |depth: usize| culprit(&stack[..depth]).map(Frame::place);
        assert_eq!(blamed(8).unwrap(), "/app/src/db.rs:41");
        assert_eq!(blamed(6).unwrap(), "sql-1.0.0/src/lib.rs:41");
        assert_eq!(blamed(5).unwrap(), "app::db::query");
        assert_eq!(blamed(4), None);
    }
}
