//! Spawning many tasks at once.

/// Spawns `count` tasks and waits for them all.
pub async fn spawn_and_join<F>(count: usize, task: impl Fn(usize) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let handles: Vec<_> = (0..count).map(|index| rt::spawn(task(index))).collect();
    for handle in handles {
        handle.await.unwrap();
    }
}
