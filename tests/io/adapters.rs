//! The extension methods and the wrappers, mostly against `std` as a model.

use std::io::{Cursor, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use fastrand::Rng;
use unstall::io::{self, *};

use crate::support::{Moody, poll_once, random_bytes, random_seek, run};

#[test]
fn buf_reader_reads_and_seeks_like_a_cursor() {
    run(async {
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let mut model = Cursor::new(random_bytes(rng, 500));
            let source = Moody(model.clone(), rng.fork());
            let mut reader = BufReader::with_capacity(rng.usize(1..64), source);
            for _ in 0..40 {
                let (mut got, mut expected) = (Vec::new(), Vec::new());
                match rng.u8(..3) {
                    0 => {
                        let limit = rng.u64(..100);
                        (&mut reader)
                            .take(limit)
                            .read_to_end(&mut got)
                            .await
                            .unwrap();
                        std::io::copy(&mut std::io::Read::take(&mut model, limit), &mut expected)
                            .unwrap();
                    }
                    1 => {
                        let byte = rng.u8(..);
                        let count = reader.read_until(byte, &mut got).await.unwrap();
                        std::io::BufRead::read_until(&mut model, byte, &mut expected).unwrap();
                        assert_eq!(count, expected.len());
                    }
                    _ => {
                        let to = random_seek(rng);
                        let expected = std::io::Seek::seek(&mut model, to).ok();
                        assert_eq!(reader.seek(to).await.ok(), expected, "seed {seed}");
                    }
                }
                assert_eq!(got, expected, "seed {seed}");
            }
        }
    });
}

#[test]
fn buf_writer_writes_and_seeks_like_a_cursor() {
    run(async {
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let mut model = Cursor::new(Vec::new());
            let target = Moody(model.clone(), rng.fork());
            let mut writer = BufWriter::with_capacity(rng.usize(..64), target);
            for _ in 0..40 {
                let len = rng.usize(1..100);
                let bytes = random_bytes(rng, len);
                let (head, tail) = bytes.split_at(rng.usize(..len));
                let slices = [head, tail].map(IoSlice::new);
                let count = match rng.bool() {
                    true => writer.write_all(&bytes).await.map(|()| len),
                    false => writer.write_vectored(&slices).await,
                };
                let written = &bytes[..count.unwrap()];
                assert!(!written.is_empty());
                std::io::Write::write_all(&mut model, written).unwrap();
                if rng.u8(..4) == 0 {
                    let to = random_seek(rng);
                    let expected = std::io::Seek::seek(&mut model, to).ok();
                    assert_eq!(writer.seek(to).await.ok(), expected, "seed {seed}");
                }
            }
            writer.shutdown().await.unwrap();
            assert_eq!(writer.into_inner().0, model, "seed {seed}");
        }
    });
}

#[test]
fn buf_stream_keeps_both_buffers_when_turned_inside_out() {
    run(async {
        let mut stream = BufWriter::new(BufReader::new(io::join(&b"abc"[..], Vec::new())));
        assert_eq!(stream.read_u8().await.unwrap(), b'a');
        stream.write_all(b"xyz").await.unwrap();
        let mut stream = BufStream::from(stream);
        assert_eq!(stream.fill_buf().await.unwrap(), b"bc");
        stream.flush().await.unwrap();
        assert_eq!(stream.get_ref().writer(), b"xyz");
    });
}

#[test]
fn numbers_survive_being_cut_into_pieces() {
    run(async {
        let mut writer = Moody(Vec::new(), Rng::with_seed(1));
        writer.write_u16(0x0102).await.unwrap();
        writer.write_u32_le(0x0605_0403).await.unwrap();
        writer.write_i128(-7).await.unwrap();
        writer.write_f64_le(1.5).await.unwrap();
        assert_eq!(writer.0[..6], [1, 2, 3, 4, 5, 6]);

        let (head, tail) = writer.0.split_at(11);
        let mut reader = Moody(head.chain(tail), Rng::with_seed(2));
        assert_eq!(reader.read_u16().await.unwrap(), 0x0102);
        assert_eq!(reader.read_u32_le().await.unwrap(), 0x0605_0403);
        assert_eq!(reader.read_i128().await.unwrap(), -7);
        assert_eq!(reader.read_f64_le().await.unwrap(), 1.5);
        assert_eq!(
            reader.read_u8().await.unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );
    });
}

#[test]
fn lines_lose_nothing_when_cancelled_at_every_wait() {
    let text = "première\r\n\nthird\rline\nlast";
    for seed in 0..50 {
        let source = Moody(text.as_bytes(), Rng::with_seed(seed));
        let mut lines = BufReader::with_capacity(3, source).lines();
        let mut got = Vec::new();
        loop {
            match poll_once(lines.next_line()).map(Result::unwrap) {
                Poll::Ready(Some(line)) => got.push(line),
                Poll::Ready(None) => break,
                Poll::Pending => {}
            }
        }
        assert_eq!(got, text.lines().collect::<Vec<_>>());
    }
}

#[test]
fn bad_utf8_leaves_the_string_as_it_was() {
    run(async {
        for capacity in [1, 100] {
            let mut reader = BufReader::with_capacity(capacity, &b"\xff\nok\n\xc3"[..]);
            let mut text = String::from("é");
            let error = reader.read_line(&mut text).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData);
            assert_eq!(reader.read_line(&mut text).await.unwrap(), 3);
            assert!(reader.read_to_string(&mut text).await.is_err());
            assert_eq!(text, "éok\n");
        }
    });
}

#[test]
#[should_panic = "the reader replaced its ReadBuf"]
fn a_reader_cannot_pass_off_raw_memory_as_filled() {
    struct Swapper(Option<&'static mut [u8]>);

    impl AsyncRead for Swapper {
        fn poll_read(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<Result<()>> {
            *buf = ReadBuf::new(self.0.take().unwrap());
            Poll::Ready(Ok(()))
        }
    }

    let _ = poll_once(Swapper(Some(&mut [])).read_to_end(&mut Vec::with_capacity(64)));
}
