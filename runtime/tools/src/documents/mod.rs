//! Files that are not plain text: PDFs and Jupyter notebooks as text, and telling binary files.

pub(crate) mod notebook;
pub(crate) mod pdf;

use std::path::Path;

use bstr::ByteSlice;

use crate::editing::{Mismatch, Replaced, is_utf16};

/// How much of a file's start tells its kind.
pub(crate) const SAMPLE_BYTES: usize = 8192;
/// Compressed data has a control character in every ten bytes, and text in old encodings has none.
const MAX_CONTROL_PERCENT: usize = 2;

/// Whether `bytes` start like binary data, and unlike text in any encoding.
pub(crate) fn looks_binary(bytes: &[u8]) -> bool {
    let sample = &bytes[..bytes.len().min(SAMPLE_BYTES)];
    // The sample may end inside a character.
    let is_utf8 = sample.to_str().err().is_none_or(|error| error.error_len().is_none());
    let is_control = |byte: &&u8| byte.is_ascii_control() && !b"\t\n\r\x0c\x1b".contains(byte);
    let controls = sample.iter().filter(is_control).count();
    !is_utf8 && !is_utf16(sample) && controls * 100 > sample.len() * MAX_CONTROL_PERCENT
}

/// Why `new` must not be written to `path` in place of `old`, if that would destroy a document.
pub(crate) fn overwrite_problem(path: &Path, old: &[u8], new: &[u8]) -> Option<&'static str> {
    if pdf::is_pdf(old, pdf::has_pdf_name(path)) && !pdf::is_pdf(new, true) {
        return Some("it is a PDF, and text in its place would destroy it.");
    }
    notebook::would_be_damaged(path, old, new).then_some(
        "a notebook must be valid JSON with `cells` and `nbformat`. Change its cells with Edit, or \
         copy it with a command.",
    )
}

/// Replaces `old` in a text file or a notebook.
pub(crate) fn replace(
    path: &Path,
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<Replaced, Mismatch> {
    if pdf::is_pdf(content, pdf::has_pdf_name(path)) {
        return Err(Mismatch::Pdf);
    }
    notebook::replace(path, content, old, new, all)
}

/// Patches a text file or a notebook with `apply`. A patch may only move a PDF.
pub(crate) fn patch(
    path: &Path,
    content: &[u8],
    apply: impl FnMut(&[u8]) -> Result<Vec<u8>, Mismatch>,
) -> Result<Vec<u8>, Mismatch> {
    let patched = notebook::patch(path, content, apply);
    if pdf::is_pdf(content, pdf::has_pdf_name(path)) && patched.as_deref() != Ok(content) {
        return Err(Mismatch::Pdf);
    }
    patched
}
