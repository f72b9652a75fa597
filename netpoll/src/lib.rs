//! epoll readiness and timers for the unstall runtime.
