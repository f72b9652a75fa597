//! What every workload binary shares: its description, command line and measuring tools.
//!
//! One process takes one sample. It talks to the runner in lines of text, so that peers in other
//! languages can do the same:
//!
//! | Arguments | Output |
//! |---|---|
//! | `--list` | the name of each workload |
//! | `--describe` | their [`Spec`]s as JSON; only binaries built from `workloads/` need this |
//! | `NAME [key=value]...` | `figures X Y...`, one number per metric, or what [`serve`] prints |

mod gates;
pub mod mix;
mod params;
mod random;
mod request;
mod server;
mod spec;
pub mod stats;
pub mod sys;
pub mod work;

pub use gates::{Gates, Latch};
pub use params::{PADDINGS, Params, Stopwatch};
pub use random::Random;
pub use request::Request;
pub use server::{MESSAGE_BYTES, Usage, listen, metrics, serve};
pub use spec::{Figures, Kind, Load, Metric, Spec, Target, Uses, Workload};

use std::process::exit;

/// Runs the workload that the command line names, or lists them.
pub fn main(workloads: impl IntoIterator<Item = Workload>) {
    let workloads: Vec<Workload> = workloads.into_iter().collect();
    let mut args = std::env::args().skip(1);
    match args.next().as_deref() {
        Some("--list") => workloads.iter().for_each(|w| println!("{}", w.spec.name)),
        Some("--describe") => {
            let specs: Vec<&Spec> = workloads.iter().map(|w| &w.spec).collect();
            println!("{}", serde_json::json!(specs));
        }
        Some(name) => {
            let Some(workload) = workloads.iter().find(|w| w.spec.name == name) else {
                refuse(&format!("no workload is named `{name}`"));
            };
            let params = Params::parse(&workload.spec, args).unwrap_or_else(|why| refuse(&why));
            take_sample(workload, params);
        }
        None => refuse("name a workload"),
    }
}

fn take_sample(workload: &Workload, params: Params) {
    sys::prepare_contender().expect("cannot prepare the process");
    // Runtimes catch a task's panic, and the sample would go on with part of its work missing.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        exit(101);
    }));
    let Figures(figures) = (workload.run)(params);
    let figures: Vec<String> = figures.iter().map(f64::to_string).collect();
    println!("figures {}", figures.join(" "));
}

fn refuse(why: &str) -> ! {
    eprintln!("{why}\nusage: --list | NAME [procs=N] [size=N] [padding=BYTES] [millis=N]");
    exit(2)
}
