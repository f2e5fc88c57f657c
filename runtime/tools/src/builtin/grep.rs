use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::text;

use crate::walk::{self, Filter};
use crate::{Access, Context, Done, Tool, ToolError, lock};

const DIRECT_LIMIT: usize = 200;
const MAX_LIMIT: usize = 100_000;
const MAX_RESULT_BYTES: usize = 32 << 20;
const MAX_CONTEXT: usize = 100;
const LINE_CHARS: usize = 500;
/// The longest line that can be searched.
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) struct Grep;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    pattern: String,
    /// A file or folder; the project by default
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    case_insensitive: bool,
    /// Lines to show around each match
    #[serde(default)]
    context: usize,
    /// The most matches to give
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Found {
    matches: Vec<Match>,
    truncated: bool,
    /// Files that could not be searched, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    skipped: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    path: String,
    line: u64,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
}

impl Tool for Grep {
    type Input = Input;
    type Value = Found;
    const NAME: &'static str = "Grep";
    const DESCRIPTION: &'static str = include_str!("grep.md");
    const ACCESS: Access = Access::Reads;
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<Found>, ToolError> {
        context.permit_reading(input.path.as_deref()).await?;
        let found = context.blocking(move |context| search(input, context)).await?;
        let more = if found.truncated { " and more" } else { "" };
        let summary = text::count(found.matches.len(), "match") + more;
        Ok(Done::new(found, summary))
    }

    fn render(found: Found) -> String {
        let (mut out, mut last_path) = (String::new(), "");
        for Match { path, line, text, before, after } in &found.matches {
            if std::mem::replace(&mut last_path, path) != path {
                let _ = writeln!(out, "{path}");
            }
            let lines = before.iter().chain([text]).chain(after);
            for (number, text) in (line - before.len() as u64..).zip(lines) {
                let _ = writeln!(out, "{number}{}{text}", if number == *line { ':' } else { '-' });
            }
        }
        if found.truncated {
            out += "[There are more matches; narrow the search or raise `limit`.]\n";
        } else if out.is_empty() {
            out += "No matches. An ignored file is searched only if `path` names it.\n";
        }
        out.extend(found.skipped.iter().map(|skipped| format!("[Not searched: {skipped}]\n")));
        out
    }
}

fn search(input: Input, context: &Context) -> Result<Found, ToolError> {
    let (workspace, name) = (&context.workspace, input.path.as_deref().unwrap_or("."));
    let start = workspace.absolute(name).canonicalize().map_err(ToolError::at(name))?;
    let mut regex = RegexMatcherBuilder::new();
    // In this order, `$` matches before CRLF while lines still end at LF.
    regex.case_insensitive(input.case_insensitive).multi_line(true).crlf(true);
    let matcher = regex.line_terminator(Some(b'\n')).build(&input.pattern).map_err(|error| {
        ToolError::Input(format!(
            "`pattern` is a regular expression, matched line by line: {error}"
        ))
    })?;
    let filter =
        Filter::new(input.glob.iter().flat_map(|globs| split_globs(globs)).map(at_any_depth))?;
    let default_limit = if context.feeds_script() { MAX_LIMIT } else { DIRECT_LIMIT };
    let limit = input.limit.filter(|&limit| limit > 0).unwrap_or(default_limit).min(MAX_LIMIT);
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES));
    searcher.before_context(input.context.min(MAX_CONTEXT));
    searcher.after_context(input.context.min(MAX_CONTEXT));

    let leaders = Mutex::new(Leaders { limit, ..Leaders::default() });
    walk::files(context, &start, || {
        let (mut searcher, matcher) = (searcher.build(), matcher.clone());
        let (filter, leaders, start) = (&filter, &leaders, &start);
        move |file: &Path| {
            let path = walk::name(file, &workspace.root);
            if !filter.allows(file, start, &workspace.root) || !lock(leaders).wants(&path) {
                return;
            }
            let mut sink = FileSink { matcher: &matcher, path, limit, hits: Hits::default() };
            let searched = std::fs::File::open(file).and_then(|file| {
                searcher.search_reader(&matcher, Cancellable(file, context), &mut sink)
            });
            lock(leaders).add(sink.path, sink.hits, searched.err());
        }
    })?;
    let Leaders { files, cutoff, mut skipped, .. } = std::mem::take(&mut *lock(&leaders));
    let mut matches: Vec<_> = files.into_values().flat_map(|hits| hits.matches).collect();
    let truncated = cutoff.is_some();
    matches.truncate(limit);
    skipped.sort();
    Ok(Found { matches, truncated, skipped })
}

/// As in ripgrep, a glob with no slash matches a name in any folder.
fn at_any_depth(glob: &str) -> String {
    match (glob.contains('/'), glob.strip_prefix('!')) {
        (true, _) => glob.into(),
        (false, Some(rest)) => format!("!**/{rest}"),
        (false, None) => format!("**/{glob}"),
    }
}

/// Splits `*.py, *.{js,ts}` at the commas outside braces.
fn split_globs(globs: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = globs.split(move |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    parts.map(str::trim).filter(|glob| !glob.is_empty())
}

#[derive(Default)]
struct Hits {
    matches: Vec<Match>,
    bytes: usize,
    /// Context that awaits its match.
    before: Vec<String>,
}

/// The first matches in path order, so that the result does not depend on which thread was quick.
#[derive(Default)]
struct Leaders {
    limit: usize,
    files: BTreeMap<String, Hits>,
    count: usize,
    bytes: usize,
    /// Once there are too many, the last path that still matters.
    cutoff: Option<String>,
    skipped: Vec<String>,
}

impl Leaders {
    fn wants(&self, path: &str) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| path < cutoff)
    }

    fn add(&mut self, path: String, hits: Hits, error: Option<io::Error>) {
        if let Some(error) = error.filter(|_| self.skipped.len() < 20) {
            self.skipped.push(format!("{path}: {error}"));
        }
        if hits.matches.is_empty() {
            return;
        }
        (self.count, self.bytes) = (self.count + hits.matches.len(), self.bytes + hits.bytes);
        self.files.insert(path, hits);
        while is_over(self.count, self.bytes, self.limit)
            && let Some(last) = self.files.last_entry()
        {
            let rest = (self.count - last.get().matches.len(), self.bytes - last.get().bytes);
            if !is_over(rest.0, rest.1, self.limit) {
                self.cutoff = Some(last.key().clone());
                break;
            }
            (self.count, self.bytes) = rest;
            last.remove();
        }
    }
}

fn is_over(count: usize, bytes: usize, limit: usize) -> bool {
    count > limit || bytes > MAX_RESULT_BYTES
}

struct FileSink<'a> {
    matcher: &'a RegexMatcher,
    path: String,
    limit: usize,
    hits: Hits,
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let (bytes, hits) = (found.bytes(), &mut self.hits);
        let place = || self.matcher.find(bytes).ok().flatten().map_or(0, |place| place.start());
        let text = excerpt(bytes, if bytes.len() > LINE_CHARS { place() } else { 0 });
        hits.bytes += text.len();
        let (line, before) = (found.line_number().unwrap_or(1), std::mem::take(&mut hits.before));
        hits.matches.push(Match { path: self.path.clone(), line, text, before, after: Vec::new() });
        Ok(!is_over(hits.matches.len(), hits.bytes, self.limit))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        let (text, hits) = (excerpt(line.bytes(), 0), &mut self.hits);
        hits.bytes += text.len();
        match (line.kind(), hits.matches.last_mut()) {
            (SinkContextKind::After, Some(last)) => last.after.push(text),
            _ => hits.before.push(text),
        }
        Ok(true)
    }
}

/// The line, or if it is long, the part around byte `at`.
fn excerpt(line: &[u8], at: usize) -> String {
    let (left, right) =
        (String::from_utf8_lossy(&line[..at]), String::from_utf8_lossy(&line[at..]));
    let right = right.trim_end_matches(['\r', '\n']);
    let room = LINE_CHARS - text::head(right, LINE_CHARS * 3 / 4).chars().count();
    let start = text::tail(&left, room);
    let end = text::head(right, LINE_CHARS - start.chars().count());
    let mark = |cut: usize| if cut > 0 { format!("[…{cut} bytes…]") } else { String::new() };
    format!("{}{start}{end}{}", mark(left.len() - start.len()), mark(right.len() - end.len()))
}

/// Lets an interrupt end the search of a huge file.
struct Cancellable<'a>(std::fs::File, &'a Context);

impl io::Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check_cancelled().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
