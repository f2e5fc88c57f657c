//! Finding each hunk's place in a file, and changing it there.

use std::cell::LazyCell;

use bstr::ByteSlice;

use super::{FilePatch, Hunk};
use crate::editing::{
    Mismatch, Strictness, check_encoding, ending_near, fold, rewrite, split_bom, strip_ending,
};

impl FilePatch<'_> {
    /// `content` with every hunk applied.
    pub(crate) fn apply(&self, content: &[u8]) -> Result<Vec<u8>, Mismatch> {
        let (bom, body) = split_bom(content);
        // Every line has an ending while we work.
        let unended = !body.is_empty() && !body.ends_with(b"\n");
        let text = [body, if unended { ending_near(body, body.len()) } else { b"" }].concat();
        let folded = |strictness| -> Vec<Vec<u8>> {
            fold(&text, strictness).bytes.split_str("\n").map(<[u8]>::to_vec).collect()
        };
        let (exact, loose) =
            (folded(Strictness::Exact), LazyCell::new(|| folded(Strictness::Loose)));
        let mut starts = vec![0];
        starts.extend(text.find_iter("\n").map(|newline| newline + 1));
        let length = starts.len() - 1;

        let (mut out, mut next) = (bom.to_vec(), 0);
        for (index, hunk) in self.hunks.iter().enumerate() {
            let numbered = |mismatch| Mismatch::Hunk(index + 1, Box::new(mismatch));
            let (old, new) = (hunk.side('+'), hunk.side('-'));
            check_encoding(content, &new)?;
            let file = File { text: &text, exact: &exact[..length], loose: &|| &loose[..length] };
            let first = file.locate(hunk, &old, next, self.hunks.len() == 1).map_err(numbered)?;
            let end = first + old.lines().count();
            let (original, ending) =
                (&text[starts[first]..starts[end]], ending_near(&text, starts[first]));
            let rewritten = rewrite(original, &old, &new, ending, true);
            out.extend(&text[starts[next]..starts[first]]);
            out.extend(rewritten.ok_or_else(|| numbered(Mismatch::missing(&text, &old)))?);
            next = end;
        }
        out.extend(&text[starts[next]..]);
        if !self.hunks.last().and_then(|hunk| hunk.final_newline).unwrap_or(!unended) {
            out.truncate(strip_ending(&out).len());
        }
        Ok(out)
    }
}

/// A file's lines, folded both ways.
struct File<'a> {
    text: &'a [u8],
    exact: &'a [Vec<u8>],
    loose: &'a dyn Fn() -> &'a [Vec<u8>],
}

impl File<'_> {
    /// The index of the first line of `old`, which is `from` or later.
    fn locate(
        &self,
        hunk: &Hunk<'_>,
        old: &str,
        from: usize,
        alone: bool,
    ) -> Result<usize, Mismatch> {
        let (length, mut from) = (self.exact.len(), from);
        let mut anchored = None;
        for anchor in &hunk.anchors {
            let wanted = fold(anchor.as_bytes(), Strictness::Loose).bytes;
            let find = |lines: &[Vec<u8>]| {
                let whole = lines.iter().position(|line| *line == wanted);
                whole.or_else(|| lines.iter().position(|line| line.starts_with(&wanted)))
            };
            let lines = (self.loose)();
            match find(&lines[from..]) {
                Some(offset) => (from, anchored) = (from + offset, Some(from + offset)),
                // Two hunks in one function may both name it.
                None if find(&lines[..from]).is_some() => {}
                None => return Err(Mismatch::missing(self.text, anchor)),
            }
        }
        if old.is_empty() {
            let place = hunk.line.or(anchored.map(|anchor| anchor + 1)).filter(|_| !hunk.at_end);
            return Ok(place.unwrap_or(length).clamp(from, length));
        }

        let search = |strictness, lines: &[Vec<u8>]| {
            let wanted = fold(old.as_bytes(), strictness).bytes;
            let wanted: Vec<_> = wanted[..wanted.len() - 1].split_str("\n").collect();
            let windows = lines.windows(wanted.len()).enumerate().skip(from);
            let fits = |at: usize| !hunk.at_end || at + wanted.len() == length;
            let found =
                windows.filter(|&(at, lines)| fits(at) && lines == wanted).map(|(at, _)| at);
            Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        let found = search(Strictness::Exact, self.exact)
            .or_else(|| search(Strictness::Loose, (self.loose)()));
        let found = found.ok_or_else(|| Mismatch::missing(self.text, old))?;
        match hunk.line {
            Some(hint) => Ok(found.into_iter().min_by_key(|at| at.abs_diff(hint)).unwrap_or(from)),
            // Hunks come in order, which picks among equal places; a lone one has nothing to go by.
            None if found.len() > 1 && alone && anchored.is_none() => {
                let advice = "add context lines, or name the enclosing line after @@";
                Err(Mismatch::ambiguous(found.iter().map(|at| at + 1), advice))
            }
            None => Ok(found[0]),
        }
    }
}
