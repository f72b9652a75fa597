//! The Markdown report, padded so that it also reads well in a terminal.

use crate::contenders::Role;
use crate::results::{Case, Entry, Results};
use harness::Target;

const LEGEND: &str = "Figures are medians, ± half the range of the middle samples; a figure \
without one is a single sample. A ratio says how many times better unstall is (native / facade), \
and tokio means its best setting. `near` is a miss by under 5%. † marks a case \
measured while the machine was busy with something else.";

pub fn render(results: &Results) -> String {
    let mut report = format!("{}\n\n{LEGEND}\n", results.conditions);
    for (group, procs, cases) in results.sections() {
        report += &format!("\n## {group}, {}\n\n{}", count_of_ps(procs), section(cases));
    }
    for failure in results.failures() {
        report += &format!("\n**Failed:** {failure}\n");
    }
    report
}

pub fn count_of_ps(procs: usize) -> String {
    format!("{procs} P{}", if procs == 1 { "" } else { "s" })
}

/// The contenders of any of `cases`, each once.
fn contenders_in(cases: &[Case]) -> Vec<&str> {
    let mut all: Vec<_> = cases
        .iter()
        .flat_map(|case| &case.entries)
        .map(|e| &e.contender)
        .collect();
    all.sort_by_key(|contender| (contender.build, &contender.name));
    all.dedup_by_key(|contender| &contender.name);
    all.into_iter().map(|contender| &*contender.name).collect()
}

fn section(cases: &[Case]) -> String {
    let columns = contenders_in(cases);
    let header = [
        &["Workload", "Unit"][..],
        &columns,
        &["Ratio", "Target", "Met"],
    ]
    .concat();
    let mut rows = vec![header.into_iter().map(String::from).collect()];
    for sizes in cases.chunk_by(|a, b| (&a.spec.name, a.padding) == (&b.spec.name, b.padding)) {
        for case in sizes {
            for (metric, described) in case.spec.metrics.iter().enumerate() {
                let label = match metric {
                    0 if case.disturbed => case.label() + " †",
                    0 => case.label(),
                    _ => String::new(),
                };
                let mut left = vec![label, described.unit.clone()];
                left.extend(columns.iter().map(|&name| {
                    let entry = case.entries.iter().find(|e| e.contender.name == name);
                    entry.map_or(String::new(), |entry| figure(case, entry, metric))
                }));
                let mut targets: Vec<_> = described.targets.iter().copied().map(Some).collect();
                targets.resize(targets.len().max(1), None);
                for target in targets {
                    let blank = vec![String::new(); left.len()];
                    let mut row = std::mem::replace(&mut left, blank);
                    row.extend(judgement(case, metric, target, &sizes[0]));
                    rows.push(row);
                }
            }
        }
    }
    markdown(&rows)
}

fn figure(case: &Case, entry: &Entry, metric: usize) -> String {
    let Some(median) = entry.median(metric) else {
        return "failed".into();
    };
    let mut cell = number(median);
    if let Some(spread) = entry.spread(metric) {
        cell += &format!(" ±{:.0}%", spread * 100.0);
    }
    if let Role::VariantOf(build) = entry.contender.role {
        if let Some(plain) = case.median_of(build, metric).filter(|&plain| plain != 0.0) {
            cell += &format!(" ({:+.1}%)", (median / plain - 1.0) * 100.0);
        }
    }
    cell
}

/// The ratio, target and verdict. A metric with no target still gets its ratio against tokio.
fn judgement(case: &Case, metric: usize, target: Option<Target>, first: &Case) -> [String; 3] {
    let subjects = case
        .entries
        .iter()
        .filter(|entry| entry.contender.role == Role::Subject);
    let against = target.unwrap_or(Target::Tokio(1.0));
    let scores: Vec<_> = subjects
        .map(|entry| case.score(entry, metric, against, first))
        .collect();
    let join = |cells: Vec<Option<String>>| match cells.iter().all(Option::is_none) {
        true => String::new(),
        false => cells
            .iter()
            .map(|c| c.as_deref().unwrap_or("-"))
            .collect::<Vec<_>>()
            .join(" / "),
    };
    let ratios = join(
        scores
            .iter()
            .map(|score| score.as_ref()?.ratio.map(times))
            .collect(),
    );
    let verdicts = join(
        scores
            .iter()
            .map(|score| Some(score.as_ref()?.verdict.into()))
            .collect(),
    );
    let wanted = match target {
        None => return [ratios, String::new(), String::new()],
        Some(Target::Tokio(ratio)) => format!("{} tokio", times(ratio)),
        Some(Target::Go(ratio)) => format!("{} Go", times(ratio)),
        Some(Target::AtMost(limit)) => format!("at most {limit}"),
        Some(Target::AboveEpoll(ratio)) => format!("{} tokio, above epoll", times(ratio)),
        Some(Target::Flat) if first.size == case.size => String::new(),
        Some(Target::Flat) => format!("1x its own at {}", first.size),
    };
    [ratios, wanted, verdicts]
}

pub fn times(ratio: f64) -> String {
    let text = number(ratio);
    match text.contains('.') {
        _ if ratio.is_infinite() => "∞".into(),
        true => format!("{}x", text.trim_end_matches('0').trim_end_matches('.')),
        false => format!("{text}x"),
    }
}

/// At least three significant digits.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

pub fn markdown(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(3, usize::max)
    };
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    [&rows[0], &rule]
        .into_iter()
        .chain(&rows[1..])
        .map(line)
        .collect()
}
