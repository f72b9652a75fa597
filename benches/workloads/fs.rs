//! Files that are in the page cache, and directories.

use std::path::{Path, PathBuf};

use harness::{Params, Target, Uses, Workload};
use rt::fs::{self, File};
use rt::io::{AsyncReadExt, AsyncWriteExt};

fn main() {
    let workload = |name, run: fn(Params) -> f64, sizes: &[usize], unit, target| {
        Workload::new(name, run)
            .sizes(sizes, unit)
            .uses(Uses::BlockingPool)
            .metric("ns/call", &[Target::Tokio(target)])
    };
    harness::main([
        workload("fs/read-small", read, &[1024], "bytes", 2.0),
        workload("fs/read-large", read, &[1 << 20], "bytes", 1.0),
        workload("fs/read-proc", read_proc, &[1], "file", 1.0),
        workload("fs/metadata", metadata, &[1], "bytes", 2.0),
        workload("fs/open-and-stream", stream, &[1 << 16], "bytes", 1.0),
        workload("fs/create-and-write", write, &[16], "writes", 1.0),
        workload("fs/read-dir", list, &[1000], "entries", 1.0),
    ]);
}

/// Times `call`, whose argument is a file of `params.size` bytes, alone in a new directory.
fn time<F>(params: Params, call: impl Fn(PathBuf) -> F + Send + 'static) -> f64
where
    F: Future<Output = std::io::Result<()>> + Send,
{
    const CALLS: usize = 16;
    let dir = std::env::temp_dir().join(format!("unstall-bench-{}", std::process::id()));
    let path = dir.join("file");
    std::fs::create_dir(&dir).unwrap();
    std::fs::write(&path, vec![1; params.size]).unwrap();
    let nanos = rt::run(params, async move {
        call(path.clone()).await.unwrap();
        let mut watch = params.stopwatch();
        while watch.lap() {
            for _ in 0..CALLS {
                call(path.clone()).await.unwrap();
            }
        }
        watch.nanos_per(CALLS)
    });
    std::fs::remove_dir_all(dir).unwrap();
    nanos
}

fn read(params: Params) -> f64 {
    time(params, move |path| async move {
        assert_eq!(fs::read(path).await?.len(), params.size);
        Ok(())
    })
}

/// A filesystem that is never read inside a poll, so this shows the cost of finding that out.
fn read_proc(params: Params) -> f64 {
    time(params, |_| async {
        assert!(!fs::read("/proc/version").await?.is_empty());
        Ok(())
    })
}

fn metadata(params: Params) -> f64 {
    time(params, |path| async {
        assert!(fs::metadata(path).await?.is_file());
        Ok(())
    })
}

/// As a static file server does.
fn stream(params: Params) -> f64 {
    time(params, |path| async {
        let (mut file, mut piece) = (File::open(path).await?, [0; 8192]);
        let mut left = file.metadata().await?.len() as usize;
        while left > 0 {
            left -= file.read(&mut piece).await?;
        }
        Ok(())
    })
}

fn write(params: Params) -> f64 {
    time(params, move |path| async move {
        fs::remove_file(&path).await?;
        let mut file = File::create(path).await?;
        for _ in 0..params.size {
            file.write_all(&[1; 1024]).await?;
        }
        file.flush().await
    })
}

fn list(params: Params) -> f64 {
    let populated = std::sync::Once::new();
    let populate = move |dir: &Path| {
        (1..params.size).for_each(|name| std::fs::write(dir.join(name.to_string()), "").unwrap());
    };
    time(params, move |mut dir| {
        dir.pop();
        populated.call_once(|| populate(&dir));
        async move {
            let (mut listing, mut count) = (fs::read_dir(dir).await?, 0);
            while listing.next_entry().await?.is_some() {
                count += 1;
            }
            assert_eq!(count, params.size);
            Ok(())
        }
    })
}
