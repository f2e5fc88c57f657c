//! A system that cannot confine.

use std::io;

use super::Confinement;

/// There is none here.
pub enum Prepared {}

impl Confinement {
    /// Why this system cannot confine.
    pub fn obstacle() -> Option<&'static str> {
        Some("only Linux is supported")
    }

    /// Fails.
    pub fn prepare(&self) -> io::Result<Prepared> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Prepared {
    /// Cannot be called.
    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}
