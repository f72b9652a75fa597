//! An intrusive doubly linked list. It owns and allocates nothing: nodes live in pinned futures
//! or in tasks, and whoever has `&mut List` has the links of every node in it.

use std::fmt;
use std::marker::PhantomPinned;
use std::ptr::NonNull;

use crate::UnsafeCell;

type Link<T> = Option<NonNull<T>>;

/// The two pointers that a node lends to its list.
pub struct Links<T> {
    prev: UnsafeCell<Link<T>>,
    next: UnsafeCell<Link<T>>,
    _pinned: PhantomPinned,
}

// SAFETY: the pointers are touched only through the list that holds the node, by `&mut` to write.
unsafe impl<T> Send for Links<T> {}
// SAFETY: as for `Send`. A `&Links` gives access to nothing.
unsafe impl<T> Sync for Links<T> {}

impl<T> Links<T> {
    /// Links of a node that is in no list.
    #[inline]
    pub fn new() -> Self {
        Self {
            prev: UnsafeCell::new(None),
            next: UnsafeCell::new(None),
            _pinned: PhantomPinned,
        }
    }
}

impl<T> Default for Links<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Links<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Links").finish_non_exhaustive()
    }
}

/// A type that can be in a [`List`].
///
/// # Safety
///
/// `links` must return the same field of `self` every time.
pub unsafe trait Linked: Sized {
    /// The node's links.
    fn links(&self) -> &Links<Self>;
}

/// A list of borrowed nodes.
pub struct List<T> {
    head: Link<T>,
    tail: Link<T>,
}

// SAFETY: the list stands for shared references to its nodes.
unsafe impl<T: Sync> Send for List<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for List<T> {}

impl<T> List<T> {
    /// An empty list.
    pub const fn new() -> Self {
        Self {
            head: None,
            tail: None,
        }
    }

    /// Whether the list has no node.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    /// The first node.
    #[inline]
    pub fn front(&self) -> Link<T> {
        self.head
    }

    /// The last node.
    #[inline]
    pub fn back(&self) -> Link<T> {
        self.tail
    }
}

impl<T: Linked> List<T> {
    /// Appends `node`.
    ///
    /// # Safety
    ///
    /// `node` must be in no list, and must stay valid and unmoved until it leaves this one.
    #[inline]
    pub unsafe fn push_back(&mut self, node: NonNull<T>) {
        // SAFETY: the caller vouches for `node`, and the tail is in this list.
        unsafe {
            self.join(self.tail, Some(node));
            self.join(Some(node), None);
        }
    }

    /// Unlinks `node`.
    ///
    /// # Safety
    ///
    /// `node` must be in this list.
    #[inline]
    pub unsafe fn remove(&mut self, node: NonNull<T>) {
        // SAFETY: `node` and its neighbours are in this list, so they are valid and ours.
        unsafe {
            let links = node.as_ref().links();
            self.join(links.prev.with(|p| *p), links.next.with(|p| *p));
        }
    }

    /// Unlinks and returns the first node.
    #[inline]
    pub fn pop_front(&mut self) -> Link<T> {
        let node = self.head?;
        // SAFETY: the head is in this list.
        unsafe { self.remove(node) };
        Some(node)
    }

    /// The node after `node`.
    ///
    /// # Safety
    ///
    /// `node` must be in this list.
    #[inline]
    pub unsafe fn next(&self, node: NonNull<T>) -> Link<T> {
        // SAFETY: `node` is in this list, and `&self` keeps writers away from its links.
        unsafe { node.as_ref().links().next.with(|p| *p) }
    }

    /// The nodes, first to last.
    pub fn iter(&self) -> impl Iterator<Item = NonNull<T>> + '_ {
        // SAFETY: each node comes from this list, which is borrowed meanwhile.
        std::iter::successors(self.head, |&node| unsafe { self.next(node) })
    }

    /// Makes `right` follow `left`, where `None` is the list's end on that side.
    ///
    /// # Safety
    ///
    /// Both nodes must be valid, and in this list or entering it.
    #[inline]
    unsafe fn join(&mut self, left: Link<T>, right: Link<T>) {
        match left {
            // SAFETY: the node is valid, and `&mut self` owns its links.
            Some(node) => unsafe { node.as_ref().links().next.with_mut(|p| *p = right) },
            None => self.head = right,
        }
        match right {
            // SAFETY: as above.
            Some(node) => unsafe { node.as_ref().links().prev.with_mut(|p| *p = left) },
            None => self.tail = left,
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List")
            .field("is_empty", &self.is_empty())
            .finish()
    }
}
