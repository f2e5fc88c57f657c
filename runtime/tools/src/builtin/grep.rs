use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Secrets, text};
use troupe_process::resources::{WorkKind, retry_blocking};

use crate::documents::{SAMPLE_BYTES, pdf};
use crate::error::ToolError;
use crate::lock;
use crate::search::walk::skipped::{self, SkipReason};
use crate::search::walk::{self, Filter, FoundFile, Query, Visitor};
use crate::secrets::{Rescan, is_dotenv_file};
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};

/// The default limit on matches when the model calls the tool directly.
const DIRECT_LIMIT: usize = 200;
const MAX_LIMIT: usize = 100_000;
const MAX_RESULT_BYTES: usize = 32 << 20;
const MAX_CONTEXT: usize = 100;
const LINE_CHARS: usize = 500;
/// The longest line that can be searched.
const MAX_LINE_BYTES: usize = 64 << 20;
/// A larger binary file is searched only if it is named.
const MAX_BINARY_BYTES: u64 = 16 << 20;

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
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    include_ignored: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Found {
    matches: Vec<Match>,
    truncated: bool,
    /// What was not searched, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    skipped: Vec<String>,
    /// How many matches come before these.
    #[serde(skip)]
    offset: usize,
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
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<Found>, ToolError> {
        permission::require_read(&context, input.path.as_deref()).await?;
        let workspace = context.workspace.clone();
        let found = search(input, context).await?;

        let paths = found.matches.iter().map(|found| &found.path);
        let dotenv_files = paths.filter(|path| is_dotenv_file(path.as_ref()));
        let dotenv_paths = dotenv_files.map(|path| workspace.absolute(path)).collect();
        workspace.update_masks(dotenv_paths, Rescan::IfDue).await;

        let more = if found.truncated { " and more" } else { "" };
        let summary = text::count(found.matches.len(), "match") + more;
        Ok(ToolOutput { note: skipped::note(&found.skipped), ..ToolOutput::new(found, summary) })
    }

    fn render(found: Found) -> String {
        let mut output = String::new();
        let mut last_path = "";
        for Match { path, line, text, before, after } in &found.matches {
            if path != last_path {
                last_path = path;
                let _ = writeln!(output, "{path}");
            }
            let lines = before.iter().chain([text]).chain(after);
            for (number, text) in (line - before.len() as u64..).zip(lines) {
                let separator = if number == *line { ':' } else { '-' };
                let _ = writeln!(output, "{number}{separator}{text}");
            }
        }

        if output.contains(" bytes…]") {
            output += "[Long lines are cut; a pattern that matches another part shows that.]\n";
        }
        if found.truncated {
            let next = found.offset + found.matches.len();
            let _ = writeln!(
                output,
                "[There are more matches; narrow the search or raise `limit`. \
                 The rest start at offset {next}.]"
            );
        } else if output.is_empty() {
            output += "No matches.\n";
        }
        output
    }
}

async fn search(input: Input, context: Context) -> Result<Found, ToolError> {
    let start = walk::resolve_start(input.path.as_deref(), &context).await?;
    let includes_ignored = input.include_ignored;
    let offset = input.offset;
    let prepare = move |context: &Context| {
        let globs = input.glob.iter().flat_map(|globs| split_globs(globs)).flat_map(at_any_depth);
        let filter = Filter::new(globs, &start, context.project())?;
        let search = Search::new(&input, start.clone(), context.clone())?;
        Ok((Query { start, filter, includes_ignored }, Arc::new(search)))
    };
    let (query, search) = context.clone().run_blocking(WorkKind::Search, prepare).await?;
    let walked = walk::visit_files(query, search.clone(), &context).await?;

    let TopMatches { files, cutoff, .. } = std::mem::take(&mut *lock(&search.top_matches));
    let mut matches: Vec<_> =
        files.into_values().flat_map(|file_matches| file_matches.matches).collect();
    matches.truncate(search.limit);
    let mut skipped = walked.skipped.lines(!matches.is_empty());
    if !walked.has_visited && skipped.is_empty() {
        skipped.push("any file, since none is there or fits `glob`".into());
    }
    matches.drain(..offset.min(matches.len()));
    Ok(Found { matches, truncated: cutoff.is_some(), skipped, offset })
}

struct Search {
    matcher: RegexMatcher,
    context_lines: usize,
    limit: usize,
    start: PathBuf,
    context: Context,
    top_matches: Mutex<TopMatches>,
    /// The files that have been searched through a link.
    link_targets: Mutex<HashSet<PathBuf>>,
}

impl Search {
    fn new(input: &Input, start: PathBuf, context: Context) -> Result<Self, ToolError> {
        let mut regex = RegexMatcherBuilder::new();
        // In this order, `$` matches before CRLF while lines still end at LF.
        regex.case_insensitive(input.case_insensitive).multi_line(true).crlf(true);
        let matcher =
            regex.line_terminator(Some(b'\n')).build(&input.pattern).map_err(|error| {
                ToolError::Input(format!(
                    "`pattern` is a regular expression, matched line by line: {error}"
                ))
            })?;

        let default_limit = if context.returns_to_script() { MAX_LIMIT } else { DIRECT_LIMIT };
        let limit = input.limit.filter(|&limit| limit > 0).unwrap_or(default_limit);
        if input.offset >= MAX_LIMIT {
            return Err(ToolError::Input(format!(
                "a search covers its first {MAX_LIMIT} matches; narrow it with `path` or `glob`"
            )));
        }
        let limit = limit.saturating_add(input.offset).min(MAX_LIMIT);
        Ok(Self {
            matcher,
            context_lines: input.context.min(MAX_CONTEXT),
            limit,
            start,
            context,
            top_matches: Mutex::new(TopMatches { limit, ..TopMatches::default() }),
            link_targets: Mutex::default(),
        })
    }

    /// A file is searched only once, and a link brings in a file from outside only if the link is
    /// named.
    fn should_follow(&self, link: &FoundFile<'_>) -> Result<bool, SkipReason> {
        let project = self.context.project();
        if !link.is_named && !link.path.starts_with(project) && !link.path.starts_with(&self.start)
        {
            return Err(SkipReason::LinkOutwards);
        }
        let is_listed =
            lock(&self.top_matches).files.contains_key(&walk::display_name(link.path, project));
        Ok(!is_listed && lock(&self.link_targets).insert(link.path.into()))
    }

    fn search_file(
        &self,
        file: FoundFile<'_>,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
    ) -> Result<(), SkipReason> {
        if !lock(&self.top_matches).wants(&file.name)
            || file.is_link && !self.should_follow(&file)?
        {
            return Ok(());
        }
        let opened = match retry_blocking(&self.context.cancel, || std::fs::File::open(file.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };

        let detection =
            if file.is_named { BinaryDetection::none() } else { BinaryDetection::convert(0) };
        searcher.set_binary_detection(detection);
        let mut sink = FileSink {
            matcher,
            secrets: &self.context.workspace.host_env.secrets,
            file: &opened,
            path: file.name,
            limit: self.limit,
            file_matches: FileMatches::default(),
            is_binary: false,
            skipped: None,
        };
        let reader = CancellableReader { file: &opened, context: &self.context };
        let searched = searcher.search_reader(matcher, reader, &mut sink);
        lock(&self.top_matches).add(sink.path, sink.file_matches);
        searched?;

        // Only likely files are sampled, so that a search of many files reads each once.
        let has_pdf_name = pdf::has_pdf_name(file.path);
        if sink.skipped != Some(SkipReason::BinaryThatMatches) && (has_pdf_name || file.is_named) {
            let mut sample = [0; SAMPLE_BYTES];
            let length = opened.read_at(&mut sample, 0)?;
            if pdf::is_pdf(&sample[..length], has_pdf_name) {
                return Err(SkipReason::Pdf);
            }
        }
        sink.skipped.map_or(Ok(()), Err)
    }
}

impl Visitor for Search {
    fn for_thread(&self) -> impl FnMut(FoundFile<'_>) -> Result<(), SkipReason> {
        let mut builder = SearcherBuilder::new();
        builder.heap_limit(Some(MAX_LINE_BYTES));
        builder.before_context(self.context_lines).after_context(self.context_lines);
        let mut searcher = builder.build();
        let matcher = self.matcher.clone();
        move |file| self.search_file(file, &mut searcher, &matcher)
    }
}

/// As in ripgrep, a glob with no slash matches a name in any folder.
fn at_any_depth(glob: &str) -> Vec<String> {
    match (glob.contains('/'), glob.strip_prefix('!')) {
        (true, _) => vec![glob.into()],
        (false, Some(rest)) => vec![format!("!**/{rest}")],
        // The first pattern names a file such as `.env`, which is then searched even if it is
        // ignored.
        (false, None) => vec![glob.into(), format!("**/{glob}")],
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

/// The matches in one file.
#[derive(Default)]
struct FileMatches {
    matches: Vec<Match>,
    bytes: usize,
    /// The context lines for the next match.
    before: Vec<String>,
}

/// The first matches in path order, so that the result does not depend on the timing of threads.
#[derive(Default)]
struct TopMatches {
    limit: usize,
    files: BTreeMap<String, FileMatches>,
    count: usize,
    bytes: usize,
    /// Once the limit is exceeded, the last path that can still be in the result.
    cutoff: Option<String>,
}

impl TopMatches {
    fn wants(&self, path: &str) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| path < cutoff)
    }

    /// Adds one file's matches, and drops the last files for as long as the others exceed the
    /// limit.
    fn add(&mut self, path: String, file_matches: FileMatches) {
        if file_matches.matches.is_empty() {
            return;
        }
        self.count += file_matches.matches.len();
        self.bytes += file_matches.bytes;
        self.files.insert(path, file_matches);

        while exceeds_limit(self.count, self.bytes, self.limit)
            && let Some(last) = self.files.last_entry()
        {
            let count_without_last = self.count - last.get().matches.len();
            let bytes_without_last = self.bytes - last.get().bytes;
            if !exceeds_limit(count_without_last, bytes_without_last, self.limit) {
                self.cutoff = Some(last.key().clone());
                break;
            }
            self.count = count_without_last;
            self.bytes = bytes_without_last;
            last.remove();
        }
    }
}

fn exceeds_limit(count: usize, bytes: usize, limit: usize) -> bool {
    count > limit || bytes > MAX_RESULT_BYTES
}

struct FileSink<'a> {
    matcher: &'a RegexMatcher,
    secrets: &'a Secrets,
    file: &'a std::fs::File,
    path: String,
    limit: usize,
    file_matches: FileMatches,
    /// Whether a NUL has been read. The lines from there on are not shown.
    is_binary: bool,
    /// Why the search of the file was abandoned, if it was.
    skipped: Option<SkipReason>,
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        if self.file.metadata()?.len() > MAX_BINARY_BYTES {
            self.skipped = Some(SkipReason::LargeBinary);
        }
        Ok(self.skipped.is_none())
    }

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.is_binary {
            self.skipped = Some(SkipReason::BinaryThatMatches);
            return Ok(false);
        }

        let line = masked_if_long(found.bytes(), self.secrets);
        let mut match_start = 0;
        if line.len() > LINE_CHARS
            && let Ok(Some(range)) = self.matcher.find(&line)
        {
            match_start = range.start();
        }
        let text = excerpt(&line, match_start);

        let file_matches = &mut self.file_matches;
        file_matches.bytes += text.len();
        file_matches.matches.push(Match {
            path: self.path.clone(),
            line: found.line_number().unwrap_or(1),
            text,
            before: std::mem::take(&mut file_matches.before),
            after: Vec::new(),
        });
        Ok(!exceeds_limit(file_matches.matches.len(), file_matches.bytes, self.limit))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        let text = excerpt(&masked_if_long(line.bytes(), self.secrets), 0);
        let file_matches = &mut self.file_matches;
        file_matches.bytes += text.len();
        match (line.kind(), file_matches.matches.last_mut()) {
            (SinkContextKind::After, Some(last)) => last.after.push(text),
            _ => file_matches.before.push(text),
        }
        Ok(true)
    }
}

/// Masks a line before it is cut, because an excerpt could hold an unrecognisable part of a secret.
fn masked_if_long<'a>(line: &'a [u8], secrets: &Secrets) -> Cow<'a, [u8]> {
    if line.len() > LINE_CHARS { secrets.masked_bytes(line) } else { line.into() }
}

/// The line, or if it is long, the part around byte `offset`.
fn excerpt(line: &[u8], offset: usize) -> String {
    let left = String::from_utf8_lossy(&line[..offset]);
    let right = String::from_utf8_lossy(&line[offset..]);
    let right = right.trim_end_matches(['\r', '\n']);

    let room = LINE_CHARS - text::head(right, LINE_CHARS * 3 / 4).chars().count();
    let start = text::tail(&left, room);
    let end = text::head(right, LINE_CHARS - start.chars().count());

    let mark = |cut: usize| if cut > 0 { format!("[…{cut} bytes…]") } else { String::new() };
    let excerpt =
        format!("{}{start}{end}{}", mark(left.len() - start.len()), mark(right.len() - end.len()));
    if excerpt.contains('\0') { excerpt.replace('\0', "\u{fffd}") } else { excerpt }
}

/// Lets an interrupt end the search of a huge file.
struct CancellableReader<'a> {
    file: &'a std::fs::File,
    context: &'a Context,
}

impl io::Read for CancellableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.check_cancelled().map_err(io::Error::other)?;
        self.file.read(buffer)
    }
}
