//! Parses a shell command into a list of everything that it would do.
//!
//! The grammar is tree-sitter's, which differs from bash's in corner cases. Syntax that is not
//! known to mean the same to both is [`Unparsable`]. Such a command is left to the sandbox, unless
//! a rule may match it.

mod outline;
mod split;
mod syntax;
mod walk;
mod word;

use std::cell::Cell;
use std::ops::ControlFlow;

pub use split::split_command;
use tree_sitter::{ParseOptions, Parser};
pub(crate) use word::{Word, WordKind};

use self::outline::Outline;

/// The parser is given this many bytes at a time.
const CHUNK_BYTES: usize = 64;
/// The parser is stopped after it has read the text about this many times.
const MAX_PASSES: usize = 50;

/// One thing that a command does. Actions are listed in the order in which bash performs them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ShellAction {
    /// A program and its arguments.
    Run(Vec<Word>),
    /// A variable is set, and perhaps exported to programs.
    Set {
        name: String,
        exported: bool,
    },
    Read(Word),
    Write(Word),
    /// Text may be run as code, as arithmetic does with a variable's value. Holds the reason.
    Evaluate(&'static str),
    /// A subshell begins. A `cd` inside it lasts until it ends.
    EnterSubshell,
    ExitSubshell,
}

/// Why a command's behaviour cannot be determined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unparsable(pub(crate) &'static str);

/// Looks up the variables whose values are known before the command runs.
pub(crate) type KnownVariables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn parse(
    source: &str,
    known: KnownVariables<'_>,
) -> Result<Vec<ShellAction>, Unparsable> {
    let mut parser = Parser::new();
    let language = tree_sitter_bash::LANGUAGE.into();
    parser.set_language(&language).or(Err(Unparsable("the parser did not start")))?;
    let Outline { text, documents } = Outline::from_source(source);
    let reads = Cell::new(0);
    let is_over_budget = || reads.get() > (text.len() / CHUNK_BYTES + 100) * MAX_PASSES;
    let mut read = |offset, _| {
        reads.set(reads.get() + 1);
        let rest = text.get(offset..).filter(|_| !is_over_budget()).unwrap_or_default();
        &rest[..rest.len().min(CHUNK_BYTES)]
    };
    let mut on_progress =
        |_: &_| if is_over_budget() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = ParseOptions::new().progress_callback(&mut on_progress);
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    let tree = tree.filter(|_| !is_over_budget()).ok_or(Unparsable("it is too intricate"))?;

    syntax::check(tree.root_node(), &text, &documents)?;
    walk::parts(tree.root_node(), source, &documents, known)
}
