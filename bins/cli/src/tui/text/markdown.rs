//! Markdown as rows, for a complete text or for one that is still streaming.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};

use super::code::CodeHighlighter;
use super::theme::{ACCENT, FAINT, PLAIN, STRONG};
use super::{Row, StyledSpan, row, styled_span, table, wrap};

/// More text can still change this many of the last rows.
const UNSTABLE_ROWS: usize = 6;
/// Deeper nesting is not indented further, since it would leave no room for the text.
const MAX_MARGINS: usize = 8;

/// Renders a growing text, and emits each row once, as soon as more text can no longer change it.
#[derive(Default)]
pub(crate) struct MarkdownStream {
    /// The byte offset of the first block that may still grow.
    block_offset: usize,
    /// How many rows of that block have been emitted.
    emitted_rows: usize,
    /// The width of the emitted rows. The block keeps it, or `emitted_rows` would be wrong.
    width: usize,
    code: CodeHighlighter,
}

impl MarkdownStream {
    /// Returns the rows that have become final since the last call, and the rows that may change.
    pub(crate) fn advance(&mut self, text: &str, is_complete: bool, width: usize) -> [Vec<Row>; 2] {
        if self.emitted_rows == 0 {
            self.width = width;
        }
        let text = &text[self.block_offset..];
        let MarkdownRenderer { mut rows, blocks, last_table, .. } =
            MarkdownRenderer::render(text, self.width, &mut self.code);

        // Until its first line is complete, a block may turn out to be part of the previous block.
        let has_complete_line = |block: &BlockStart| text[block.offset..].contains('\n');
        let last_block = blocks.into_iter().rfind(has_complete_line).unwrap_or_default();
        let stable_rows = rows.len().saturating_sub(UNSTABLE_ROWS);
        let final_rows = if is_complete {
            rows.len()
        } else if last_table.end > stable_rows {
            // A later row of the table may still widen a column.
            stable_rows.min(last_table.start)
        } else {
            stable_rows
        };
        let final_rows = final_rows.max(last_block.row).max(self.emitted_rows).min(rows.len());

        let unfinished = rows.split_off(final_rows);
        let newly_final = rows.split_off(self.emitted_rows.min(final_rows));
        self.block_offset += text[..last_block.offset].rfind('\n').map_or(0, |newline| newline + 1);
        self.emitted_rows = final_rows - last_block.row;
        [newly_final, unfinished]
    }
}

/// Renders a complete text, after one blank row. Code is not wrapped, so that it can be copied.
pub(crate) fn rows(text: &str, width: usize) -> Vec<Row> {
    MarkdownRenderer::render(text, width, &mut CodeHighlighter::default()).rows
}

#[derive(Default)]
struct MarkdownRenderer {
    width: usize,
    rows: Vec<Row>,
    /// The start of each top-level block.
    blocks: Vec<BlockStart>,
    /// The range of the last table in `rows`.
    last_table: Range<usize>,
    /// The prefix for the next row from each enclosing list item and quote.
    margins: Vec<StyledSpan>,
    /// The next number of each enclosing list, or `None` for a list with bullets.
    list_numbers: Vec<Option<u64>>,
    /// The style of each enclosing tag.
    styles: Vec<Style>,
    /// The inline text that has not been wrapped into `rows` yet.
    line: Row,
    /// The URL of each enclosing link.
    link_urls: Vec<String>,
    table_cells: Vec<Vec<Row>>,
    table_alignments: Vec<Alignment>,
    code_block: Option<CodeBlock>,
}

#[derive(Default)]
struct BlockStart {
    /// A byte offset in the text.
    offset: usize,
    row: usize,
}

#[derive(Default)]
struct CodeBlock {
    language: String,
    source: String,
}

impl MarkdownRenderer {
    fn render(text: &str, width: usize, code: &mut CodeHighlighter) -> Self {
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let mut renderer = Self { width, ..Self::default() };
        for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
            let is_top_level = renderer.styles.is_empty();
            if is_top_level {
                renderer.blocks.push(BlockStart { offset: range.start, row: renderer.rows.len() });
                renderer.rows.push(Row::default());
            }
            renderer.handle_event(event, code);
        }
        renderer
    }

    fn handle_event(&mut self, event: Event<'_>, code: &mut CodeHighlighter) {
        match event {
            Event::Start(tag) => self.start_tag(tag),
            Event::End(tag) => self.end_tag(tag, code),
            Event::Text(text) if let Some(block) = &mut self.code_block => block.source += &text,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(PLAIN, &text)
            }
            Event::Code(text) => self.write(ACCENT, &text),
            // Soft breaks are kept, because models break lines on purpose.
            Event::SoftBreak | Event::HardBreak => self.write(PLAIN, "\n"),
            Event::TaskListMarker(is_done) => {
                self.write(FAINT, if is_done { "[x] " } else { "[ ] " })
            }
            Event::Rule => {
                self.flush_line();
                self.add_rows([row(FAINT, "───")]);
            }
            _ => {}
        }
    }

    fn start_tag(&mut self, tag: Tag<'_>) {
        let style = match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => STRONG,
            Tag::Emphasis => PLAIN.add_modifier(Modifier::ITALIC),
            Tag::Strikethrough => PLAIN.add_modifier(Modifier::CROSSED_OUT),
            Tag::Link { .. } | Tag::Image { .. } => PLAIN.add_modifier(Modifier::UNDERLINED),
            _ => PLAIN,
        };
        self.styles.push(self.current_style().patch(style));

        match tag {
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::TableCell => {}
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link_urls.push(dest_url.into_string())
            }
            // The line can only hold a task's checkbox here, which belongs on the same row.
            Tag::Paragraph => {}
            block => self.start_block(block),
        }
    }

    fn start_block(&mut self, tag: Tag<'_>) {
        self.flush_line();
        match tag {
            Tag::List(first_number) => self.list_numbers.push(first_number),
            Tag::Item => {
                let marker = match self.list_numbers.last_mut() {
                    Some(Some(number)) => {
                        let marker = format!("{number}. ");
                        *number += 1;
                        marker
                    }
                    _ => "• ".into(),
                };
                self.margins.push(styled_span(PLAIN, marker));
            }
            Tag::BlockQuote(_) => self.margins.push(styled_span(FAINT, "│ ")),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',']).next().unwrap_or_default().into();
                self.code_block = Some(CodeBlock { language, source: String::new() });
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code_block = Some(CodeBlock::default()),
            Tag::Table(alignments) => self.table_alignments = alignments,
            Tag::TableHead | Tag::TableRow => self.table_cells.push(Vec::new()),
            _ => {}
        }
    }

    fn end_tag(&mut self, tag: TagEnd, code: &mut CodeHighlighter) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let url = self.link_urls.pop().unwrap_or_default();
                if self.line.spans.last().is_none_or(|label| label.content != url) {
                    self.write(FAINT, &format!(" ({url})"));
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                if let Some(cells) = self.table_cells.last_mut() {
                    cells.push(cell);
                }
            }
            TagEnd::Table => {
                let start = self.rows.len();
                let cells = std::mem::take(&mut self.table_cells);
                self.add_rows(table::render(&cells, &self.table_alignments, self.text_width()));
                self.last_table = start..self.rows.len();
            }
            TagEnd::CodeBlock => {
                let CodeBlock { language, source } = self.code_block.take().unwrap_or_default();
                self.add_rows([row(FAINT, format!("```{language}"))]);
                self.add_rows(code.rows(&language, &source));
                self.add_rows([row(FAINT, "```")]);
            }
            TagEnd::List(_) => {
                self.list_numbers.pop();
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush_line();
                // An empty item, such as a bare `42.`, still shows its marker.
                if tag == TagEnd::Item && self.margins.last().is_some_and(is_list_marker) {
                    self.add_rows([Row::default()]);
                }
                self.margins.pop();
            }
            _ => self.flush_line(),
        }
    }

    fn current_style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    /// The width that the margins leave.
    fn text_width(&self) -> usize {
        self.width
            .saturating_sub(self.margins.iter().take(MAX_MARGINS).map(StyledSpan::width).sum())
    }

    fn write(&mut self, style: Style, text: &str) {
        self.line.push_span(styled_span(self.current_style().patch(style), text));
    }

    fn flush_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        if let Some(last) = line.spans.last_mut() {
            last.content = last.content.trim_end_matches('\n').to_owned().into();
            self.add_rows(wrap(&line, self.text_width()));
        }
    }

    fn add_rows(&mut self, rows: impl IntoIterator<Item = Row>) {
        for mut row in rows {
            row.spans.splice(..0, self.margins.iter().take(MAX_MARGINS).cloned());
            self.rows.push(row);
            // Only an item's first row shows its marker.
            for margin in self.margins.iter_mut().filter(|margin| is_list_marker(margin)) {
                *margin = styled_span(PLAIN, " ".repeat(margin.width()));
            }
        }
    }
}

/// Whether `margin` is a list item's bullet or number.
fn is_list_marker(margin: &StyledSpan) -> bool {
    margin.style == PLAIN && !margin.content.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BLOCKS: [&str; 9] = [
        "# A heading",
        "Some **bold** and `code`, a [link](https://example.com) and 日本語のテキスト.",
        "one two three four five six seven eight nine ten one two three four five six seven eight nine ten one two three four five six seven eight nine ten one two three four five six seven eight nine ten",
        "- a\n- b\n  - c\n  - d\n- e\n- f\n- g\n- h\n- [x] i",
        "1. first\n\n2. second\n\n   more\n\n3. third",
        "```\na\nb\n\nc\nd\ne\nf\ng\nh\n```",
        "| a | b |\n|---|---|\n| 1 | 2 |\n| 1 | 2 |\n| 1 | 2 |\n| 1 | 2 |\n| 1 | 2 |\n| 1 | 2 |\n| much wider | 2 |",
        "> quoted\n> twice",
        "---",
    ];

    proptest! {
        #![proptest_config(crate::tui::text::tests::seeded_config())]

        #[test]
        fn a_streamed_text_gives_the_same_rows_as_the_complete_text(
            blocks in proptest::collection::vec(proptest::sample::select(&BLOCKS), 1..5),
            step in 1..40usize, width in 20..70usize,
        ) {
            let text = blocks.join("\n\n");
            let mut stream = MarkdownStream::default();
            let mut emitted = Vec::new();
            for (end, _) in text.char_indices().step_by(step) {
                emitted.extend(stream.advance(&text[..end], false, width)[0].clone());
            }
            emitted.extend(stream.advance(&text, true, width)[0].clone());
            prop_assert_eq!(emitted, rows(&text, width));
        }
    }

    #[test]
    fn what_only_looks_like_markup_is_still_shown() {
        for (text, shown) in
            [("42.", "42. "), ("Vec<String>", "Vec<String>"), ("<div>\nx\n</div>", "<div>x</div>")]
        {
            assert_eq!(String::from_iter(rows(text, 40).iter().map(ToString::to_string)), shown);
        }
    }
}
