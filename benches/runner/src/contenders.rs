//! Who competes: which binaries each contender runs, with what settings, on which workloads.

use crate::binaries::Build;
use crate::options::Options;
use anyhow::{Context, Result};
use harness::{Kind, Spec, Uses};
use serde::{Deserialize, Serialize};

/// The part a contender plays in the comparison.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Held to the targets.
    Subject,
    /// One of the settings from which tokio's best is chosen.
    Tokio,
    /// Shown beside the others.
    Peer,
    /// Differs from the named contender in one respect, whose cost is shown.
    VariantOf(Build),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contender {
    pub name: String,
    pub role: Role,
    pub build: Build,
    pub env: Vec<(String, String)>,
    /// It runs only the workloads that use this part of the runtime.
    only_for: Option<Uses>,
}

impl Contender {
    fn new(build: Build, role: Role) -> Self {
        Self {
            name: build.name().into(),
            role,
            build,
            env: Vec::new(),
            only_for: None,
        }
    }

    fn unstable_tokio(setting: &str, part: Uses) -> Self {
        Self {
            name: format!("tokio-{setting}"),
            env: vec![("BENCH_TOKIO_SETTING".into(), setting.into())],
            only_for: Some(part),
            ..Self::new(Build::TokioUnstable, Role::Tokio)
        }
    }

    /// Whether it should run this workload, if its binaries have it.
    pub fn applies_to(&self, spec: &Spec) -> bool {
        if spec.timeline {
            return matches!(self.build, Build::Unstall | Build::Tokio | Build::Go);
        }
        match self.build {
            Build::TokioParkingLot => spec.kind == Kind::Micro,
            _ => self.only_for.is_none_or(|part| spec.uses.contains(&part)),
        }
    }
}

/// The contenders that the command line asks for, in the order of the table's columns.
pub fn select(options: &Options) -> Result<Vec<Contender>> {
    let known = [
        Contender::new(Build::Unstall, Role::Subject),
        Contender::new(Build::Facade, Role::Subject),
        Contender::new(Build::Baseline, Role::VariantOf(Build::Unstall)),
        Contender::new(Build::Tokio, Role::Tokio),
        Contender::new(Build::TokioParkingLot, Role::Tokio),
        Contender::unstable_tokio("eager", Uses::Io),
        Contender::unstable_tokio("alt-timer", Uses::Timers),
        Contender::unstable_tokio("sharded", Uses::BlockingPool),
        Contender::new(Build::Smol, Role::Peer),
        Contender::new(Build::Go, Role::Peer),
        Contender::new(Build::Epoll, Role::Peer),
        Contender::new(Build::Threads, Role::Peer),
    ];
    let find = |name: &str| {
        known
            .iter()
            .find(|known| known.name == name)
            .with_context(|| {
                let names: Vec<&str> = known.iter().map(|known| &*known.name).collect();
                format!("no contender is named `{name}`; try {}", names.join(", "))
            })
    };
    for name in &options.contenders {
        find(name)?;
    }
    let wanted = |contender: &&Contender| match &*options.contenders {
        [] => contender.build != Build::Baseline,
        names => names.contains(&contender.name),
    };
    let mut selected: Vec<Contender> = known.iter().filter(wanted).cloned().collect();
    for extra in &options.env {
        let malformed = || format!("--env takes CONTENDER:VAR=VALUE, not `{extra}`");
        let (name, assignments) = extra.split_once(':').with_context(malformed)?;
        let mut variant = find(name)?.clone();
        variant.name = format!("{name} {assignments}");
        variant.role = Role::VariantOf(variant.build);
        for assignment in assignments.split(' ') {
            let (key, value) = assignment.split_once('=').with_context(malformed)?;
            variant.env.push((key.into(), value.into()));
        }
        selected.push(variant);
    }
    Ok(selected)
}
