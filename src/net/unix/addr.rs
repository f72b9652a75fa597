//! The address of a Unix socket, and its conversions.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net;
use std::path::Path;
use std::{fmt, io};

use socket2::SockAddr;

use crate::net::sys;

/// The address of a Unix socket: a path, an abstract name, or nothing.
///
/// An abstract name, which only Linux has, makes no file and is freed with its socket.
///
/// ```
/// use unstall::net::UnixListener;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("api.sock");
/// let address = UnixListener::bind(&path)?.local_addr()?;
/// assert_eq!(address.as_pathname(), Some(path.as_path()));
/// assert_eq!(address.as_abstract_name(), None);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SocketAddr(net::SocketAddr);

impl SocketAddr {
    /// Whether the socket has no address, as when it was never bound.
    pub fn is_unnamed(&self) -> bool {
        self.0.is_unnamed()
    }

    /// The path, if the address is one.
    pub fn as_pathname(&self) -> Option<&Path> {
        self.0.as_pathname()
    }

    /// The abstract name without its leading zero byte, if the address is one.
    pub fn as_abstract_name(&self) -> Option<&[u8]> {
        sys::abstract_name(&self.0)
    }

    /// A leading zero byte makes the rest an abstract name.
    pub(super) fn parse(path: &Path) -> io::Result<Self> {
        match path.as_os_str().as_bytes() {
            [0, name @ ..] => sys::abstract_addr(name).map(Self),
            _ => net::SocketAddr::from_pathname(path).map(Self),
        }
    }

    pub(super) fn from_kernel(addr: &SockAddr) -> io::Result<Self> {
        if let Some(name) = addr.as_abstract_namespace() {
            return sys::abstract_addr(name).map(Self);
        }
        // std cannot build a path that fills all of `sun_path`. Such a peer is called unnamed,
        // since an error would cost the caller its connection or datagram.
        addr.as_unix()
            .map_or_else(|| net::SocketAddr::from_pathname(""), Ok)
            .map(Self)
    }

    pub(super) fn to_kernel(&self) -> io::Result<SockAddr> {
        match self.as_abstract_name() {
            Some(name) => SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat())),
            None => SockAddr::unix(self.as_pathname().unwrap_or(Path::new(""))),
        }
    }
}

impl From<net::SocketAddr> for SocketAddr {
    fn from(addr: net::SocketAddr) -> Self {
        Self(addr)
    }
}

impl From<SocketAddr> for net::SocketAddr {
    fn from(addr: SocketAddr) -> Self {
        addr.0
    }
}

impl fmt::Debug for SocketAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
