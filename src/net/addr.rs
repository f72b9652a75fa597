//! The types that can stand for socket addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use sealed::{Sealed, Target};

/// One or more socket addresses, or a name to look up without blocking.
///
/// Strings are `"host:port"`. A numeric host is parsed on the spot, and any other goes to the
/// system's resolver on another thread. The trait is sealed.
///
/// ```
/// use std::net::Ipv4Addr;
/// use unstall::net::{TcpListener, TcpStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
/// let address = listener.local_addr()?;
///
/// let by_pair = TcpStream::connect(("127.0.0.1", address.port())).await?;
/// let by_text = TcpStream::connect(address.to_string()).await?;
/// assert_eq!(by_pair.peer_addr()?, by_text.peer_addr()?);
/// # Ok(()) }
/// ```
pub trait ToSocketAddrs: Sealed {}

pub(super) mod sealed {
    use std::net::SocketAddr;

    #[derive(Debug)]
    pub enum Target {
        One(SocketAddr),
        Many(Vec<SocketAddr>),
        Name(String),
        HostAndPort(String, u16),
    }

    pub trait Sealed {
        #[doc(hidden)]
        fn lookup_target(&self) -> Target;
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {}

impl<T: Sealed + ?Sized> Sealed for &T {
    #[inline]
    fn lookup_target(&self) -> Target {
        T::lookup_target(self)
    }
}

macro_rules! targets {
    ($($type:ty: |$this:pat_param| $target:expr;)*) => {$(
        impl ToSocketAddrs for $type {}

        impl Sealed for $type {
            #[inline]
            fn lookup_target(&self) -> Target {
                let $this = self;
                $target
            }
        }
    )*};
}

targets! {
    SocketAddr: |&addr| Target::One(addr);
    SocketAddrV4: |&addr| Target::One(addr.into());
    SocketAddrV6: |&addr| Target::One(addr.into());
    (IpAddr, u16): |&addr| Target::One(addr.into());
    (Ipv4Addr, u16): |&addr| Target::One(addr.into());
    (Ipv6Addr, u16): |&addr| Target::One(addr.into());
    &[SocketAddr]: |addrs| Target::Many(addrs.to_vec());
}

#[cfg(feature = "net")]
targets! {
    str: |text| text.parse().map_or_else(|_| Target::Name(text.into()), Target::One);
    String: |text| text.as_str().lookup_target();
    (&str, u16): |&(host, port)| match host.parse() {
        Ok(ip) => Target::One(SocketAddr::new(ip, port)),
        Err(_) => Target::HostAndPort(host.into(), port),
    };
    (String, u16): |(host, port)| (host.as_str(), *port).lookup_target();
}
