//! Timing a piece of code inside one task.

/// Repeats `$lap`, which does `params.size` operations, and yields nanoseconds per operation.
macro_rules! time_laps {
    ($params:ident, $lap:block) => {
        rt::run($params, async move {
            let mut watch = $params.stopwatch();
            while watch.lap() $lap
            watch.nanos_per($params.size)
        })
    };
}
pub(crate) use time_laps;
