//! Socket options, most of which several socket types offer.

/// Defines the getter and setter of each named option.
macro_rules! options {
    ($($option:ident),*) => {
        $($crate::net::options::options!(@$option);)*
    };
    (@ttl) => {
        $crate::net::options::option! {
            "the time to live of outgoing IPv4 packets (`IP_TTL`)",
            u32: ttl = ttl_v4, set_ttl(ttl) = set_ttl_v4
        }
    };
    (@nodelay) => {
        $crate::net::options::option! {
            "whether small writes go out at once, not held back to be merged (`TCP_NODELAY`)",
            bool: nodelay = tcp_nodelay, set_nodelay(nodelay) = set_tcp_nodelay
        }
    };
    (@linger) => {
        /// How long closing waits for unsent data (`SO_LINGER`).
        pub fn linger(&self) -> std::io::Result<Option<std::time::Duration>> {
            socket2::SockRef::from(self).linger()
        }

        /// Sets how long closing waits for unsent data (`SO_LINGER`). The thread that drops the
        /// socket does that waiting, even though the socket is non-blocking.
        #[deprecated = "with `SO_LINGER`, dropping the socket blocks the thread"]
        pub fn set_linger(&self, dur: Option<std::time::Duration>) -> std::io::Result<()> {
            socket2::SockRef::from(self).set_linger(dur)
        }

        /// Makes closing discard unsent data and reset the connection. That never blocks.
        pub fn set_zero_linger(&self) -> std::io::Result<()> {
            socket2::SockRef::from(self).set_linger(Some(std::time::Duration::ZERO))
        }
    };
    (@traffic_class) => {
        $crate::net::options::option! {
            "the traffic class of outgoing IPv6 packets (`IPV6_TCLASS`)",
            u32: tclass_v6 = tclass_v6, set_tclass_v6(tclass) = set_tclass_v6
        }
        $crate::net::options::option! {
            "the type of service of outgoing IPv4 packets (`IP_TOS`)",
            u32: tos_v4 = tos_v4, set_tos_v4(tos) = set_tos_v4
        }

        #[doc(hidden)]
        #[deprecated = "renamed to `tos_v4`"]
        pub fn tos(&self) -> std::io::Result<u32> {
            self.tos_v4()
        }

        #[doc(hidden)]
        #[deprecated = "renamed to `set_tos_v4`"]
        pub fn set_tos(&self, tos: u32) -> std::io::Result<()> {
            self.set_tos_v4(tos)
        }
    };
    (@device) => {
        /// The name of the interface that the socket is tied to, if any (`SO_BINDTODEVICE`).
        pub fn device(&self) -> std::io::Result<Option<Vec<u8>>> {
            socket2::SockRef::from(self).device()
        }

        /// Ties the socket to the named interface. `None` or an empty name unties it.
        pub fn bind_device(&self, interface: Option<&[u8]>) -> std::io::Result<()> {
            socket2::SockRef::from(self).bind_device(interface)
        }
    };
}

/// One option, as `our name = socket2's name` for the getter and then the setter.
macro_rules! option {
    ($what:literal, $type:ty: $get:ident = $raw_get:ident, $set:ident($value:ident) = $raw_set:ident) => {
        #[doc = concat!("Returns ", $what, ".")]
        pub fn $get(&self) -> std::io::Result<$type> {
            socket2::SockRef::from(self).$raw_get()
        }

        #[doc = concat!("Sets ", $what, ".")]
        pub fn $set(&self, $value: $type) -> std::io::Result<()> {
            socket2::SockRef::from(self).$raw_set($value)
        }
    };
}

pub(super) use {option, options};
