//! Operations on a repository as a whole: its branches, settings, layout, signatures and transfers.

pub(crate) mod branches;
pub(crate) mod layout;
pub(crate) mod merge;
pub(crate) mod settings;
pub(crate) mod signing;
pub(crate) mod source;
pub(crate) mod transfer;
