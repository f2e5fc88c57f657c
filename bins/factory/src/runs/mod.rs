//! Runs on disk. Each run has a folder with its request and the results of its steps.

pub(crate) mod files;
mod request;
mod run;
mod store;
mod variant;

pub use request::{FactoryRequest, Job, SessionSelection, TrialSelection};
pub(crate) use run::{DESIGN_FILE, RESULT_FILE, Run};
pub(crate) use store::RunStore;
pub(crate) use variant::BASELINE;
pub use variant::Variant;
