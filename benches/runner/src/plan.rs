//! Turns the command line into cases, building the binaries that they need.

use crate::binaries::{Build, ask};
use crate::contenders::{self, Contender};
use crate::options::Options;
use crate::results::{Case, Entry};
use anyhow::{Context, Result, ensure};
use harness::{Kind, Load, PADDINGS, Spec};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

pub fn prepare(options: &Options) -> Result<Vec<Case>> {
    let compiled = |padding| PADDINGS.contains(padding);
    ensure!(
        options.padding.iter().all(compiled),
        "--padding takes {PADDINGS:?}"
    );
    let contenders = contenders::select(options)?;
    let builds: BTreeSet<Build> = contenders.iter().map(|c| c.build).collect();
    let mut done = BTreeSet::new();
    let mut compile = |build: Build, groups: &[&str]| {
        let mut groups = groups.to_vec();
        groups.retain(|&group| !options.no_build && done.insert((build, group.to_owned())));
        build.compile(&options.root, &groups)
    };
    let specs = describe(options, &builds, &mut compile)?;
    let mut offered = BTreeSet::new();
    for &build in &builds {
        let runs = |spec: &&Spec| {
            contenders
                .iter()
                .any(|c| c.build == build && c.applies_to(spec))
        };
        let mut groups: Vec<&str> = specs
            .iter()
            .filter(runs)
            .map(|s| group_of(&s.name))
            .collect();
        groups.dedup();
        compile(build, &groups)?;
        let binaries = groups
            .iter()
            .map(|group| build.binary(&options.root, group));
        for binary in binaries.filter(|binary| binary.exists()) {
            offered.extend(
                ask(&binary, "--list")?
                    .lines()
                    .map(|name| (build, name.to_owned())),
            );
        }
    }
    let mut cases = Vec::new();
    for spec in &specs {
        let runs =
            |c: &&Contender| c.applies_to(spec) && offered.contains(&(c.build, spec.name.clone()));
        cases.extend(expand(
            options,
            spec,
            &contenders.iter().filter(runs).collect::<Vec<_>>(),
        ));
    }
    cases.retain(|case| !case.entries.is_empty());
    ensure!(
        !cases.is_empty(),
        "no chosen contender has a chosen workload"
    );
    cases.sort_by_key(|case| case.procs);
    Ok(cases)
}

pub fn group_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(group, _)| group)
}

/// The stems of the workload files that the filters name.
fn groups(options: &Options) -> Result<Vec<String>> {
    let mut known = BTreeSet::new();
    let http = (!options.micro).then_some("workloads/http");
    for directory in ["workloads"].into_iter().chain(http) {
        for file in options.root.join(directory).read_dir()? {
            let name = file?.file_name();
            known.extend(name.to_string_lossy().strip_suffix(".rs").map(String::from));
        }
    }
    for filter in &options.filters {
        ensure!(
            known.contains(group_of(filter)),
            "`{filter}` is in none of the groups {known:?}"
        );
    }
    let named = |group: &String| {
        options
            .filters
            .iter()
            .any(|filter| group_of(filter) == group)
    };
    Ok(known
        .into_iter()
        .filter(|group| options.filters.is_empty() || named(group))
        .collect())
}

/// Asks for the chosen workloads' descriptions, of a chosen build if one has them, else of tokio.
fn describe(
    options: &Options,
    builds: &BTreeSet<Build>,
    mut compile: impl FnMut(Build, &[&str]) -> Result<()>,
) -> Result<Vec<Spec>> {
    let groups = groups(options)?;
    let mut specs: Vec<Spec> = Vec::new();
    let mut left: Vec<&str> = groups.iter().map(|group| &**group).collect();
    let describers = builds.iter().filter(|build| build.shares_source());
    for build in describers.chain([&Build::Tokio]) {
        compile(*build, &left)?;
        for group in std::mem::take(&mut left) {
            match build.binary(&options.root, group) {
                binary if binary.exists() => specs.extend(specs_in(&binary, group)?),
                _ => left.push(group),
            }
        }
    }
    ensure!(
        left.is_empty(),
        "{left:?} must be built first: leave out --no-build"
    );
    specs.sort_by(|a, b| group_of(&a.name).cmp(group_of(&b.name)));
    let chooses = |filter: &String, spec: &Spec| match filter.contains('/') {
        true => spec.name.starts_with(filter),
        false => group_of(&spec.name) == filter,
    };
    for filter in &options.filters {
        ensure!(
            specs.iter().any(|spec| chooses(filter, spec)),
            "no workload matches `{filter}`"
        );
    }
    specs.retain(|spec| {
        options.filters.is_empty() || options.filters.iter().any(|f| chooses(f, spec))
    });
    specs.retain(|spec| !spec.only_by_name || options.filters.contains(&spec.name));
    specs.retain(|spec| !options.micro || spec.kind == Kind::Micro);
    let needs_wrk = |spec: &Spec| matches!(spec.load, Some(Load::Wrk));
    if specs.iter().any(needs_wrk) && Command::new("wrk").arg("--version").output().is_err() {
        eprintln!("Skipping the HTTP workloads: there is no `wrk` on PATH");
        specs.retain(|spec| !needs_wrk(spec));
    }
    Ok(specs)
}

fn specs_in(binary: &Path, group: &str) -> Result<Vec<Spec>> {
    let specs: Vec<Spec> = serde_json::from_str(&ask(binary, "--describe")?)
        .with_context(|| format!("{} is out of date", binary.display()))?;
    for Spec { name, metrics, .. } in &specs {
        ensure!(
            group_of(name) == group,
            "`{name}` must start with `{group}/`"
        );
        ensure!(!metrics.is_empty(), "`{name}` has no metric");
    }
    Ok(specs)
}

/// One case for each combination of Ps, padding and size.
fn expand(options: &Options, spec: &Spec, contenders: &[&Contender]) -> Vec<Case> {
    let choose = |own: &[usize], asked: &[usize]| match (own, asked) {
        ([], _) => vec![0],
        (own, []) => own.to_vec(),
        (_, asked) => asked.to_vec(),
    };
    let mut cases = Vec::new();
    for &procs in &options.procs {
        for padding in choose(&spec.paddings, &options.padding) {
            for size in choose(&spec.sizes, &options.sizes) {
                // A goroutine has no future to pad.
                let entrants = contenders
                    .iter()
                    .filter(|c| padding == 0 || c.build != Build::Go);
                let entries = entrants.map(|&c| Entry::new(c.clone())).collect();
                cases.push(Case {
                    spec: spec.clone(),
                    procs,
                    size,
                    padding,
                    entries,
                    disturbed: false,
                });
            }
        }
    }
    cases
}
