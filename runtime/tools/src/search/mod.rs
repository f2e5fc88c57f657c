//! Searching: for files in a folder tree, and for tools by keyword.

pub(crate) mod ranking;
pub(crate) mod walk;
