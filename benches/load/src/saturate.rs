//! A closed loop: every socket sends again as soon as it is answered.

use crate::sys::Readable;
use crate::{Mark, Outcome, client_threads, connect};
use anyhow::{Result, ensure};
use harness::{MESSAGE_BYTES, metrics};
use socket2::{Domain, Socket, Type};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Echo { bytes: usize },
    Churn,
    Udp,
}

struct Client {
    mode: Mode,
    server: SocketAddr,
    message: Vec<u8>,
    /// Sockets that have had their first answer.
    established: AtomicUsize,
    answers: AtomicUsize,
    stop: AtomicBool,
}

pub(crate) fn run(
    mode: Mode,
    server: SocketAddr,
    sockets: usize,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    let bytes = match mode {
        Mode::Echo { bytes } => bytes,
        Mode::Churn | Mode::Udp => MESSAGE_BYTES,
    };
    let client = &Client {
        mode,
        server,
        message: (0..bytes).map(|index| (index % 251) as u8).collect(),
        established: AtomicUsize::new(0),
        answers: AtomicUsize::new(0),
        stop: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        let count = client_threads(sockets);
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || client.exchange((sockets + index) / count)))
            .collect();
        let failed = || threads.iter().any(|thread| thread.is_finished());
        while client.established.load(Relaxed) < sockets && !failed() {
            thread::sleep(Duration::from_millis(5));
        }
        let outcome = client.measure(duration, mark);
        client.stop.store(true, Relaxed);
        for thread in threads {
            thread.join().expect("a client thread panicked")?;
        }
        outcome
    })
}

impl Client {
    fn measure(&self, duration: Duration, mark: Mark) -> Result<Outcome> {
        thread::sleep(WARM_UP);
        mark()?;
        let (started, before) = (Instant::now(), self.answers.load(Relaxed));
        thread::sleep(duration);
        let requests = (self.answers.load(Relaxed) - before) as f64;
        let rate = requests / started.elapsed().as_secs_f64();
        mark()?;
        let bandwidth = rate * self.message.len() as f64 / 1e6;
        Ok(Outcome {
            requests,
            figures: vec![(metrics::THROUGHPUT, rate), (metrics::BANDWIDTH, bandwidth)],
            ..Outcome::default()
        })
    }

    /// Opens a socket and sends its first message.
    fn open(&self, readable: &Readable, index: usize) -> Result<Socket> {
        let mut socket = if self.mode == Mode::Udp {
            let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
            socket.connect(&self.server.into())?;
            socket
        } else {
            connect(self.server)?.into()
        };
        readable.watch(&socket, index)?;
        socket.write_all(&self.message)?;
        Ok(socket)
    }

    fn exchange(&self, count: usize) -> Result<()> {
        let mut readable = Readable::new()?;
        let sockets = (0..count).map(|index| self.open(&readable, index));
        let mut sockets = sockets.collect::<Result<Vec<_>>>()?;
        let mut received = vec![0; count];
        let mut established = vec![false; count];
        let mut buffer = vec![0; self.message.len()];
        let mut ready = Vec::new();
        while !self.stop.load(Relaxed) {
            readable.wait(&mut ready)?;
            for &index in &ready {
                let expected = &self.message[received[index]..];
                let length = sockets[index].read(&mut buffer)?;
                ensure!(length > 0, "the server closed a connection");
                ensure!(expected.starts_with(&buffer[..length]), "a wrong echo");
                if length < expected.len() {
                    received[index] += length;
                    continue;
                }
                received[index] = 0;
                self.answers.fetch_add(1, Relaxed);
                if !std::mem::replace(&mut established[index], true) {
                    self.established.fetch_add(1, Relaxed);
                }
                match self.mode {
                    Mode::Churn => sockets[index] = self.open(&readable, index)?,
                    _ => sockets[index].write_all(&self.message)?,
                }
            }
        }
        Ok(())
    }
}
