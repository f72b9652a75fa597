//! Resolving a name, and trying its addresses in turn.

use std::net::{SocketAddr, ToSocketAddrs as _};
use std::{io, iter, option, vec};

use unstall_executor::spawn_external;

use super::ToSocketAddrs;
use super::addr::sealed::Target;

/// Either one address, which needs no allocation, or a list.
type Addrs = iter::Chain<option::IntoIter<SocketAddr>, vec::IntoIter<SocketAddr>>;

/// Resolves `host` with the system's resolver.
///
/// `host` needs a port, as in `"example.com:443"`. A numeric address is only parsed.
///
/// ```
/// use std::net::Ipv4Addr;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut addresses = unstall::net::lookup_host("127.0.0.1:443").await?;
/// assert_eq!(addresses.next(), Some((Ipv4Addr::LOCALHOST, 443).into()));
/// assert!(unstall::net::lookup_host("127.0.0.1").await.is_err());
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Dropping the future cancels the look-up. One that has reached the resolver runs to its end, but
/// holds up neither the blocking pool nor shutdown.
///
/// # Errors
///
/// If the port is missing or the name does not resolve.
pub async fn lookup_host<T: ToSocketAddrs>(
    host: T,
) -> io::Result<impl Iterator<Item = SocketAddr>> {
    let target = host.lookup_target();
    resolve(target).await
}

pub(super) async fn resolve(target: Target) -> io::Result<Addrs> {
    let (one, many) = match target {
        Target::One(addr) => (Some(addr), Vec::new().into_iter()),
        Target::Many(addrs) => (None, addrs.into_iter()),
        Target::Name(name) => (None, spawn_external(move || name.to_socket_addrs()).await??),
        Target::HostAndPort(host, port) => (
            None,
            spawn_external(move || (host, port).to_socket_addrs()).await??,
        ),
    };
    Ok(one.into_iter().chain(many))
}

/// Returns the first success of `attempt` among the addresses, or else its last error.
pub(super) async fn try_each<T, F: Future<Output = io::Result<T>>>(
    addr: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> F,
) -> io::Result<T> {
    let target = addr.lookup_target();
    let mut failure = None;
    for addr in resolve(target).await? {
        match attempt(addr).await {
            Ok(done) => return Ok(done),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.unwrap_or_else(no_address))
}

pub(super) fn no_address() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidInput,
        "could not resolve to any address",
    )
}
