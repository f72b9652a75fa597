//! Room in a bounded channel that is kept for later.

use std::iter::FusedIterator;
use std::{fmt, mem};

use super::Sender;
use super::chan::Chan;
use crate::sync::raw::PermitSource;

/// Room for one value. Dropping it frees the room.
///
/// Get it from [`Sender::reserve`] before you make or take the value, so that a cancelled wait
/// loses nothing.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::channel(1);
/// let mut backlog = vec!["job"];
///
/// let permit = sender.reserve().await?;
/// permit.send(backlog.pop().unwrap());
/// assert_eq!(receiver.recv().await, Some("job"));
/// # Ok(()) }
/// ```
pub struct Permit<'a, T> {
    chan: &'a Chan<T, true>,
}

/// Room for several values, given out as [`Permit`]s. Dropping it frees what is left.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, receiver) = mpsc::channel(4);
/// // Either both parts are sent, or neither.
/// for (permit, part) in sender.try_reserve_many(2)?.zip(["head", "body"]) {
///     permit.send(part);
/// }
/// assert_eq!(receiver.len(), 2);
/// # Ok(()) }
/// ```
pub struct PermitIterator<'a, T> {
    chan: &'a Chan<T, true>,
    left: usize,
}

/// Like [`Permit`], but owns its [`Sender`].
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::channel(1);
/// let permit = sender.reserve_owned().await?;
/// unstall::spawn(async move {
///     permit.send(7);
/// });
/// assert_eq!(receiver.recv().await, Some(7));
/// # Ok(()) }
/// ```
pub struct OwnedPermit<T> {
    /// Taken only by the methods that consume the permit.
    sender: Option<Sender<T>>,
}

impl<'a, T> Permit<'a, T> {
    pub(super) fn new(chan: &'a Chan<T, true>) -> Self {
        Self { chan }
    }

    /// Sends `value` without waiting, even if the receiver has closed the channel since. If the
    /// receiver has been dropped, so is `value`.
    #[inline]
    pub fn send(self, value: T) {
        mem::ManuallyDrop::new(self).chan.send_reserved(value);
    }
}

impl<T> Drop for Permit<'_, T> {
    fn drop(&mut self) {
        self.chan.give_back(1);
    }
}

impl<'a, T> PermitIterator<'a, T> {
    pub(super) fn new(chan: &'a Chan<T, true>, left: usize) -> Self {
        Self { chan, left }
    }
}

impl<'a, T> Iterator for PermitIterator<'a, T> {
    type Item = Permit<'a, T>;

    fn next(&mut self) -> Option<Permit<'a, T>> {
        self.left = self.left.checked_sub(1)?;
        Some(Permit::new(self.chan))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T> ExactSizeIterator for PermitIterator<'_, T> {}
impl<T> FusedIterator for PermitIterator<'_, T> {}

impl<T> Drop for PermitIterator<'_, T> {
    fn drop(&mut self) {
        if self.left > 0 {
            self.chan.give_back(self.left);
        }
    }
}

impl<T> OwnedPermit<T> {
    pub(super) fn new(sender: Sender<T>) -> Self {
        Self {
            sender: Some(sender),
        }
    }

    /// Sends `value` as [`Permit::send`] does, and returns the sender.
    pub fn send(self, value: T) -> Sender<T> {
        let sender = self.into_sender();
        sender.chan().send_reserved(value);
        sender
    }

    /// Frees the room and returns the sender.
    pub fn release(self) -> Sender<T> {
        let sender = self.into_sender();
        sender.chan().give_back(1);
        sender
    }

    /// Whether both are for one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        self.same_channel_as_sender(other.sender())
    }

    /// Whether this is for the channel of `sender`.
    pub fn same_channel_as_sender(&self, sender: &Sender<T>) -> bool {
        self.sender().same_channel(sender)
    }

    fn sender(&self) -> &Sender<T> {
        self.sender.as_ref().expect("a live permit has its sender")
    }

    fn into_sender(mut self) -> Sender<T> {
        self.sender.take().expect("a live permit has its sender")
    }
}

impl<T> Drop for OwnedPermit<T> {
    fn drop(&mut self) {
        if let Some(sender) = &self.sender {
            sender.chan().give_back(1);
        }
    }
}

impl<T> fmt::Debug for Permit<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("chan", self.chan).finish()
    }
}

impl<T> fmt::Debug for PermitIterator<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PermitIterator")
            .field("chan", self.chan)
            .field("capacity", &self.left)
            .finish()
    }
}

impl<T> fmt::Debug for OwnedPermit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedPermit")
            .field("chan", self.sender().chan())
            .finish()
    }
}
