//! The first program of a project that depends on `unstall`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let executor = unstall::Executor::builder().procs(2).build()?;
    let answer = executor.block_on(async { unstall::spawn(async { 42 }).await })?;
    println!("{answer}");
    Ok(())
}
