//! The command line.

use clap::builder::RangedU64ValueParser;
use std::ops::Range;
use std::path::PathBuf;

/// Runs each workload against its peers, a fresh process for each sample, and reports medians.
#[derive(clap::Parser)]
#[command(bin_name = "benches/run")]
pub struct Options {
    /// Groups (spawn) or starts of workload names (spawn/fan) [default: all]
    pub filters: Vec<String>,
    /// Numbers of Ps, such as 1,2,8
    #[arg(short, long, value_delimiter = ',', default_value = "2", value_parser = positive())]
    pub procs: Vec<usize>,
    /// Who runs, such as unstall,tokio [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub contenders: Vec<String>,
    /// Samples of each contender [default: 15 for micro workloads, up to 3 for long ones]
    #[arg(short, long, value_parser = positive())]
    pub rounds: Option<usize>,
    /// Sizes to use in place of each workload's own
    #[arg(short, long, value_delimiter = ',', value_parser = positive())]
    pub sizes: Vec<usize>,
    /// Extra bytes in each future, from 0, 256, 1024 and 4096 [default: 0,1024]
    #[arg(long, value_delimiter = ',', value_name = "BYTES")]
    pub padding: Vec<usize>,
    /// How long each sample measures, in place of each workload's own time
    #[arg(long, value_parser = positive())]
    pub millis: Option<usize>,
    /// Runs the mixed workloads of these seeds, such as 0..200 or 7,19, and reports the worst
    #[arg(long, value_delimiter = ',', value_parser = seeds)]
    #[arg(conflicts_with_all = ["filters", "sizes", "micro", "redraw"])]
    pub seeds: Vec<Range<usize>>,
    /// Only the micro workloads
    #[arg(long)]
    pub micro: bool,
    /// Adds a column: a contender run with extra environment variables
    #[arg(long, value_name = "CONTENDER:VAR=VALUE[ VAR=VALUE]...")]
    pub env: Vec<String>,
    /// Starts each sample through this command, such as "perf record -o perf.data"
    #[arg(long, value_name = "COMMAND")]
    pub wrap: Option<String>,
    /// Builds and stops
    #[arg(long, conflicts_with = "no_build")]
    pub build_only: bool,
    /// Runs the binaries that were built last, without calling cargo
    #[arg(long)]
    pub no_build: bool,
    /// Prints the cases and who runs them, and stops
    #[arg(long)]
    pub list: bool,
    /// Writes the table and charts again from the saved samples
    #[arg(long)]
    pub redraw: bool,
    /// Where results go [default: benches/results]
    #[arg(short, long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The benches directory
    #[arg(long, hide = true)]
    pub root: PathBuf,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn seeds(text: &str) -> anyhow::Result<Range<usize>> {
    let range = match text.split_once("..") {
        Some((start, end)) => start.parse()?..end.parse()?,
        None => text
            .parse()
            .map(|seed: usize| seed..seed.saturating_add(1))?,
    };
    anyhow::ensure!(!range.is_empty(), "the range has no seed");
    Ok(range)
}
