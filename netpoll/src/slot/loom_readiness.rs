//! Models of the readiness protocol.
