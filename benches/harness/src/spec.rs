//! How a workload describes itself to the runner: sizes, metrics and targets.

use crate::Params;
use serde::{Deserialize, Serialize};

/// How long a sample takes, which decides how it is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Tens of milliseconds. Every contender runs every round.
    Micro,
    /// About a second. Only the contenders that a target compares run after the first round.
    Long,
    /// Mostly waiting. All such samples run side by side.
    Patient,
}

/// A part of the runtime for which tokio has an optional setting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Uses {
    /// Sockets or pipes.
    Io,
    /// Timers.
    Timers,
    /// `spawn_blocking`, files or `block_in_place`.
    BlockingPool,
}

/// What unstall should achieve on a metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// This many times better than tokio's best setting.
    Tokio(f64),
    /// This many times better than Go.
    Go(f64),
    /// No more than this, in the metric's unit.
    AtMost(f64),
    /// This many times closer to the bare epoll loop than tokio's best setting is.
    AboveEpoll(f64),
    /// No worse than at the workload's first size.
    Flat,
}

/// One figure that a sample yields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    /// Also its name. A rate, ending in `/s`, is better when higher; all else when lower.
    pub unit: String,
    /// May be empty, for a figure that is only reported.
    pub targets: Vec<Target>,
}

impl Metric {
    /// Whether a larger figure wins.
    pub fn higher_is_better(&self) -> bool {
        self.unit.ends_with("/s")
    }
}

/// The client that the runner points at a server workload.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Load {
    /// `size` connections, each with one message in flight.
    Echo {
        /// The length of a message.
        bytes: usize,
    },
    /// `size` connections at a time, each replaced after one echo.
    Churn,
    /// `size` UDP sockets, each with one datagram in flight.
    Udp,
    /// wrk with `size` connections.
    Wrk,
    /// Echo requests on a fixed schedule.
    Paced {
        /// Requests a second; `size` if absent.
        rate: Option<usize>,
        /// How long requests flow before they count, from the moment the server listens.
        settle_millis: u64,
    },
    /// `size` connections, each with one [`Request`](crate::Request) in flight.
    Compute {
        /// The work that each asks for.
        micros: u64,
    },
    /// [`Request`](crate::Request)s that expire, at `size` percent of what the Ps can compute.
    Offered {
        /// The work that each asks for.
        micros: u64,
    },
}

/// Everything about a workload but its code. [`Workload`]'s methods explain the fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub name: String,
    pub kind: Kind,
    pub sizes: Vec<usize>,
    pub size_unit: String,
    pub paddings: Vec<usize>,
    pub millis: u64,
    pub metrics: Vec<Metric>,
    pub uses: Vec<Uses>,
    pub load: Option<Load>,
    pub keep_cpus_awake: bool,
    pub timeline: bool,
    #[serde(default)]
    pub only_by_name: bool,
}

/// What a workload returns: one number per metric, in order.
pub struct Figures(pub(crate) Vec<f64>);

impl From<f64> for Figures {
    fn from(figure: f64) -> Self {
        Self(vec![figure])
    }
}

impl<const N: usize> From<[f64; N]> for Figures {
    fn from(figures: [f64; N]) -> Self {
        Self(figures.to_vec())
    }
}

/// A function that takes one sample, and its description.
pub struct Workload {
    pub(crate) spec: Spec,
    pub(crate) run: Box<dyn Fn(Params) -> Figures>,
}

impl Workload {
    /// A micro workload. `name` is `group/what`, where `group` is the stem of its file's name.
    pub fn new<R: Into<Figures>>(name: &str, run: impl Fn(Params) -> R + 'static) -> Self {
        let spec = Spec {
            name: name.into(),
            kind: Kind::Micro,
            sizes: Vec::new(),
            size_unit: String::new(),
            paddings: Vec::new(),
            millis: 20,
            metrics: Vec::new(),
            uses: Vec::new(),
            load: None,
            keep_cpus_awake: false,
            timeline: false,
            only_by_name: false,
        };
        let run = Box::new(move |params| run(params).into());
        Self { spec, run }
    }

    /// A server under `load`. `start` sets it going and returns its port.
    ///
    /// Its metrics are chosen from [`metrics`](crate::metrics).
    pub fn server(name: &str, load: Load, start: impl Fn(Params) -> u16 + 'static) -> Self {
        let mut workload = Self::new::<f64>(name, move |params| crate::serve(start(params)));
        workload.spec.load = Some(load);
        workload.kind(Kind::Long).millis(600).uses(Uses::Io)
    }

    /// Adds a figure to those that a sample yields.
    pub fn metric(mut self, unit: &str, targets: &[Target]) -> Self {
        let (unit, targets) = (unit.into(), targets.into());
        self.spec.metrics.push(Metric { unit, targets });
        self
    }

    /// The default values of [`Params::size`], and what they count.
    pub fn sizes(mut self, sizes: &[usize], unit: &str) -> Self {
        self.spec.sizes = sizes.into();
        self.spec.size_unit = unit.into();
        self
    }

    /// Runs with small and with large futures. See [`padded!`](crate::padded).
    pub fn padded(mut self) -> Self {
        self.spec.paddings = vec![0, 1024];
        self
    }

    /// The default for [`Params::duration`].
    pub fn millis(mut self, millis: u64) -> Self {
        self.spec.millis = millis;
        self
    }

    /// Says that a sample is not a micro one.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.spec.kind = kind;
        self
    }

    /// Brings in tokio's optional setting for this part.
    pub fn uses(mut self, part: Uses) -> Self {
        self.spec.uses.push(part);
        self
    }

    /// Keeps every CPU from halting, as any measurement of latency on a virtual machine must.
    pub fn keep_cpus_awake(mut self) -> Self {
        self.spec.keep_cpus_awake = true;
        self
    }

    /// Runs only when a filter gives its whole name.
    pub fn only_by_name(mut self) -> Self {
        self.spec.only_by_name = true;
        self
    }

    /// Runs once, on unstall, tokio and Go, for the chart of latency over time.
    pub fn timeline(mut self) -> Self {
        self.spec.timeline = true;
        self
    }
}
