//! The test binary serves as its own worker.

mod confinement;
mod conformance;
mod frames;
mod rig;
mod saboteur;
mod workers;
