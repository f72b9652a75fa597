//! The I/O utilities, mostly on streams in memory.

#[path = "shared/laps.rs"]
mod laps;

use std::hint::black_box;

use harness::{Params, Target, Uses, Workload};
use laps::time_laps;
use rt::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};

fn main() {
    let workload = |name, run: fn(Params) -> f64, size, what: &str| {
        Workload::new(name, run)
            .sizes(&[size], &format!("{what}s"))
            .metric(&format!("ns/{what}"), &[Target::Tokio(1.0)])
    };
    harness::main([
        workload("io/read-line", read_line, 10_000, "line"),
        workload("io/lines", lines, 10_000, "line"),
        workload("io/read-u32", read_numbers, 10_000, "number"),
        workload("io/write-u32", write_numbers, 10_000, "number"),
        workload("io/read-to-end", read_to_end, 1_000, "stream"),
        workload("io/copy", copy, 1_000, "page"),
        workload("io/copy-socket", copy_socket, 1_000, "page").uses(Uses::Io),
        workload("io/duplex-ping-pong", ping_pong, 1_000, "round trip"),
    ]);
}

const LINE: &str = "2001-02-03T04:05:06Z INFO request served in 12 ms, 3456 bytes\n";

fn read_line(params: Params) -> f64 {
    let (text, mut line) = (LINE.repeat(params.size), String::new());
    time_laps!(params, {
        let mut reader = BufReader::new(text.as_bytes());
        while reader.read_line(&mut line).await.unwrap() > 0 {
            black_box(&mut line).clear();
        }
    })
}

fn lines(params: Params) -> f64 {
    let text = LINE.repeat(params.size);
    time_laps!(params, {
        let mut lines = BufReader::new(text.as_bytes()).lines();
        while black_box(lines.next_line().await.unwrap()).is_some() {}
    })
}

fn read_numbers(params: Params) -> f64 {
    time_laps!(params, {
        let mut reader = BufReader::new(io::repeat(1));
        for _ in 0..params.size {
            black_box(reader.read_u32().await.unwrap());
        }
    })
}

fn write_numbers(params: Params) -> f64 {
    time_laps!(params, {
        let mut writer = BufWriter::new(io::sink());
        for number in 0..params.size as u32 {
            black_box(&mut writer).write_u32(number).await.unwrap();
        }
    })
}

fn read_to_end(params: Params) -> f64 {
    time_laps!(params, {
        for _ in 0..params.size {
            let (mut body, mut vec) = (black_box(&[1; 4000][..]), Vec::new());
            body.read_to_end(black_box(&mut vec)).await.unwrap();
        }
    })
}

fn copy(params: Params) -> f64 {
    let (data, mut copied) = (vec![1; params.size * 4096], Vec::new());
    time_laps!(params, {
        black_box(&mut copied).clear();
        io::copy(&mut &data[..], &mut copied).await.unwrap();
    })
}

fn copy_socket(params: Params) -> f64 {
    time_laps!(params, {
        let (mut near, mut far) = rt::net::UnixStream::pair().unwrap();
        let len = params.size as u64 * 4096;
        rt::spawn(async move { io::copy(&mut io::repeat(1).take(len), &mut far).await });
        assert_eq!(io::copy(&mut near, &mut io::sink()).await.unwrap(), len);
    })
}

fn ping_pong(params: Params) -> f64 {
    time_laps!(params, {
        let (mut near, mut far) = io::duplex(1024);
        let mut message = [0; 64];
        rt::spawn(async move {
            while far.read_exact(&mut message).await.is_ok() {
                far.write_all(&message).await.unwrap();
            }
        });
        for _ in 0..params.size {
            near.write_all(&message).await.unwrap();
            near.read_exact(&mut message).await.unwrap();
        }
    })
}
