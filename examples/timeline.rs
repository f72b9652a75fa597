//! Records one handoff: a task blocks the only P while another keeps to its schedule.
//!
//! Usage: `cargo run --example timeline [FILE]`, then open the file in Perfetto.

use std::time::{Duration, Instant};

use unstall::task::Builder;
use unstall::time::{interval, sleep};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args().nth(1).unwrap_or("handoff.json".into());
    let executor = unstall::Executor::builder()
        .procs(1)
        .timeline(&file)
        .build()?;
    let quotes = Builder::new().name("quotes");
    let quotes = quotes.spawn_on(publish_quotes(), executor.handle())?;
    let report = Builder::new().name("report");
    report.spawn_on(write_report(), executor.handle())?;
    executor.block_on(quotes)?;
    println!("Open {file} at https://ui.perfetto.dev");
    Ok(())
}

/// Computes for 0.8 ms in every 2 ms.
async fn publish_quotes() {
    let mut ticks = interval(Duration::from_millis(2));
    for _ in 0..10 {
        ticks.tick().await;
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(800) {}
    }
}

async fn write_report() {
    sleep(Duration::from_millis(4)).await;
    std::thread::sleep(Duration::from_millis(10));
}
