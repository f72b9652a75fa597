//! The Linux syscalls behind each kind of [`Stream`].
//!
//! tokio's streams call neither `recvmsg` nor `sendmsg`, so under a seccomp filter ours do not.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use unstall_os::sandbox;

use super::stream::{Received, Stream};
use crate::io::ReadBuf;

/// Up to this many bytes, copying slices together costs less than the kernel's reading of a list.
const GATHER_BYTES: usize = 2048;

/// Sets or clears `O_NONBLOCK`, which all duplicates of `fd` share.
pub(crate) fn set_nonblocking(fd: impl AsFd, nonblocking: bool) -> io::Result<()> {
    let mut flags = OFlag::from_bits_retain(fcntl(&fd, FcntlArg::F_GETFL)?);
    flags.set(OFlag::O_NONBLOCK, nonblocking);
    fcntl(&fd, FcntlArg::F_SETFL(flags))?;
    Ok(())
}

#[inline]
fn count(returned: isize) -> io::Result<usize> {
    usize::try_from(returned).map_err(|_| io::Error::last_os_error())
}

#[inline]
fn message(iov: *mut libc::iovec, len: usize) -> libc::msghdr {
    // SAFETY: all zeroes is a message with no address, data or control buffer.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_iov = iov;
    message.msg_iovlen = len.min(libc::UIO_MAXIOV as usize) as _;
    message
}

#[inline]
fn recv(socket: &impl AsRawFd, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received> {
    // SAFETY: the kernel writes no more than `buf`.
    let len =
        count(unsafe { libc::recv(socket.as_raw_fd(), buf.as_mut_ptr().cast(), buf.len(), 0) })?;
    Ok(Received {
        len,
        stopped_early: false,
    })
}

/// A stream socket. The two kinds differ only in how they receive.
///
/// # Safety
///
/// As for [`Stream`], of `receive`.
pub(crate) unsafe trait StreamSocket: AsRawFd {
    fn receive(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received>;
}

// SAFETY: `recv` writes as many bytes as it returns.
unsafe impl StreamSocket for TcpStream {
    #[inline]
    fn receive(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received> {
        recv(self, buf)
    }
}

// SAFETY: `recv` and `recvmsg` write as many bytes as they return.
unsafe impl StreamSocket for UnixStream {
    /// Ancillary data is a barrier that a read stops at (unix(7)). With no buffer to take it, the
    /// kernel drops it and says so with `MSG_CTRUNC`.
    #[inline]
    fn receive(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received> {
        if !sandbox::is_harmless() {
            return recv(self, buf);
        }
        let mut iov = libc::iovec {
            iov_base: buf.as_mut_ptr().cast(),
            iov_len: buf.len(),
        };
        let mut message = message(&mut iov, 1);
        // SAFETY: the kernel writes no more than `message` and `buf`.
        let len = count(unsafe { libc::recvmsg(self.as_raw_fd(), &mut message, 0) })?;
        Ok(Received {
            len,
            stopped_early: message.msg_flags & libc::MSG_CTRUNC != 0,
        })
    }
}

/// `MSG_NOSIGNAL` keeps a closed peer from killing a process that has not ignored `SIGPIPE`.
// SAFETY: `StreamSocket` makes the same promise.
unsafe impl<S: StreamSocket> Stream for S {
    #[inline]
    fn read(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received> {
        self.receive(buf)
    }

    fn read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let slices = bufs.len().min(libc::UIO_MAXIOV as usize) as libc::c_int;
        // SAFETY: an `IoSliceMut` is an `iovec`, and the kernel writes only where they point.
        count(unsafe { libc::readv(self.as_raw_fd(), bufs.as_mut_ptr().cast(), slices) })
    }

    #[inline]
    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        // SAFETY: the kernel reads no more than `buf`.
        count(unsafe {
            libc::send(
                self.as_raw_fd(),
                buf.as_ptr().cast(),
                buf.len(),
                libc::MSG_NOSIGNAL,
            )
        })
    }

    /// Unlike `writev`, `sendmsg` takes flags and skips the file layer's checks.
    #[inline]
    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let room_after = |left: usize, buf: &IoSlice<'_>| left.checked_sub(buf.len());
        if bufs.len() <= libc::UIO_MAXIOV as usize
            && bufs.iter().try_fold(GATHER_BYTES, room_after).is_some()
        {
            let mut room = [MaybeUninit::uninit(); GATHER_BYTES];
            let mut gathered = ReadBuf::uninit(&mut room);
            bufs.iter().for_each(|buf| gathered.put_slice(buf));
            return self.write(gathered.filled());
        }
        let message = message(bufs.as_ptr().cast_mut().cast(), bufs.len());
        // SAFETY: an `IoSlice` is an `iovec`, and the kernel only reads them and what they point to.
        count(unsafe {
            if sandbox::is_harmless() {
                libc::sendmsg(self.as_raw_fd(), &message, libc::MSG_NOSIGNAL)
            } else {
                libc::writev(self.as_raw_fd(), message.msg_iov, message.msg_iovlen as _)
            }
        })
    }
}

/// An end of a pipe.
// SAFETY: `read` writes as many bytes as it returns.
unsafe impl Stream for File {
    /// A pipe in packet mode gives one packet to each read (pipe(2)), and that is the writer's
    /// choice. So a short read proves nothing.
    #[inline]
    fn read(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received> {
        // SAFETY: the kernel writes no more than `buf`.
        let len =
            count(unsafe { libc::read(self.as_raw_fd(), buf.as_mut_ptr().cast(), buf.len()) })?;
        Ok(Received {
            len,
            stopped_early: true,
        })
    }

    fn read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        Read::read_vectored(&mut &*self, bufs)
    }

    #[inline]
    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        Write::write(&mut &*self, buf)
    }

    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        Write::write_vectored(&mut &*self, bufs)
    }
}
