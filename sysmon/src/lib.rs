//! The monitor thread of the unstall runtime.
