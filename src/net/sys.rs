//! Socket calls in the forms that only Linux has.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

use nix::fcntl::OFlag;
use nix::libc;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

pub(super) use nix::libc::{EINPROGRESS, MSG_NOSIGNAL, MSG_PEEK};

/// A non-blocking socket. socket2 adds close-on-exec.
pub(super) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    Socket::new(domain, kind.nonblocking(), None)
}

pub(super) fn socket_pair(kind: Type) -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, kind.nonblocking(), None)
}

pub(super) fn accept(listener: &impl AsFd) -> io::Result<(Socket, SockAddr)> {
    SockRef::from(listener).accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

/// The pid, uid and gid of the peer.
pub(super) fn peer_credentials(socket: &impl AsFd) -> io::Result<(i32, u32, u32)> {
    // nix has this call, but its socket module is slow to build.
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let (fd, mut size) = (
        socket.as_fd().as_raw_fd(),
        size_of_val(&peer) as libc::socklen_t,
    );
    // SAFETY: the kernel writes at most `size` bytes of plain integers to `peer`.
    nix::errno::Errno::result(unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    })?;
    Ok((peer.pid, peer.uid, peer.gid))
}

/// Sets the mode that `bind` will give the socket's file, less the umask.
pub(super) fn set_socket_mode(socket: &impl AsFd, mode: libc::mode_t) -> io::Result<()> {
    Ok(nix::sys::stat::fchmod(
        socket,
        nix::sys::stat::Mode::from_bits_retain(mode),
    )?)
}

pub(super) fn abstract_addr(name: &[u8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(name)
}

pub(super) fn abstract_name(addr: &SocketAddr) -> Option<&[u8]> {
    addr.as_abstract_name()
}

/// The reading and the writing end of a non-blocking pipe.
pub(super) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(nix::unistd::pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?)
}
