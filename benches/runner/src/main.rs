//! Builds the contenders, runs their samples in turn, and writes the table and charts.

mod binaries;
mod charts;
mod contenders;
mod measure;
mod mixed;
mod options;
mod plan;
mod results;
mod sample;
mod sys;
mod table;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use options::Options;
use results::Results;
use std::fs;
use std::process::ExitCode;

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let out = (options.out.clone()).unwrap_or_else(|| options.root.join("results"));
    if !options.seeds.is_empty() {
        return mixed::run(options, &out);
    }
    let saved = out.join("samples.json");
    let results: Results = if options.redraw {
        serde_json::from_slice(&fs::read(&saved).with_context(|| saved.display().to_string())?)?
    } else {
        let cases = plan::prepare(&options)?;
        if options.list {
            cases.iter().for_each(|case| println!("{case}"));
        }
        if options.list || options.build_only {
            return Ok(());
        }
        fs::create_dir_all(&out).with_context(|| out.display().to_string())?;
        let results = measure::run(&options, cases, &out.join("stderr.log"))?;
        fs::write(&saved, serde_json::to_vec(&results)?)?;
        results
    };
    let table = table::render(&results);
    print!("{table}");
    fs::write(out.join("results.md"), table)?;
    charts::draw(&results, &out)?;
    eprintln!("\nThe table and charts are in {}", out.display());
    ensure!(results.failures().next().is_none(), "some samples failed");
    Ok(())
}
