//! The part of the tools' `editing` module that patches use. The rest needs a whole session.

#[path = "../../../runtime/tools/src/editing/fold.rs"]
mod fold;
#[path = "../../../runtime/tools/src/editing/indent.rs"]
mod indent;
#[path = "../../../runtime/tools/src/editing/loose_match.rs"]
mod loose_match;
#[path = "../../../runtime/tools/src/editing/mismatch.rs"]
mod mismatch;
#[path = "../../../runtime/tools/src/editing/splice.rs"]
mod splice;

pub(crate) use fold::{Strictness, fold};
pub(crate) use indent::LevelWidth;
pub(crate) use loose_match::LooseMatches;
pub(crate) use mismatch::{Mismatch, check_encoding};
pub(crate) use splice::{ending_near, rewrite, strip_ending};

pub(crate) fn split_bom(content: &[u8]) -> (&[u8], &[u8]) {
    content.split_at(if content.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 })
}
