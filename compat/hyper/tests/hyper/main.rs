//! The adapters, alone and under the example server.

mod adapters;
#[path = "../../examples/hyper_server.rs"]
mod example;
mod server;
