//! A channel from many senders to one receiver, in order.
//!
//! [`channel`] has a capacity and makes senders wait when it is reached. [`unbounded_channel`] grows
//! instead. Both allocate as they fill, in blocks, and free the blocks as they drain.
//!
//! When every sender is gone, the receiver gets what is left and then `None`. When the receiver is
//! dropped, so are the values in the channel, and sending fails. To lose nothing, call
//! [`Receiver::close`] and receive until `None`.
//!
//! ```
//! use unstall::sync::mpsc;
//!
//! # #[unstall::main]
//! # async fn main() {
//! let (sender, mut results) = mpsc::channel(2);
//! for number in 1..=4 {
//!     let sender = sender.clone();
//!     unstall::spawn(async move { sender.send(number * number).await });
//! }
//! // Otherwise the loop below would wait for this sender for ever.
//! drop(sender);
//!
//! let mut sum = 0;
//! while let Some(square) = results.recv().await {
//!     sum += square;
//! }
//! assert_eq!(sum, 30);
//! # }
//! ```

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
