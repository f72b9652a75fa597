//! Accepting connections, for both kinds of listener.

use std::future::poll_fn;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd};
use std::task::{Context, Poll, ready};

use socket2::{SockAddr, Socket};
use unstall_primitives::Mutex;

use super::socket::STREAM;
use super::sys;
use crate::bridge::coop;
use crate::evented::{Direction, Evented, Ready};

type Connection = (Socket, SockAddr);

pub(super) struct Acceptor<L> {
    listener: Evented<L>,
    /// Connections that left the kernel's queue but could not be registered. They go to the next
    /// calls, so a shortage of epoll watches delays clients, as one of descriptors does, and drops
    /// none. Each call takes one before it can add one, so there is at most one for each caller.
    unregistered: Mutex<Vec<Connection>>,
}

impl<L: AsFd> Acceptor<L> {
    pub(super) fn new(listener: Evented<L>) -> Self {
        // Servers often raise their descriptor limit between starting the executor and listening.
        unstall_netpoll::reserve_descriptors();
        Self {
            listener,
            unregistered: Mutex::default(),
        }
    }

    pub(super) fn into_inner(self) -> L {
        self.listener.into_inner()
    }

    pub(super) async fn accept<S>(&self) -> io::Result<(Evented<S>, SockAddr)>
    where
        S: AsRawFd + From<Socket> + Into<Socket>,
    {
        let connection = match poll_fn(|cx| self.poll_unregistered(cx)).await {
            Some(connection) => connection,
            None => self.async_read(sys::accept).await?,
        };
        self.register(connection)
    }

    pub(super) fn poll_accept<S>(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<(Evented<S>, SockAddr)>>
    where
        S: AsRawFd + From<Socket> + Into<Socket>,
    {
        let connection = match ready!(self.poll_unregistered(cx)) {
            Some(connection) => connection,
            None => ready!(self.poll_io(cx, Direction::Read, || sys::accept(self.get_ref())))?,
        };
        Poll::Ready(self.register(connection))
    }

    /// Spends budget, so that a loop that retries a failing registration yields.
    fn poll_unregistered(&self, cx: &mut Context<'_>) -> Poll<Option<Connection>> {
        if self.unregistered.lock().is_empty() {
            return Poll::Ready(None);
        }
        ready!(coop::poll_proceed(cx)).made_progress();
        Poll::Ready(self.unregistered.lock().pop())
    }

    fn register<S>(&self, (socket, addr): Connection) -> io::Result<(Evented<S>, SockAddr)>
    where
        S: AsRawFd + From<Socket> + Into<Socket>,
    {
        // The request has often arrived already, and there is always room for a first write.
        match Evented::assuming(S::from(socket), STREAM, Ready::READABLE | Ready::WRITABLE) {
            Ok(stream) => Ok((stream, addr)),
            Err((stream, error)) => {
                self.unregistered.lock().push((stream.into(), addr));
                Err(error)
            }
        }
    }
}

impl<L> Deref for Acceptor<L> {
    type Target = Evented<L>;

    fn deref(&self) -> &Evented<L> {
        &self.listener
    }
}

/// `accept` and `poll_accept` for a listener whose field `io` is an `Acceptor`.
macro_rules! accept_methods {
    ($stream:ident, $addr:ty, $convert:path) => {
        /// Waits for a connection, and returns it with the peer's address.
        ///
        /// An error is seldom the listener's end. If the process is out of descriptors or epoll
        /// watches, the connection waits for a later call, so pause and try again.
        ///
        /// # Cancel safety
        ///
        /// A cancelled call has taken no connection.
        pub async fn accept(&self) -> std::io::Result<($stream, $addr)> {
            let (io, addr) = self.io.accept().await?;
            Ok(($stream { io }, $convert(&addr)?))
        }

        /// Polls for a connection. Only the latest caller is woken.
        pub fn poll_accept(
            &self,
            cx: &mut std::task::Context<'_>,
        ) -> std::task::Poll<std::io::Result<($stream, $addr)>> {
            let (io, addr) = std::task::ready!(self.io.poll_accept(cx))?;
            std::task::Poll::Ready(Ok(($stream { io }, $convert(&addr)?)))
        }
    };
}

pub(super) use accept_methods;
