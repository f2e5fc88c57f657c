//! The test binary serves as its own worker.

mod confinement;
mod conformance;
mod faulty_worker;
mod frames;
mod harness;
mod workers;
