//! Translating the model's indentation into the file's.

use std::collections::BTreeMap;

/// The columns of a tab, where nothing shows how wide the model takes one to be.
const TAB: isize = 4;

/// How the two indented the same lines, by the width of the model's indent.
pub(super) struct Indents<'a>(BTreeMap<isize, (&'a [u8], &'a [u8])>);

impl<'a> Indents<'a> {
    /// Learns from pairs of the model's indent and the file's. Gives nothing if they disagree about
    /// which lines are deeper, since the model then has the wrong idea of the code.
    pub(super) fn learn(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<Self> {
        let mut samples = BTreeMap::new();
        for (model, file) in pairs {
            let (_, known) = *samples.entry(width(model)).or_insert((model, file));
            if width(known) != width(file) {
                return None;
            }
        }
        let widths = samples.values().map(|(_, file)| width(file));
        widths.is_sorted_by(|a, b| a < b).then_some(Self(samples))
    }

    /// The file's indent for a line that the model indented with `indent`.
    pub(super) fn translate(&self, indent: &[u8]) -> Vec<u8> {
        let wanted = width(indent);
        let nearest = self.0.iter().min_by_key(|(known, _)| known.abs_diff(wanted));
        let Some((&model, &(_, file))) = nearest else { return indent.to_vec() };
        if self.0.values().all(|(model, file)| model == file) {
            return indent.to_vec();
        } else if model == wanted {
            return file.to_vec();
        }
        let (grow, per) = self.scale();
        let columns = (width(file) + (wanted - model) * grow / per).max(0);
        let tabbed = self.0.values().any(|(_, file)| file.starts_with(b"\t"));
        let tabs = if tabbed { columns / TAB } else { 0 };
        [b"\t".repeat(tabs as usize), b" ".repeat((columns - tabs * TAB) as usize)].concat()
    }

    /// How many of the file's columns go with how many of the model's.
    fn scale(&self) -> (isize, isize) {
        let mut samples = self.0.values();
        match (samples.next(), samples.next_back()) {
            (Some(low), Some(high)) => (width(high.1) - width(low.1), width(high.0) - width(low.0)),
            // Tabs for spaces are taken to be a change of unit; otherwise the lines are shifted.
            (Some(&([a, ..], [b, ..])), None) if a != b => self
                .0
                .iter()
                .map(|(&model, (_, file))| (width(file), model))
                .next()
                .unwrap_or((1, 1)),
            _ => (1, 1),
        }
    }
}

fn width(indent: &[u8]) -> isize {
    indent.iter().map(|&byte| if byte == b'\t' { TAB } else { 1 }).sum()
}
