//! Translates the model's indentation into the file's.

use std::collections::BTreeMap;

/// The width of a tab in columns, where nothing shows what width the model assumes.
const TAB_WIDTH: isize = 4;

/// How the model and the file indent the same lines, keyed by the width of the model's indent.
pub(super) struct IndentMap<'a>(BTreeMap<isize, IndentPair<'a>>);

#[derive(Clone, Copy)]
struct IndentPair<'a> {
    model: &'a [u8],
    file: &'a [u8],
}

impl<'a> IndentMap<'a> {
    /// Learns from pairs of the model's indent and the file's. Returns `None` if they disagree on
    /// which lines are deeper, because the model has then misread the code.
    pub(super) fn learn(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<Self> {
        let mut samples = BTreeMap::new();
        for (model, file) in pairs {
            let known = samples.entry(width(model)).or_insert(IndentPair { model, file });
            if width(known.file) != width(file) {
                return None;
            }
        }

        let file_widths = samples.values().map(|pair| width(pair.file));
        file_widths.is_sorted_by(|shallower, deeper| shallower < deeper).then_some(Self(samples))
    }

    /// The file's indent for a line that the model indented with `indent`.
    pub(super) fn translate(&self, indent: &[u8]) -> Vec<u8> {
        if self.0.values().all(|pair| pair.model == pair.file) {
            return indent.to_vec();
        }
        let wanted_width = width(indent);
        let nearest = self.0.iter().min_by_key(|(known, _)| known.abs_diff(wanted_width));
        let Some((&nearest_width, nearest)) = nearest else { return indent.to_vec() };
        if nearest_width == wanted_width {
            return nearest.file.to_vec();
        }

        let (file_columns, model_columns) = self.scale();
        let offset = (wanted_width - nearest_width) * file_columns / model_columns;
        let columns = (width(nearest.file) + offset).max(0);
        let uses_tabs = self.0.values().any(|pair| pair.file.starts_with(b"\t"));
        let tabs = if uses_tabs { columns / TAB_WIDTH } else { 0 };
        let spaces = columns - tabs * TAB_WIDTH;
        [b"\t".repeat(tabs as usize), b" ".repeat(spaces as usize)].concat()
    }

    /// The ratio of the file's columns to the model's, as a numerator and a denominator.
    fn scale(&self) -> (isize, isize) {
        let mut samples = self.0.values();
        match (samples.next(), samples.next_back()) {
            (Some(low), Some(high)) => {
                (width(high.file) - width(low.file), width(high.model) - width(low.model))
            }
            // With one sample, tabs against spaces mean a change of unit. Anything else is a shift.
            (
                Some(&IndentPair { model: model @ [model_byte, ..], file: file @ [file_byte, ..] }),
                None,
            ) if model_byte != file_byte => (width(file), width(model)),
            _ => (1, 1),
        }
    }
}

fn width(indent: &[u8]) -> isize {
    indent.iter().map(|&byte| if byte == b'\t' { TAB_WIDTH } else { 1 }).sum()
}
