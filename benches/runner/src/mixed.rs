//! Runs seeded mixes on unstall and on tokio, repeats those that miss a limit, and reports the worst.

use crate::contenders::Role;
use crate::measure::{DISTURBANCE, conditions, record};
use crate::options::Options;
use crate::results::{Case, Entry};
use crate::table::{markdown, number, times};
use crate::{plan, sample, sys};
use anyhow::{Result, bail, ensure};
use harness::mix::{self, Mix};
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

/// The workload's metrics, in order, each with its limit on unstall's figure over tokio's.
const LIMITS: [(&str, f64); 3] = [("throughput", 0.9), ("p99", 1.25), ("peak memory", 2.5)];
const THROUGHPUT: usize = 0;
const MEMORY: usize = 2;
/// A seed that misses runs two more rounds at a time, until it passes or has had this many.
const MOST_ROUNDS: usize = 5;
/// How many of the worst seeds are shown for each metric.
const SHOWN: usize = 3;

/// The medians of one seed.
struct Seed {
    seed: usize,
    description: String,
    blocks: bool,
    rounds: usize,
    disturbed: bool,
    unstall: [f64; 3],
    tokio: [f64; 3],
}

impl Seed {
    fn ratio(&self, metric: usize) -> f64 {
        self.unstall[metric] / self.tokio[metric]
    }

    /// Tasks that block side by side may hold memory in proportion to their gain in throughput.
    fn limit(&self, metric: usize) -> f64 {
        match metric {
            MEMORY if self.blocks => LIMITS[MEMORY].1 * self.ratio(THROUGHPUT).max(1.0),
            _ => LIMITS[metric].1,
        }
    }

    /// Over 1 if the limit is missed.
    fn excess(&self, metric: usize) -> f64 {
        match metric {
            THROUGHPUT => self.limit(metric) / self.ratio(metric),
            _ => self.ratio(metric) / self.limit(metric),
        }
    }

    fn misses(&self) -> bool {
        (0..LIMITS.len()).any(|metric| self.excess(metric) > 1.0)
    }

    fn line(&self) -> String {
        let ratios = (0..LIMITS.len()).map(|metric| {
            let mark = if self.excess(metric) > 1.0 { "!" } else { " " };
            format!("{:6.2}x{mark}", self.ratio(metric))
        });
        let (seed, rounds, ratios) = (self.seed, self.rounds, ratios.collect::<String>());
        format!("{seed:5} {ratios} {rounds:6}  {}", self.description)
    }
}

pub fn run(mut options: Options, out: &Path) -> Result<()> {
    options.filters = vec![mix::WORKLOAD.into()];
    if options.contenders.is_empty() {
        options.contenders = vec!["facade".into(), "tokio".into()];
    }
    let cases = plan::prepare(&options)?;
    let [template] = &cases[..] else {
        bail!("--seeds takes one number of Ps");
    };
    ensure!(
        matches!(&template.entries[..], [_, peer] if peer.contender.role == Role::Tokio),
        "--seeds compares one contender with tokio"
    );
    let millis = options.millis.map_or(template.spec.millis, |ms| ms as u64);
    let mixes = options.seeds.iter().cloned().flatten().map(|seed| {
        let duration = Duration::from_millis(millis);
        (seed, Mix::new(seed, template.procs, duration))
    });
    if options.list {
        mixes.for_each(|(seed, mix)| println!("{seed:5} {mix}"));
        return Ok(());
    } else if options.build_only {
        return Ok(());
    }
    fs::create_dir_all(out)?;
    let log = File::create(out.join("stderr.log"))?;
    let started = Instant::now();
    // Measured now, while nothing else runs.
    harness::work::steps_per_milli();
    let _spinners = load::Spinners::start()?;
    let (mut seeds, mut failures) = (Vec::new(), String::new());
    let mut lines =
        String::from(" seed   thrpt     p99  memory  rounds  (unstall / tokio; ! misses)\n");
    eprint!("{lines}");
    for (seed, mix) in mixes {
        let line = match measure(&options, template, seed, &mix, &log) {
            Ok(measured) => {
                let line = measured.line();
                seeds.push(measured);
                line
            }
            Err(error) => {
                failures += &format!("\n**Failed:** seed {seed} ({mix}), {error:#}\n");
                format!("{seed:5} failed: {error:#}")
            }
        };
        eprintln!("{line}");
        lines += &(line + "\n");
    }
    let report = format!(
        "{}\n\n{}{failures}",
        conditions(started.elapsed())?,
        summary(&seeds)
    );
    print!("\n{report}");
    fs::write(
        out.join("results.md"),
        format!("{report}\n```text\n{lines}```\n"),
    )?;
    ensure!(failures.is_empty(), "some samples failed");
    Ok(())
}

fn measure(options: &Options, template: &Case, seed: usize, mix: &Mix, log: &File) -> Result<Seed> {
    let contenders = template.entries.iter().map(|e| e.contender.clone());
    let mut case = Case {
        spec: template.spec.clone(),
        size: seed,
        entries: contenders.map(Entry::new).collect(),
        ..*template
    };
    let before = sys::Accounted::now()?;
    let mut rounds = 0;
    loop {
        for side in [0, 1].map(|turn| (seed % 2 + rounds + turn) % 2) {
            let sample = sample::take(options, &case, &case.entries[side].contender, log);
            let entry = &mut case.entries[side];
            record(entry, sample);
            if let Some(why) = &entry.failure {
                bail!("{}: {why}", entry.contender.name);
            }
        }
        rounds += 1;
        let [unstall, tokio] = [0, 1].map(|side| {
            std::array::from_fn(|metric| case.entries[side].median(metric).expect("a sample"))
        });
        let measured = Seed {
            seed,
            description: mix.to_string(),
            blocks: mix.blocks(),
            rounds,
            disturbed: before.cpus_taken_since()? > DISTURBANCE,
            unstall,
            tokio,
        };
        let settled = rounds == MOST_ROUNDS || (rounds % 2 == 1 && !measured.misses());
        if options.rounds.map_or(settled, |asked| rounds == asked) {
            return Ok(measured);
        }
    }
}

fn summary(seeds: &[Seed]) -> String {
    let header = [
        "Worst", "Seed", "unstall", "tokio", "Ratio", "Limit", "Met", "Mix",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    for (metric, unit) in ["requests/s", "ms", "MB"].into_iter().enumerate() {
        let mut worst: Vec<&Seed> = seeds.iter().collect();
        worst.sort_by(|a, b| b.excess(metric).total_cmp(&a.excess(metric)));
        rows.extend(worst.iter().take(SHOWN).map(|seed| {
            vec![
                format!("{}, {unit}", LIMITS[metric].0),
                format!("{}{}", seed.seed, if seed.disturbed { " †" } else { "" }),
                number(seed.unstall[metric]),
                number(seed.tokio[metric]),
                times(seed.ratio(metric)),
                times(seed.limit(metric)),
                if seed.excess(metric) > 1.0 {
                    "NO"
                } else {
                    "yes"
                }
                .into(),
                seed.description.clone(),
            ]
        }));
    }
    let missed = seeds.iter().filter(|seed| seed.misses());
    let missed: Vec<String> = missed.map(|seed| seed.seed.to_string()).collect();
    let verdict = match missed.len() {
        0 => format!("None of {} seeds misses a limit.", seeds.len()),
        count => format!(
            "{count} of {} seeds miss a limit: {}",
            seeds.len(),
            missed.join(",")
        ),
    };
    format!("{}\n{verdict}\n", markdown(&rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn misses(blocks: bool, unstall: [f64; 3]) -> bool {
        let seed = Seed {
            seed: 0,
            description: String::new(),
            blocks,
            rounds: 1,
            disturbed: false,
            unstall,
            tokio: [1.0; 3],
        };
        seed.misses()
    }

    #[test]
    fn each_limit_is_held_in_its_own_direction() {
        assert!(!misses(false, [0.9, 1.25, 2.5]));
        assert!(!misses(false, [9.0, 0.1, 0.1]));
        assert!(misses(false, [0.89, 1.0, 1.0]));
        assert!(misses(false, [1.0, 1.26, 1.0]));
        assert!(misses(false, [1.0, 1.0, 2.51]));
    }

    #[test]
    fn only_a_mix_that_blocks_may_trade_memory_for_throughput() {
        assert!(!misses(true, [2.0, 1.0, 5.0]));
        assert!(!misses(true, [0.95, 1.0, 2.5]));
        assert!(misses(true, [2.0, 1.0, 5.1]));
        assert!(misses(false, [2.0, 1.0, 5.0]));
    }
}
