//! Compiles the contenders and files their binaries as `target/bin/BUILD/GROUP`.
//!
//! Each build has a cargo run of its own, so that no features leak from one to another.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// One set of binaries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Build {
    Unstall,
    Facade,
    Tokio,
    /// A copy of unstall's binaries that the user set aside.
    Baseline,
    TokioParkingLot,
    /// Apart from the default build, since `tokio_unstable` also turns on more metrics.
    TokioUnstable,
    Smol,
    Go,
    Epoll,
    Threads,
}

/// The part of `cargo metadata` that lists a package's binaries.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    #[serde(default, rename = "required-features")]
    features: Vec<String>,
}

impl Build {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unstall => "unstall",
            Self::Facade => "facade",
            Self::Tokio => "tokio",
            Self::Baseline => "baseline",
            Self::TokioParkingLot => "tokio-parking-lot",
            Self::TokioUnstable => "tokio-unstable",
            Self::Smol => "smol",
            Self::Go => "go",
            Self::Epoll => "epoll",
            Self::Threads => "threads",
        }
    }

    /// Whether its binaries come from `workloads/`, and so can describe them.
    pub fn shares_source(self) -> bool {
        !matches!(self, Self::Go | Self::Epoll)
    }

    /// Where the binary with `group`'s workloads is, if it has been built.
    pub fn binary(self, root: &Path, group: &str) -> PathBuf {
        let file = if self.shares_source() { group } else { "all" };
        root.join("target/bin").join(self.name()).join(file)
    }

    /// Brings up to date the binaries that it has for `groups`.
    pub fn compile(self, root: &Path, groups: &[&str]) -> Result<()> {
        if groups.is_empty() || self == Self::Baseline {
            return Ok(());
        }
        eprintln!("Building {}", self.name());
        fs::create_dir_all(root.join("target/bin").join(self.name()))?;
        match self {
            Self::Go => self.compile_go(root),
            Self::Epoll => self.compile_rust(root, &["bench-epoll"]),
            _ => self.compile_rust(root, groups),
        }
        .with_context(|| format!("cannot build {}", self.name()))
    }

    fn compile_go(self, root: &Path) -> Result<()> {
        let mut go = Command::new("go");
        go.current_dir(root.join("contenders/go"))
            .env("CGO_ENABLED", "0");
        go.args(["build", "-buildvcs=false", "-o"])
            .arg(self.binary(root, ""));
        match go.status() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                eprintln!("Skipping Go: there is no `go` on PATH");
                Ok(fs::remove_dir_all(root.join("target/bin/go"))?)
            }
            status => succeeded(status?),
        }
    }

    fn compile_rust(self, root: &Path, names: &[&str]) -> Result<()> {
        let package = match self {
            Self::TokioParkingLot | Self::TokioUnstable => "tokio",
            _ => self.name(),
        };
        let directory = root.join("contenders").join(package);
        // Groups that need hyper or axum are built apart, so that the rest never wait for those.
        let mut by_features = BTreeMap::<Vec<String>, Vec<String>>::new();
        for target in targets(&directory, &format!("bench-{package}"))? {
            if names.contains(&&*target.name) {
                by_features
                    .entry(target.features)
                    .or_default()
                    .push(target.name);
            }
        }
        for (features, binaries) in by_features {
            let mut cargo = Command::new("cargo");
            cargo.current_dir(&directory).args(["build", "--release"]);
            cargo.args(features.iter().map(|name| format!("--features={name}")));
            cargo.args(binaries.iter().map(|name| format!("--bin={name}")));
            let mut target_dir = root.join("target");
            if self == Self::TokioParkingLot {
                cargo.arg("--features=parking_lot");
            } else if self == Self::TokioUnstable {
                let flags = std::env::var("RUSTFLAGS").unwrap_or_default();
                cargo.env("RUSTFLAGS", flags + " --cfg tokio_unstable");
                target_dir.push("unstable");
            }
            succeeded(cargo.arg("--target-dir").arg(&target_dir).status()?)?;
            for name in binaries {
                fs::copy(
                    target_dir.join("release").join(&name),
                    self.binary(root, &name),
                )?;
            }
        }
        Ok(())
    }
}

fn targets(directory: &Path, package: &str) -> Result<Vec<Target>> {
    let output = Command::new("cargo")
        .current_dir(directory)
        .args(["metadata", "--no-deps", "--format-version=1"])
        .stderr(Stdio::inherit())
        .output()?;
    succeeded(output.status)?;
    let Metadata { packages } = serde_json::from_slice(&output.stdout)?;
    let packages = packages.into_iter().filter(|found| found.name == package);
    Ok(packages.flat_map(|found| found.targets).collect())
}

fn succeeded(status: std::process::ExitStatus) -> Result<()> {
    ensure!(status.success(), "{status}");
    Ok(())
}

/// Runs a binary with one flag, and returns what it prints.
pub fn ask(binary: &Path, flag: &str) -> Result<String> {
    let output = Command::new(binary)
        .arg(flag)
        .stderr(Stdio::inherit())
        .output()?;
    succeeded(output.status).with_context(|| format!("{} {flag}", binary.display()))?;
    Ok(String::from_utf8(output.stdout)?)
}
