//! I/O utilities, macros, task groups, files and standard input.

#![cfg(all(
    feature = "fs",
    feature = "io-std",
    feature = "io-util",
    feature = "macros",
    feature = "time"
))]

mod adapters;
mod file_order;
mod file_routes;
mod files;
mod join_set;
mod macros;
mod stdio;
mod support;
mod transfer;
