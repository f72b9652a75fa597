//! The methods that the bounded and the unbounded handles have alike.

/// Implements them for a sender, its weak form and its receiver, which wrap `Tx`, `WeakTx` and `Rx`.
macro_rules! common_methods {
    ($sender:ident, $weak:ident, $receiver:ident) => {
        impl<T> $sender<T> {
            /// Whether the receiver is closed or dropped.
            #[inline]
            pub fn is_closed(&self) -> bool {
                self.0.is_closed()
            }

            /// Waits until the receiver is closed or dropped.
            ///
            /// # Cancel safety
            ///
            /// Cancel safe: waiting uses nothing up.
            pub async fn closed(&self) {
                self.0.closed().await;
            }

            /// Whether both send to one channel.
            pub fn same_channel(&self, other: &Self) -> bool {
                unstall_primitives::Arc::ptr_eq(&self.0, &other.0)
            }

            /// Makes a handle that does not keep the channel open.
            #[must_use = "this makes a new handle and leaves the sender as it is"]
            pub fn downgrade(&self) -> $weak<T> {
                $weak(self.0.downgrade())
            }
        }

        impl<T> $weak<T> {
            /// Makes a sender, unless the last one has been dropped.
            pub fn upgrade(&self) -> Option<$sender<T>> {
                self.0.upgrade().map($sender)
            }
        }

        impl<T> $receiver<T> {
            /// Waits for the next value.
            ///
            /// `None` means that the channel is closed and empty, and no permit is left to send with.
            ///
            /// # Cancel safety
            ///
            /// Cancel safe: a cancelled call has taken no value.
            pub async fn recv(&mut self) -> Option<T> {
                crate::sync::raw::poll_fn(|cx| self.0.poll_recv(cx)).await
            }

            /// Waits for a value, appends it and any behind it to `buffer`, at most `limit` in all,
            /// and returns how many.
            ///
            /// Zero means that `limit` is zero, or that [`Self::recv`] would return `None`.
            ///
            /// # Cancel safety
            ///
            /// Cancel safe: a cancelled call has taken no value.
            pub async fn recv_many(&mut self, buffer: &mut Vec<T>, limit: usize) -> usize {
                crate::sync::raw::poll_fn(|cx| self.0.poll_recv_many(cx, buffer, limit)).await
            }

            /// Takes the next value if one has been sent.
            #[inline]
            pub fn try_recv(&mut self) -> Result<T, super::error::TryRecvError> {
                self.0.try_recv()
            }

            /// The polling form of [`Self::recv`]. Only the latest poll's waker is woken.
            #[inline]
            pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
                self.0.poll_recv(cx)
            }

            /// The polling form of [`Self::recv_many`]. Only the latest poll's waker is woken.
            pub fn poll_recv_many(
                &mut self,
                cx: &mut Context<'_>,
                buffer: &mut Vec<T>,
                limit: usize,
            ) -> Poll<usize> {
                self.0.poll_recv_many(cx, buffer, limit)
            }

            /// [`Self::recv`] for synchronous code.
            ///
            /// # Panics
            ///
            /// On a thread that is driving a current-thread executor or a `LocalSet`.
            #[track_caller]
            pub fn blocking_recv(&mut self) -> Option<T> {
                crate::bridge::wait(self.recv())
            }

            /// [`Self::recv_many`] for synchronous code.
            ///
            /// # Panics
            ///
            /// On a thread that is driving a current-thread executor or a `LocalSet`.
            #[track_caller]
            pub fn blocking_recv_many(&mut self, buffer: &mut Vec<T>, limit: usize) -> usize {
                crate::bridge::wait(self.recv_many(buffer, limit))
            }

            /// Makes sending fail from now on, except with a permit that is already held. The values
            /// in the channel can still be received.
            pub fn close(&mut self) {
                self.0.close();
            }

            /// Whether [`Self::close`] was called or every sender is gone. There may still be values.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed() || self.sender_strong_count() == 0
            }

            /// How many values are in the channel.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether the channel has no value.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        common_methods!(counts $sender, strong_count, weak_count);
        common_methods!(counts $weak, strong_count, weak_count);
        common_methods!(counts $receiver, sender_strong_count, sender_weak_count);
        common_methods!(clone $sender);
        common_methods!(clone $weak);
    };
    (counts $handle:ident, $strong:ident, $weak:ident) => {
        impl<T> $handle<T> {
            /// How many senders keep the channel open.
            pub fn $strong(&self) -> usize {
                self.0.senders.strong()
            }

            /// How many weak senders there are.
            pub fn $weak(&self) -> usize {
                self.0.senders.weak()
            }
        }

        impl<T> std::fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut handle = f.debug_struct(stringify!($handle));
                handle.field("chan", &**self.0).finish()
            }
        }
    };
    (clone $handle:ident) => {
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }
    };
}
