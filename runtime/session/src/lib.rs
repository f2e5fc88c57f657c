//! A session's decisions, with no I/O.
