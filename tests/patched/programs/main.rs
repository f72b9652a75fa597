//! Ordinary tokio programs, tested end to end on loopback. Nothing here names unstall: the
//! `[patch]` entry in Cargo.toml is the whole switch.

mod actix_server;
mod axum_server;
mod grpc;
mod https_client;
mod postgres;
mod redis_client;
mod support;
