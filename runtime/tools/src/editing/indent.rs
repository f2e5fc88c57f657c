//! Translates the model's indentation into the file's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::fold::indent_of;

/// The width of a tab in columns, where nothing shows what width the model assumes.
const TAB_WIDTH: isize = 4;

/// The widths that models give one level. Other steps are taken to align text.
const MODEL_LEVEL_WIDTHS: [isize; 2] = [2, 4];

/// The width of one level of a file's indentation, in columns.
#[derive(Clone, Copy)]
pub(crate) struct LevelWidth(isize);

impl LevelWidth {
    /// The most common step inwards in `file`. A step of one column only aligns a comment.
    pub(crate) fn of_file(file: &[u8]) -> Option<Self> {
        let lines = file.lines().filter(|line| !line.trim().is_empty());
        most_common(steps(lines.map(indent_of)).filter(|&step| step > 1)).map(Self)
    }
}

/// How the model and the file indent the same lines.
pub(super) struct IndentMap<'a> {
    /// Keyed by the width of the model's indent.
    samples: BTreeMap<isize, IndentPair<'a>>,
    /// The width of one level in the file and in the model's new text, if both are known.
    level_widths: Option<(isize, isize)>,
}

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
        let agrees = file_widths.is_sorted_by(|shallower, deeper| shallower < deeper);
        agrees.then_some(Self { samples, level_widths: None })
    }

    /// Learns the model's level from the indents of its new lines, since matched lines that are
    /// all equally deep do not show it.
    pub(super) fn learn_level(
        &mut self,
        LevelWidth(file_level): LevelWidth,
        new_indents: impl Iterator<Item = &'a [u8]>,
    ) {
        let matched = self.samples.values().next().map(|pair| pair.model);
        // A step outwards may span several levels, unless it is narrower than one of the file's.
        let levels = steps(matched.into_iter().chain(new_indents))
            .filter(|&step| step > -file_level)
            .map(isize::abs)
            .filter(|step| *step == file_level || MODEL_LEVEL_WIDTHS.contains(step));
        self.level_widths = most_common(levels).map(|model_level| (file_level, model_level));
    }

    /// The file's indent for a line that the model indented with `indent`.
    pub(super) fn translate(&self, indent: &[u8]) -> Vec<u8> {
        if self.samples.values().all(|pair| pair.model == pair.file) {
            return indent.to_vec();
        }
        let wanted_width = width(indent);
        let nearest = self.samples.iter().min_by_key(|(known, _)| known.abs_diff(wanted_width));
        let Some((&nearest_width, nearest)) = nearest else { return indent.to_vec() };
        if nearest_width == wanted_width {
            return nearest.file.to_vec();
        }

        let (file_columns, model_columns) = self.scale();
        let offset = (wanted_width - nearest_width) * file_columns / model_columns;
        let columns = (width(nearest.file) + offset).max(0);
        let uses_tabs = self.samples.values().any(|pair| pair.file.starts_with(b"\t"));
        let tabs = if uses_tabs { columns / TAB_WIDTH } else { 0 };
        let spaces = columns - tabs * TAB_WIDTH;
        [b"\t".repeat(tabs as usize), b" ".repeat(spaces as usize)].concat()
    }

    /// The ratio of the file's columns to the model's, as a numerator and a denominator.
    fn scale(&self) -> (isize, isize) {
        let mut samples = self.samples.values();
        match (samples.next(), samples.next_back(), self.level_widths) {
            (Some(low), Some(high), _) => {
                (width(high.file) - width(low.file), width(high.model) - width(low.model))
            }
            (.., Some(level_widths)) => level_widths,
            // With one sample, tabs against spaces mean a change of unit. Anything else is a shift.
            (
                Some(&IndentPair { model: model @ [model_byte, ..], file: file @ [file_byte, ..] }),
                ..,
            ) if model_byte != file_byte => (width(file), width(model)),
            _ => (1, 1),
        }
    }
}

/// How many columns deeper each indent is than the one before it.
fn steps<'a>(indents: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = isize> {
    let mut previous = None;
    indents.map(width).filter_map(move |columns| Some(columns - previous.replace(columns)?))
}

/// Of equally common steps, the smallest is chosen.
fn most_common(steps: impl Iterator<Item = isize>) -> Option<isize> {
    let mut counts = BTreeMap::<isize, usize>::new();
    steps.for_each(|step| *counts.entry(step).or_default() += 1);
    counts.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(step, _)| step)
}

fn width(indent: &[u8]) -> isize {
    indent.iter().map(|&byte| if byte == b'\t' { TAB_WIDTH } else { 1 }).sum()
}
