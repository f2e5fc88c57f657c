//! What the marker of a cut says about the part that is missing.

use bstr::ByteSlice;

use super::log_file::{LogFile, MAX_LOG_BYTES, count_lines};

const MARKER_START: &str = "\n[… ";
const MARKER_END: &str = " …]";
const MAX_MARKER_BYTES: usize = 1000;
const MAX_EARLIER_CUTS: usize = 10;

/// The markers in output that had been cut before it was captured. If a second cut removes one,
/// that cut must tell of it, or it would claim that less is missing than is.
#[derive(Default)]
pub(super) struct EarlierCuts {
    /// Each marker's position in the output, and its words.
    markers: Vec<(usize, String)>,
    byte_count: usize,
}

impl EarlierCuts {
    /// Notes the markers in the next `bytes` of the output.
    pub(super) fn scan(&mut self, bytes: &[u8]) {
        let markers = bytes.find_iter(MARKER_START).filter_map(|start| {
            let rest = &bytes[start + MARKER_START.len()..];
            let line = rest[..rest.len().min(MAX_MARKER_BYTES)].lines().next()?.to_str().ok()?;
            let words = line.strip_suffix(MARKER_END)?;
            words.contains(" bytes cut").then(|| (self.byte_count + start, words.to_owned()))
        });
        self.markers.extend(markers.take(MAX_EARLIER_CUTS - self.markers.len()));
        self.byte_count += bytes.len();
    }

    /// Tells of the markers that lie between `start` and `end`, which are the output's ends.
    pub(super) fn describe_between(&self, start: &str, end: &str) -> String {
        let missing = start.len()..self.byte_count.saturating_sub(end.len());
        let removed = self.markers.iter().filter(|(position, _)| missing.contains(position));
        removed.map(|(_, words)| format!(". That part itself has {words}")).collect()
    }
}

/// Says how to read what lies between `start` and `end`. In `file`, `start` comes after
/// `lines_before` lines, and `end` is last.
pub(super) fn describe_cut(file: &LogFile, lines_before: usize, start: &str, end: &str) -> String {
    let path = file.path().display();
    let first = lines_before + count_lines(start.as_bytes()) + 1;
    if file.is_full() {
        let mebibytes = MAX_LOG_BYTES >> 20;
        let how = if first <= file.line_count() {
            format!(" (Read it from offset {first})")
        } else {
            String::new()
        };
        return format!("; the first {mebibytes} MiB are in {path}{how}");
    }

    let last = file.line_count() - count_lines(end.as_bytes()) + 1;
    if last > first {
        let limit = last - first + 1;
        return format!("; all of it is in {path} (Read it with offset {first}, limit {limit})");
    }

    // A direct Read shows only the start of a long line. JavaScript counts in UTF-16.
    let length = |part: Option<&str>| part.unwrap_or_default().encode_utf16().count();
    let before = length(start.rsplit('\n').next());
    let after = length(end.split_inclusive('\n').next());
    format!(
        "; all of it is in {path} (Grep it, or in a Script Read it with offset {first}, limit 1 \
         and .slice({before}, -{after}))"
    )
}
