//! The floor for the servers: a thread per P, each with its own edge-triggered epoll loop.
//!
//! It has no tasks and parses no HTTP, so its user time is the least that any server needs.

use harness::{Load, Params, Workload};
use mio::net::{TcpListener, TcpStream, UdpSocket};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind::WouldBlock, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::thread;

const LISTENER: Token = Token(usize::MAX);
const HTTP_RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\
    date: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\nHello, world!";

/// Maps what was read to what to write.
type Answer = fn(&[u8]) -> &[u8];

fn main() {
    // Loads and metrics come from the workloads of the same name, so these are placeholders.
    let server = |name, answer: Answer| {
        Workload::server(name, Load::Churn, move |params| {
            start_tcp(params, answer).unwrap()
        })
    };
    let echoes = [
        "net/echo",
        "net/churn",
        "net/bulk",
        "net/paced",
        "scale/connections",
        "tail/nothing",
    ];
    // wrk sends one short request at a time, so each read is one request.
    let http = ["hyper/healthy", "axum/healthy"];
    let echoes = echoes.map(|name| server(name, |request| request));
    let http = http.map(|name| server(name, |_| HTTP_RESPONSE));
    let udp = Workload::server("net/udp", Load::Udp, |_| start_udp().unwrap());
    harness::main(echoes.into_iter().chain(http).chain([udp]));
}

/// Gives each thread a listener on one port, among which the kernel shares the connections.
fn start_tcp(params: Params, answer: Answer) -> io::Result<u16> {
    let mut address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    for _ in 0..params.procs {
        let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_port(true)?;
        socket.bind(&address.into())?;
        socket.listen(4096)?;
        let listener = TcpListener::from_std(socket.into());
        address = listener.local_addr()?;
        thread::spawn(move || serve_tcp(listener, answer).unwrap());
    }
    Ok(address.port())
}

fn serve_tcp(mut listener: TcpListener, answer: Answer) -> io::Result<()> {
    let mut poll = Poll::new()?;
    poll.registry()
        .register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut connections = Slab::new();
    let mut events = Events::with_capacity(1024);
    let mut buffer = vec![0; 64 << 10];
    loop {
        wait(&mut poll, &mut events)?;
        for event in &events {
            if event.token() == LISTENER {
                while let Some((mut stream, _)) = unless_blocked(listener.accept())? {
                    stream.set_nodelay(true)?;
                    let token = Token(connections.vacant_key());
                    poll.registry().register(
                        &mut stream,
                        token,
                        Interest::READABLE | Interest::WRITABLE,
                    )?;
                    connections.insert(Connection {
                        stream,
                        unsent: Vec::new(),
                    });
                }
            } else {
                let Token(key) = event.token();
                if event.is_read_closed() || connections[key].advance(&mut buffer, answer).is_err()
                {
                    connections.remove(key);
                }
            }
        }
    }
}

struct Connection {
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Connection {
    /// Reads and answers until the socket is drained or full.
    fn advance(&mut self, buffer: &mut [u8], answer: Answer) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let unsent = std::mem::take(&mut self.unsent);
            self.send(&unsent)?;
        }
        while self.unsent.is_empty() {
            let Some(length @ 1..) = unless_blocked(self.stream.read(buffer))? else {
                break;
            };
            self.send(answer(&buffer[..length]))?;
            if length < buffer.len() {
                break;
            }
        }
        Ok(())
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sent = unless_blocked(self.stream.write(bytes))?.unwrap_or(0);
        self.unsent.extend_from_slice(&bytes[sent..]);
        Ok(())
    }
}

fn start_udp() -> io::Result<u16> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let port = socket.local_addr()?.port();
    thread::spawn(move || serve_udp(socket).unwrap());
    Ok(port)
}

fn serve_udp(mut socket: UdpSocket) -> io::Result<()> {
    let mut poll = Poll::new()?;
    poll.registry()
        .register(&mut socket, Token(0), Interest::READABLE)?;
    let (mut events, mut buffer) = (Events::with_capacity(1), [0; 1024]);
    loop {
        wait(&mut poll, &mut events)?;
        while let Some((length, peer)) = unless_blocked(socket.recv_from(&mut buffer))? {
            socket.send_to(&buffer[..length], peer)?;
        }
    }
}

fn wait(poll: &mut Poll, events: &mut Events) -> io::Result<()> {
    match poll.poll(events, None) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        result => result,
    }
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
