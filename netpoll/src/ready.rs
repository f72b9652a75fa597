//! What a source can be ready for, and what a waiter can ask of it.

use std::{fmt, ops};

/// A set of conditions that hold, or may hold, for an I/O resource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ready(pub(crate) u8);

impl Ready {
    /// No condition.
    pub const EMPTY: Ready = Ready(0);
    /// A read is worth trying.
    pub const READABLE: Ready = Ready(1);
    /// A write is worth trying.
    pub const WRITABLE: Ready = Ready(1 << 1);
    /// Nothing more will arrive.
    pub const READ_CLOSED: Ready = Ready(1 << 2);
    /// Nothing more can be sent.
    pub const WRITE_CLOSED: Ready = Ready(1 << 3);
    /// Urgent data has arrived.
    pub const PRIORITY: Ready = Ready(1 << 4);
    /// An error is pending.
    pub const ERROR: Ready = Ready(1 << 5);
    /// Every condition.
    pub const ALL: Ready = Ready((1 << 6) - 1);

    /// Whether the set has no condition.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether a read would return data or the end of the stream.
    #[inline]
    pub fn is_readable(self) -> bool {
        self.meets(Interest::READABLE.conditions())
    }

    /// Whether a write would be taken or refused for good.
    #[inline]
    pub fn is_writable(self) -> bool {
        self.meets(Interest::WRITABLE.conditions())
    }

    /// Whether the set has [`READ_CLOSED`](Self::READ_CLOSED).
    #[inline]
    pub fn is_read_closed(self) -> bool {
        self.meets(Self::READ_CLOSED)
    }

    /// Whether the set has [`WRITE_CLOSED`](Self::WRITE_CLOSED).
    #[inline]
    pub fn is_write_closed(self) -> bool {
        self.meets(Self::WRITE_CLOSED)
    }

    /// Whether the set has [`PRIORITY`](Self::PRIORITY).
    #[inline]
    pub fn is_priority(self) -> bool {
        self.meets(Self::PRIORITY)
    }

    /// Whether the set has [`ERROR`](Self::ERROR).
    #[inline]
    pub fn is_error(self) -> bool {
        self.meets(Self::ERROR)
    }

    #[inline]
    pub(crate) fn meets(self, other: Ready) -> bool {
        self.0 & other.0 != 0
    }
}

impl ops::BitOr for Ready {
    type Output = Ready;

    #[inline]
    fn bitor(self, rhs: Ready) -> Ready {
        Ready(self.0 | rhs.0)
    }
}

impl ops::BitOrAssign for Ready {
    #[inline]
    fn bitor_assign(&mut self, rhs: Ready) {
        *self = *self | rhs;
    }
}

impl ops::BitAnd for Ready {
    type Output = Ready;

    #[inline]
    fn bitand(self, rhs: Ready) -> Ready {
        Ready(self.0 & rhs.0)
    }
}

impl ops::Sub for Ready {
    type Output = Ready;

    #[inline]
    fn sub(self, rhs: Ready) -> Ready {
        Ready(self.0 & !rhs.0)
    }
}

impl fmt::Debug for Ready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions = [
            ("is_readable", self.is_readable()),
            ("is_writable", self.is_writable()),
            ("is_read_closed", self.is_read_closed()),
            ("is_write_closed", self.is_write_closed()),
            ("is_error", self.is_error()),
            ("is_priority", self.is_priority()),
        ];
        let mut out = f.debug_struct("Ready");
        for (name, holds) in conditions {
            out.field(name, &holds);
        }
        out.finish()
    }
}

/// The kinds of readiness to wait for. It is never empty.
// Stored as the conditions that end the wait, less the closed states that they imply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Interest(pub(crate) u8);

impl Interest {
    /// Data to read, or the end of it.
    pub const READABLE: Interest = Interest(Ready::READABLE.0);
    /// Room to write, or a closed writing side.
    pub const WRITABLE: Interest = Interest(Ready::WRITABLE.0);
    /// Urgent data, or a closed reading side.
    pub const PRIORITY: Interest = Interest(Ready::PRIORITY.0);
    /// A pending error.
    pub const ERROR: Interest = Interest(Ready::ERROR.0);

    /// Whether this includes [`READABLE`](Self::READABLE).
    #[inline]
    pub const fn is_readable(self) -> bool {
        self.includes(Self::READABLE)
    }

    /// Whether this includes [`WRITABLE`](Self::WRITABLE).
    #[inline]
    pub const fn is_writable(self) -> bool {
        self.includes(Self::WRITABLE)
    }

    /// Whether this includes [`PRIORITY`](Self::PRIORITY).
    #[inline]
    pub const fn is_priority(self) -> bool {
        self.includes(Self::PRIORITY)
    }

    /// Whether this includes [`ERROR`](Self::ERROR).
    #[inline]
    pub const fn is_error(self) -> bool {
        self.includes(Self::ERROR)
    }

    /// Both interests together: `|` for constants.
    #[inline]
    #[must_use = "`self` is left as it was"]
    pub const fn add(self, other: Interest) -> Interest {
        Interest(self.0 | other.0)
    }

    /// What is left without `other`, or `None` if nothing is.
    #[must_use = "`self` is left as it was"]
    pub fn remove(self, other: Interest) -> Option<Interest> {
        Some(Interest(self.0 & !other.0)).filter(|left| left.0 != 0)
    }

    #[inline]
    const fn includes(self, other: Interest) -> bool {
        self.0 & other.0 != 0
    }

    /// The conditions that end a wait for this interest.
    #[inline]
    pub(crate) fn conditions(self) -> Ready {
        let mut conditions = Ready(self.0);
        if self.is_readable() || self.is_priority() {
            conditions |= Ready::READ_CLOSED;
        }
        if self.is_writable() {
            conditions |= Ready::WRITE_CLOSED;
        }
        conditions
    }
}

impl ops::BitOr for Interest {
    type Output = Interest;

    #[inline]
    fn bitor(self, rhs: Interest) -> Interest {
        self.add(rhs)
    }
}

impl ops::BitOrAssign for Interest {
    #[inline]
    fn bitor_assign(&mut self, rhs: Interest) {
        *self = self.add(rhs);
    }
}

impl fmt::Debug for Interest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            (Self::READABLE, "READABLE"),
            (Self::WRITABLE, "WRITABLE"),
            (Self::PRIORITY, "PRIORITY"),
            (Self::ERROR, "ERROR"),
        ];
        let mut separator = "";
        for (_, name) in names.iter().filter(|(one, _)| self.includes(*one)) {
            write!(f, "{separator}{name}")?;
            separator = " | ";
        }
        Ok(())
    }
}
