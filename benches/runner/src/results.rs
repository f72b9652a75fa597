//! The samples taken, and what they say about each target.

use crate::binaries::Build;
use crate::contenders::{Contender, Role};
use crate::plan::group_of;
use harness::{Spec, Target};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
pub struct Results {
    /// The command, machine and compilers.
    pub conditions: String,
    pub cases: Vec<Case>,
}

/// One workload with one set of parameters.
#[derive(Serialize, Deserialize)]
pub struct Case {
    pub spec: Spec,
    pub procs: usize,
    pub size: usize,
    pub padding: usize,
    pub entries: Vec<Entry>,
    /// Whether other processes were busy while it was measured.
    #[serde(default)]
    pub disturbed: bool,
}

/// One contender's samples of one case.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub contender: Contender,
    /// For each sample, a figure for each metric.
    pub samples: Vec<Vec<f64>>,
    pub timeline: Vec<(f64, f64)>,
    pub failure: Option<String>,
}

impl Results {
    /// The cases of each group at each number of Ps, under a title.
    pub fn sections(&self) -> impl Iterator<Item = (&str, usize, &[Case])> {
        let key = |case: &Case| (group_of(&case.spec.name).to_owned(), case.procs);
        let sections = self.cases.chunk_by(move |a, b| key(a) == key(b));
        sections.map(|cases| (group_of(&cases[0].spec.name), cases[0].procs, cases))
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.cases.iter().flat_map(|case| {
            case.entries.iter().filter_map(move |entry| {
                let (why, who) = (entry.failure.as_ref()?, &entry.contender.name);
                Some(format!(
                    "{} at {} Ps, {who}: {why}",
                    case.label(),
                    case.procs
                ))
            })
        })
    }
}

impl Entry {
    pub fn new(contender: Contender) -> Self {
        Self {
            contender,
            samples: Vec::new(),
            timeline: Vec::new(),
            failure: None,
        }
    }

    /// The figures for `metric` in rising order; none if any sample failed.
    fn sorted(&self, metric: usize) -> Option<Vec<f64>> {
        let mut figures: Vec<f64> = self.samples.iter().map(|sample| sample[metric]).collect();
        figures.sort_by(f64::total_cmp);
        (self.failure.is_none() && !figures.is_empty()).then_some(figures)
    }

    pub fn median(&self, metric: usize) -> Option<f64> {
        let sorted = self.sorted(metric)?;
        Some((sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0)
    }

    /// Half the range of the middle samples, as a fraction of the median.
    pub fn spread(&self, metric: usize) -> Option<f64> {
        let sorted = self.sorted(metric).filter(|sorted| sorted.len() > 1)?;
        let middle = &sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4];
        let spread = (middle[middle.len() - 1] - middle[0]) / 2.0 / self.median(metric)?;
        spread.is_finite().then_some(spread)
    }
}

/// How one subject did against one target.
#[derive(Debug, PartialEq)]
pub struct Score {
    /// What the target is compared with, unless that is the figure itself.
    pub ratio: Option<f64>,
    pub verdict: &'static str,
}

impl Case {
    pub fn label(&self) -> String {
        let mut label = self.spec.name.clone();
        if !self.spec.sizes.is_empty() {
            label += &format!(", {} {}", self.size, self.spec.size_unit);
        }
        if self.padding > 0 {
            label += &format!(", +{} B", self.padding);
        }
        label
    }

    /// The median of the contender that runs `build` unaltered.
    pub fn median_of(&self, build: Build, metric: usize) -> Option<f64> {
        self.median_named(build.name(), metric)
    }

    fn median_named(&self, name: &str, metric: usize) -> Option<f64> {
        let mut entries = self.entries.iter();
        entries
            .find(|entry| entry.contender.name == name)?
            .median(metric)
    }

    /// How many times better `figure` is than `other`.
    pub fn advantage(&self, metric: usize, figure: f64, other: f64) -> f64 {
        match self.spec.metrics[metric].higher_is_better() {
            _ if figure == other => 1.0,
            true => figure / other,
            false => other / figure,
        }
    }

    /// The index and median of the tokio setting that did best.
    pub fn best_tokio(&self, metric: usize) -> Option<(usize, f64)> {
        let entries = self.entries.iter().enumerate();
        entries
            .filter(|(_, entry)| entry.contender.role == Role::Tokio)
            .filter_map(|(index, entry)| Some((index, entry.median(metric)?)))
            .max_by(|a, b| self.advantage(metric, a.1, b.1).total_cmp(&1.0))
    }

    /// Nothing if a figure that the target needs is missing. `first` is this workload's first size.
    pub fn score(
        &self,
        subject: &Entry,
        metric: usize,
        target: Target,
        first: &Case,
    ) -> Option<Score> {
        let figure = subject.median(metric)?;
        let tokio = || self.best_tokio(metric).map(|(_, best)| best);
        let (ratio, wanted) = match target {
            Target::AtMost(limit) => {
                let verdict = verdict(self.advantage(metric, figure, limit));
                return Some(Score {
                    ratio: None,
                    verdict,
                });
            }
            Target::Tokio(times) => (self.advantage(metric, figure, tokio()?), times),
            Target::Go(times) => (
                self.advantage(metric, figure, self.median_of(Build::Go, metric)?),
                times,
            ),
            Target::AboveEpoll(times) => {
                let floor = self.median_of(Build::Epoll, metric)?;
                let above = |figure: f64| (figure - floor).max(0.0);
                (
                    self.advantage(metric, above(figure), above(tokio()?)),
                    times,
                )
            }
            Target::Flat if first.size == self.size => return None,
            Target::Flat => {
                let at_first = first.median_named(&subject.contender.name, metric)?;
                (self.advantage(metric, figure, at_first), 1.0)
            }
        };
        Some(Score {
            ratio: Some(ratio),
            verdict: verdict(ratio / wanted),
        })
    }
}

fn verdict(share_of_target: f64) -> &'static str {
    match share_of_target {
        1.0.. => "yes",
        0.95.. => "near",
        _ => "NO",
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.entries.iter().map(|e| &*e.contender.name).collect();
        write!(
            f,
            "{}, {} Ps: {}",
            self.label(),
            self.procs,
            names.join(" ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// A case with one metric, whose first entry is the subject.
    fn case(unit: &str, size: usize, entries: &[(&str, &str, &[f64])]) -> Case {
        let entry = |(name, role, figures): &(&str, &str, &[f64])| {
            let samples: Vec<[f64; 1]> = figures.iter().map(|&figure| [figure]).collect();
            let contender = json!({ "name": name, "role": role, "build": "Tokio", "env": [] });
            json!({ "contender": contender, "samples": samples, "timeline": [] })
        };
        let spec = json!({
            "name": "a/b", "kind": "Micro", "sizes": [], "size_unit": "", "paddings": [],
            "millis": 1, "metrics": [{ "unit": unit, "targets": [] }], "uses": [],
            "keep_cpus_awake": false, "timeline": false,
        });
        let entries: Vec<_> = entries.iter().map(entry).collect();
        let case =
            json!({ "spec": spec, "procs": 2, "size": size, "padding": 0, "entries": entries });
        serde_json::from_value(case).unwrap()
    }

    fn score(case: &Case, target: Target, first: &Case) -> Option<(Option<f64>, &'static str)> {
        let score = case.score(&case.entries[0], 0, target, first)?;
        Some((score.ratio, score.verdict))
    }

    const FIELD: &[(&str, &str, &[f64])] = &[
        ("unstall", "Subject", &[900.0, 100.0, 90.0]),
        ("tokio", "Tokio", &[400.0]),
        ("tokio-eager", "Tokio", &[150.0, 250.0]),
        ("epoll", "Peer", &[75.0]),
    ];

    #[test]
    fn medians_are_compared_with_tokios_best_setting() {
        let (cost, rate) = (case("ns", 1, FIELD), case("requests/s", 1, FIELD));
        assert_eq!(
            score(&cost, Target::Tokio(2.0), &cost),
            Some((Some(2.0), "yes"))
        );
        assert_eq!(
            score(&cost, Target::Tokio(2.1), &cost),
            Some((Some(2.0), "near"))
        );
        assert_eq!(
            score(&rate, Target::Tokio(1.0), &rate),
            Some((Some(0.25), "NO"))
        );
        assert_eq!(
            score(&cost, Target::AboveEpoll(2.0), &cost),
            Some((Some(5.0), "yes"))
        );
        assert_eq!(score(&cost, Target::AtMost(0.0), &cost), Some((None, "NO")));
    }

    #[test]
    fn growth_is_measured_from_the_first_size() {
        let small = case("ns", 1, &[("unstall", "Subject", &[50.0])]);
        assert_eq!(
            score(&case("ns", 10, FIELD), Target::Flat, &small),
            Some((Some(0.5), "NO"))
        );
        assert_eq!(score(&small, Target::Flat, &small), None);
    }

    #[test]
    fn a_missing_peer_or_failed_sample_gives_no_verdict() {
        let mut cost = case("ns", 1, FIELD);
        assert_eq!(score(&cost, Target::Go(1.0), &cost), None);
        cost.entries[0].failure = Some("crashed".into());
        assert_eq!(score(&cost, Target::Tokio(1.0), &cost), None);
    }
}
