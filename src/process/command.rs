//! Describing and starting a child process.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitStatus, Output, Stdio};

use super::Child;
use super::running::Unreaped;

/// A [`std::process::Command`] whose children can be awaited. One command can start many.
///
/// Finish with [`status`](Self::status) for the exit status, [`output`](Self::output) for what the
/// child prints as well, or [`spawn`](Self::spawn) to talk to it while it runs. A child that exits
/// with a failure is not an `Err`: check its status.
///
/// ```
/// use unstall::process::Command;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let output = Command::new("sh")
///     .args(["-c", "echo $GREETING; exit 3"])
///     .env("GREETING", "hello")
///     .output()
///     .await?;
/// assert_eq!(output.stdout, b"hello\n");
/// assert_eq!(output.status.code(), Some(3));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Command {
    std: process::Command,
    kill_on_drop: bool,
}

impl Command {
    /// Describes a run of `program` with no arguments, in this process's environment and folder. A
    /// name without a slash is looked up in `PATH`.
    pub fn new<S: AsRef<OsStr>>(program: S) -> Command {
        process::Command::new(program).into()
    }

    /// The standard command inside, for reading its settings.
    pub fn as_std(&self) -> &process::Command {
        &self.std
    }

    /// The standard command inside, for settings that only it has.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        &mut self.std
    }

    /// Unwraps the standard command, which has no [`kill_on_drop`](Self::kill_on_drop).
    pub fn into_std(self) -> process::Command {
        self.std
    }

    /// Adds one argument. No shell sees it, so quotes and wildcards mean nothing.
    pub fn arg<S: AsRef<OsStr>>(&mut self, arg: S) -> &mut Command {
        self.set(|std| std.arg(arg))
    }

    /// Adds several arguments.
    pub fn args<I, S>(&mut self, args: I) -> &mut Command
    where
        I: IntoIterator<Item = S>,
        S: AsRef<OsStr>,
    {
        self.set(|std| std.args(args))
    }

    /// Sets the child's `argv[0]`, which is otherwise the program as given.
    pub fn arg0<S: AsRef<OsStr>>(&mut self, arg: S) -> &mut Command {
        self.set(|std| std.arg0(arg))
    }

    /// Sets one environment variable for the child.
    pub fn env<K: AsRef<OsStr>, V: AsRef<OsStr>>(&mut self, key: K, val: V) -> &mut Command {
        self.set(|std| std.env(key, val))
    }

    /// Sets several environment variables for the child.
    pub fn envs<I, K, V>(&mut self, vars: I) -> &mut Command
    where
        I: IntoIterator<Item = (K, V)>,
        K: AsRef<OsStr>,
        V: AsRef<OsStr>,
    {
        self.set(|std| std.envs(vars))
    }

    /// Keeps one variable out of the child's environment.
    pub fn env_remove<K: AsRef<OsStr>>(&mut self, key: K) -> &mut Command {
        self.set(|std| std.env_remove(key))
    }

    /// Empties the child's environment, inherited variables included.
    pub fn env_clear(&mut self) -> &mut Command {
        self.set(|std| std.env_clear())
    }

    /// Sets the folder in which the child starts. Use an absolute program path with it.
    pub fn current_dir<P: AsRef<Path>>(&mut self, dir: P) -> &mut Command {
        self.set(|std| std.current_dir(dir))
    }

    /// Sets where standard input comes from. It is inherited by default.
    pub fn stdin<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(|std| std.stdin(cfg))
    }

    /// Sets where standard output goes. It is inherited by default.
    pub fn stdout<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(|std| std.stdout(cfg))
    }

    /// Sets where standard error goes. It is inherited by default.
    pub fn stderr<T: Into<Stdio>>(&mut self, cfg: T) -> &mut Command {
        self.set(|std| std.stderr(cfg))
    }

    /// Runs the child as this user. Spawning fails if that is not allowed.
    pub fn uid(&mut self, id: u32) -> &mut Command {
        self.set(|std| std.uid(id))
    }

    /// Runs the child in this group. Spawning fails if that is not allowed.
    pub fn gid(&mut self, id: u32) -> &mut Command {
        self.set(|std| std.gid(id))
    }

    /// Puts the child in a process group. Zero makes a new one, which Ctrl-C at the terminal does
    /// not reach.
    pub fn process_group(&mut self, pgroup: i32) -> &mut Command {
        self.set(|std| std.process_group(pgroup))
    }

    /// Adds a closure that the child runs between `fork` and `exec`. An error from it fails the
    /// spawn.
    ///
    /// # Safety
    ///
    /// As for [`CommandExt::pre_exec`]: the closure may do only what is async-signal-safe, so it
    /// must not allocate or take a lock, and must not misuse the descriptors that `fork` copied.
    pub unsafe fn pre_exec<F>(&mut self, f: F) -> &mut Command
    where
        F: FnMut() -> io::Result<()> + Send + Sync + 'static,
    {
        // SAFETY: the caller has made the same promise.
        self.set(|std| unsafe { std.pre_exec(f) })
    }

    /// Sets whether dropping a [`Child`] that still runs sends it `SIGKILL`. It is off by default.
    ///
    /// The drop does not wait. Use [`Child::kill`] to be sure that the process is gone.
    ///
    /// With it, a timeout stops the child as well as the wait. Processes that the child started are
    /// not killed.
    ///
    /// ```
    /// use std::time::Duration;
    /// use unstall::process::Command;
    /// use unstall::time;
    ///
    /// #[unstall::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let run = Command::new("sleep").arg("600").kill_on_drop(true).status();
    ///     assert!(time::timeout(Duration::from_secs(5), run).await.is_err());
    /// }
    /// ```
    pub fn kill_on_drop(&mut self, kill_on_drop: bool) -> &mut Command {
        self.kill_on_drop = kill_on_drop;
        self
    }

    /// The setting of [`kill_on_drop`](Self::kill_on_drop).
    pub fn get_kill_on_drop(&self) -> bool {
        self.kill_on_drop
    }

    /// Starts the child.
    ///
    /// ```
    /// use std::io::ErrorKind;
    /// use unstall::process::Command;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let error = Command::new("/no/such/program").spawn().unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::NotFound);
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the program cannot be run or descriptors have run out. At the system's limit on
    /// processes, the error's kind is `WouldBlock`.
    ///
    /// # Panics
    ///
    /// Panics outside an executor, or in one with I/O disabled. No process is started then.
    #[track_caller]
    pub fn spawn(&mut self) -> io::Result<Child> {
        let poller = unstall_executor::current_poller();
        Child::new(Unreaped {
            child: self.std.spawn()?,
            kill_on_drop: self.kill_on_drop,
            poller,
        })
    }

    /// Starts the child now, and returns a future that closes any pipes to it and waits for its
    /// exit. It fails and panics as [`spawn`](Self::spawn) does.
    ///
    /// ```
    /// use unstall::process::Command;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// assert!(Command::new("true").status().await?.success());
    /// assert!(!Command::new("false").status().await?.success());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the child running, unless [`kill_on_drop`](Self::kill_on_drop) is
    /// set.
    #[track_caller]
    pub fn status(&mut self) -> impl Future<Output = io::Result<ExitStatus>> + use<> {
        let spawned = self.spawn();
        async {
            let mut child = spawned?;
            // Nobody will read these, and the child must not wait for that.
            (child.stdout, child.stderr) = (None, None);
            child.wait().await
        }
    }

    /// Starts the child now, and returns a future of all its output and its exit status. It fails
    /// and panics as [`spawn`](Self::spawn) does.
    ///
    /// Unlike in the standard library, standard output and error become pipes whatever they were
    /// set to, and standard input is inherited by default. For other choices, use
    /// [`Child::wait_with_output`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses the output and closes the pipes. The child is killed only if
    /// [`kill_on_drop`](Self::kill_on_drop) is set.
    #[track_caller]
    pub fn output(&mut self) -> impl Future<Output = io::Result<Output>> + use<> {
        let spawned = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        async { spawned?.wait_with_output().await }
    }

    fn set(
        &mut self,
        setting: impl FnOnce(&mut process::Command) -> &mut process::Command,
    ) -> &mut Self {
        setting(&mut self.std);
        self
    }
}

impl From<process::Command> for Command {
    fn from(std: process::Command) -> Command {
        Command {
            std,
            kill_on_drop: false,
        }
    }
}
