//! A channel from many senders to one receiver, in order.
//!
//! [`channel`] has a capacity and makes senders wait when it is reached. [`unbounded_channel`] grows
//! instead. Both allocate as they fill, in blocks, and free the blocks as they drain.
//!
//! When every sender is gone, the receiver gets what is left and then `None`. When the receiver is
//! dropped, so are the values in the channel, and sending fails. To lose nothing, call
//! [`Receiver::close`] and receive until `None`.

#[macro_use]
mod common;

mod blocks;
mod bounded;
mod chan;
pub mod error;
mod permit;
mod unbounded;

pub use bounded::{Receiver, Sender, WeakSender, channel};
pub use permit::{OwnedPermit, Permit, PermitIterator};
pub use unbounded::{UnboundedReceiver, UnboundedSender, WeakUnboundedSender, unbounded_channel};
