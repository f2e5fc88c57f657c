//! A stranger's HTML as Markdown, in bounded time, memory and stack.

use std::cell::Cell;
use std::io;

use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::Tracer;
use markup5ever_rcdom::{Handle, RcDom};

const SKIPPED: [&str; 7] = ["head", "script", "style", "noscript", "svg", "template", "iframe"];
/// The conversion recurses into each open element.
const MOST_OPEN: usize = 400;
const STACK_BYTES: usize = 64 << 20;
/// Each tag can make the parser search, or make again, every open element.
const MOST_WORK: usize = 4_000_000;
const STEP_BYTES: usize = 256;

pub(crate) fn from_html(html: &str) -> io::Result<String> {
    let convert = || {
        let tame = &html[..tame_length(html)];
        let converter = htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED.into()).build();
        let note = if tame.len() < html.len() {
            "\n[Cut here: the page is nested too deeply.]"
        } else {
            ""
        };
        Ok(converter.convert(tame)? + note)
    };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, convert)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// How much of `html` stays within the limits.
fn tame_length(html: &str) -> usize {
    let mut parser = html5ever::parse_document(RcDom::default(), Default::default());
    let (mut start, mut work) = (0, 0);
    while start < html.len() {
        let step = &html[start..html.ceil_char_boundary(start + STEP_BYTES)];
        parser.process(step.into());
        let open = Counter::default();
        parser.tokenizer.sink.trace_handles(&open);
        work += open.0.get() * step.matches('<').count();
        if open.0.get() > MOST_OPEN || work > MOST_WORK {
            break;
        }
        start += step.len();
    }
    start
}

#[derive(Default)]
struct Counter(Cell<usize>);

impl Tracer for Counter {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}
