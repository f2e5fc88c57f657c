//! Runs programs in other processes, where a crash or an escape from the engine cannot harm the
//! host. `host` manages the pool, `child` is the worker itself, and the other modules serve both.

pub(crate) mod child;
pub(crate) mod frame;
pub(crate) mod host;
mod launch;
pub(crate) mod message;

pub use child::serve_if_worker;
pub use host::WorkerEngine;
