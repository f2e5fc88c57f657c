//! Converts untrusted HTML to Markdown, in bounded time, memory and stack.

use std::cell::Cell;
use std::io;

use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::Tracer;
use markup5ever_rcdom::{Handle, RcDom};

const SKIPPED_TAGS: [&str; 7] =
    ["head", "script", "style", "noscript", "svg", "template", "iframe"];
/// The conversion recurses into each open element.
const MAX_OPEN_ELEMENTS: usize = 400;
const STACK_BYTES: usize = 64 << 20;
/// Each tag can make the parser search or recreate every open element.
const MAX_PARSER_WORK: usize = 4_000_000;
const STEP_BYTES: usize = 256;

/// Converts `html` on a thread with a large stack. A page that nests too deeply is cut.
pub(crate) fn to_markdown(html: &str) -> io::Result<String> {
    let convert = || {
        let safe_part = &html[..safe_length(html)];
        let converter = htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.into()).build();
        let note = if safe_part.len() < html.len() {
            "\n[Cut here: the page is nested too deeply.]"
        } else {
            ""
        };
        Ok(converter.convert(safe_part)? + note)
    };

    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, convert)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// How many bytes of `html` can be parsed within the limits.
fn safe_length(html: &str) -> usize {
    let mut parser = html5ever::parse_document(RcDom::default(), Default::default());
    let mut start = 0;
    let mut work = 0;
    while start < html.len() {
        let step = &html[start..html.ceil_char_boundary(start + STEP_BYTES)];
        parser.process(step.into());

        let open = HandleCounter::default();
        parser.tokenizer.sink.trace_handles(&open);
        work += open.0.get() * step.matches('<').count();
        if open.0.get() > MAX_OPEN_ELEMENTS || work > MAX_PARSER_WORK {
            break;
        }
        start += step.len();
    }
    start
}

/// Counts the elements that the parser holds open.
#[derive(Default)]
struct HandleCounter(Cell<usize>);

impl Tracer for HandleCounter {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}
