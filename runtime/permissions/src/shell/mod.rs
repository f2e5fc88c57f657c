//! From the text of a shell command to all that it would do.
//!
//! The grammar is tree-sitter's, which differs from bash's at the edges. Whatever is not known to
//! mean the same to both is [`Unreadable`], and is left to the sandbox unless a rule may be about it.

mod outline;
mod syntax;
mod walk;
mod word;

use std::cell::Cell;
use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, Parser};
pub(crate) use word::{Kind, Word};

use self::outline::Outline;

/// The parser is fed so many bytes at a time, and is stopped if it goes over the text too often.
const CHUNK: usize = 64;
const MOST_PASSES: usize = 50;

/// One thing that a command does. They come in the order in which bash does them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    /// A program and its arguments.
    Run(Vec<Word>),
    /// A variable is set, and perhaps handed to programs.
    Set {
        name: String,
        exported: bool,
    },
    Read(Word),
    Write(Word),
    /// Text may be run as code, for this reason, as arithmetic does with a variable's value.
    Evaluate(&'static str),
    /// A shell of its own begins, whose `cd` ends with it.
    Enter,
    Leave,
}

/// Why it cannot be told what a command does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unreadable(pub(crate) &'static str);

/// The variables whose values are known beforehand.
pub(crate) type Known<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn parse(source: &str, known: Known<'_>) -> Result<Vec<Part>, Unreadable> {
    let mut parser = Parser::new();
    let language = tree_sitter_bash::LANGUAGE.into();
    parser.set_language(&language).or(Err(Unreadable("the parser did not start")))?;
    let (Outline { text, documents }, reads) = (Outline::of(source), Cell::new(0));
    let is_spent = || reads.get() > (text.len() / CHUNK + 100) * MOST_PASSES;
    let mut read = |offset, _| {
        reads.set(reads.get() + 1);
        let rest = text.get(offset..).filter(|_| !is_spent()).unwrap_or_default();
        &rest[..rest.len().min(CHUNK)]
    };
    let mut go_on =
        |_: &_| if is_spent() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = ParseOptions::new().progress_callback(&mut go_on);
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    let tree = tree.filter(|_| !is_spent()).ok_or(Unreadable("it is too intricate"))?;
    syntax::check(tree.root_node(), &text, &documents)?;
    walk::parts(tree.root_node(), source, &documents, known)
}
