//! Tasks, run queues and handoff for the unstall runtime.
