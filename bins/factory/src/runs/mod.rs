//! Runs on disk. Each run has a folder with its request and the results of its steps.

pub(crate) mod files;
mod request;
mod run;
mod store;
mod variant;

pub use request::{Job, Order, Sources, Trials};
pub(crate) use run::{DESIGN_FILE, RESULT, Run};
pub(crate) use store::RunStore;
pub(crate) use variant::BASELINE;
pub use variant::Variant;
