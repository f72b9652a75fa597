//! What clients send to a server that computes and sheds load.

use crate::work;
use std::time::{Duration, SystemTime};

/// Two little-endian `u64`s. The answer is one byte: 1 if it was served, 0 if it was shed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request(pub [u8; 16]);

impl Request {
    /// How long a request may wait for its handler, where load is shed.
    pub const SHED_AFTER: Duration = Duration::from_millis(50);
    /// How soon its answer must come, to count as in time.
    pub const DEADLINE: Duration = Duration::from_millis(100);

    /// Asks for `micros` of work, unless the handler starts after `expiry`.
    ///
    /// The wall clock is the one that Go can compare with another process's.
    pub fn new(micros: u64, expiry: Option<SystemTime>) -> Self {
        let expiry = expiry.map_or(u64::MAX, unix_nanos);
        Self((u128::from(micros) << 64 | u128::from(expiry)).to_le_bytes())
    }

    /// Computes or sheds, and returns the answer.
    pub fn handle(self) -> u8 {
        let fields = u128::from_le_bytes(self.0);
        let (expiry, micros) = (fields as u64, (fields >> 64) as u64);
        if unix_nanos(SystemTime::now()) > expiry {
            return 0;
        }
        work::compute_micros(micros);
        1
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.expect("the clock is before 1970").as_nanos() as u64
}
