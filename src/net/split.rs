//! The reading and writing halves of a stream socket.

/// What every half has.
macro_rules! either_half {
    ($half:ty, $name:ident, $addr:ty, $field:tt) => {
        impl $half {
            /// The address that the stream is bound to.
            pub fn local_addr(&self) -> std::io::Result<$addr> {
                self.$field.local_addr()
            }

            /// The address that the stream is connected to.
            pub fn peer_addr(&self) -> std::io::Result<$addr> {
                self.$field.peer_addr()
            }
        }

        impl AsRef<$name> for $half {
            fn as_ref(&self) -> &$name {
                &self.$field
            }
        }
    };
}

/// A borrowed or an owned pair of halves, which keep the stream in `$field`.
macro_rules! pair_of_halves {
    ($read:ty, $write:ty, $name:ident, $addr:ty, $field:tt, |$this:ident| $shutdown:expr) => {
        impl $read {
            $crate::net::socket::wait_methods!(|this| this.$field.io, readable: READABLE);
            $crate::net::stream::try_read_methods!(|this| this.$field.io);
        }

        impl $write {
            $crate::net::socket::wait_methods!(|this| this.$field.io, writable: WRITABLE);
            $crate::net::stream::try_write_methods!(|this| this.$field.io);
        }

        $crate::net::split::either_half!($read, $name, $addr, $field);
        $crate::net::split::either_half!($write, $name, $addr, $field);
        $crate::io::traits::forward!(AsyncRead, [] $read, |this| this.$field.io);
        $crate::evented::async_write!($write, |$this| $this.$field.io, $shutdown);
    };
}

/// Defines the four halves of `$name`, its methods that make them, and `ReuniteError`.
macro_rules! halves {
    ($name:ident, $addr:ty) => {
        #[doc = concat!("The reading half from [`", stringify!($name), "::split`].")]
        #[derive(Debug)]
        pub struct ReadHalf<'a>(&'a $name);

        #[doc = concat!("The writing half from [`", stringify!($name), "::split`].")]
        #[derive(Debug)]
        pub struct WriteHalf<'a>(&'a $name);

        #[doc = concat!("The reading half from [`", stringify!($name), "::into_split`].")]
        #[derive(Debug)]
        pub struct OwnedReadHalf {
            inner: std::sync::Arc<$name>,
        }

        #[doc = concat!("The writing half from [`", stringify!($name), "::into_split`].")]
        ///
        /// Dropping it sends the end of the stream.
        #[derive(Debug)]
        pub struct OwnedWriteHalf {
            inner: std::sync::Arc<$name>,
            shutdown_on_drop: bool,
        }

        /// The halves given to `reunite` are from different streams. This gives them back.
        #[derive(Debug)]
        pub struct ReuniteError(pub OwnedReadHalf, pub OwnedWriteHalf);

        impl $name {
            /// Borrows the stream as two halves that can be used at once, without allocating.
            pub fn split(&mut self) -> (ReadHalf<'_>, WriteHalf<'_>) {
                (ReadHalf(self), WriteHalf(self))
            }

            /// Turns the stream into two halves that can go to different tasks, at the cost of one
            /// allocation. Dropping the writing half sends the end of the stream.
            pub fn into_split(self) -> (OwnedReadHalf, OwnedWriteHalf) {
                let inner = std::sync::Arc::new(self);
                let reader = OwnedReadHalf {
                    inner: inner.clone(),
                };
                (
                    reader,
                    OwnedWriteHalf {
                        inner,
                        shutdown_on_drop: true,
                    },
                )
            }
        }

        impl OwnedReadHalf {
            /// Puts the stream together again, if `other` is its other half.
            pub fn reunite(self, other: OwnedWriteHalf) -> Result<$name, ReuniteError> {
                if !std::sync::Arc::ptr_eq(&self.inner, &other.inner) {
                    return Err(ReuniteError(self, other));
                }
                other.forget();
                Ok(std::sync::Arc::into_inner(self.inner).expect("a stream has only two halves"))
            }
        }

        impl OwnedWriteHalf {
            /// Puts the stream together again, if `other` is its other half.
            pub fn reunite(self, other: OwnedReadHalf) -> Result<$name, ReuniteError> {
                other.reunite(self)
            }

            /// Drops this half without sending the end of the stream, which then comes when the
            /// reading half is dropped.
            pub fn forget(mut self) {
                self.shutdown_on_drop = false;
            }

            fn close(&mut self) -> std::io::Result<()> {
                $crate::net::stream::close_write(&self.inner)?;
                self.shutdown_on_drop = false;
                Ok(())
            }
        }

        impl Drop for OwnedWriteHalf {
            fn drop(&mut self) {
                if self.shutdown_on_drop {
                    let _ = self.close();
                }
            }
        }

        impl std::fmt::Display for ReuniteError {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("tried to reunite halves that are not from the same socket")
            }
        }

        impl std::error::Error for ReuniteError {}

        $crate::net::split::pair_of_halves!(ReadHalf<'_>, WriteHalf<'_>, $name, $addr, 0, |this| {
            $crate::net::stream::close_write(this.0)
        });
        $crate::net::split::pair_of_halves!(
            OwnedReadHalf,
            OwnedWriteHalf,
            $name,
            $addr,
            inner,
            |this| this.close()
        );
    };
}

pub(super) use {either_half, halves, pair_of_halves};
