//! Markdown as rows, whole or while it is still being written.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};

use super::code::Code;
use super::theme::{ACCENT, FAINT, PLAIN, STRONG};
use super::{Piece, Row, piece, row, table, wrap};

/// More text can still change so many of the last rows.
const OPEN_ROWS: usize = 6;
/// Margins past this would leave no room for the text.
const DEEPEST: usize = 8;

/// Gives each row of a growing text once, as soon as more text can no longer change it.
#[derive(Default)]
pub(crate) struct Stream {
    /// Where the block starts that is not yet over, and how many of its rows have been given.
    offset: usize,
    given: usize,
    /// What those were wrapped to. The count holds for no other.
    width: usize,
    code: Code,
}

impl Stream {
    /// The rows that have settled since the last time, and those that may yet change.
    pub(crate) fn advance(&mut self, text: &str, is_whole: bool, width: usize) -> [Vec<Row>; 2] {
        if self.given == 0 {
            self.width = width;
        }
        let text = &text[self.offset..];
        let Sheet { mut rows, blocks, table, .. } = Sheet::of(text, self.width, &mut self.code);
        // Until its first line is whole, a block may turn out to belong to the one before.
        let (offset, start) =
            blocks.into_iter().rfind(|(at, _)| text[*at..].contains('\n')).unwrap_or_default();
        let settled = match rows.len().saturating_sub(OPEN_ROWS) {
            _ if is_whole => rows.len(),
            // Any later row may widen a column.
            old if table.end > old => old.min(table.start),
            old => old,
        };
        let settled = settled.max(start).max(self.given).min(rows.len());
        let open = rows.split_off(settled);
        let fresh = rows.split_off(self.given.min(settled));
        self.offset += text[..offset].rfind('\n').map_or(0, |end| end + 1);
        self.given = settled - start;
        [fresh, open]
    }
}

/// The rows of a whole text, the first of them blank. Code is not wrapped, so that it can be copied.
pub(crate) fn rows(text: &str, width: usize) -> Vec<Row> {
    Sheet::of(text, width, &mut Code::default()).rows
}

#[derive(Default)]
struct Sheet {
    width: usize,
    rows: Vec<Row>,
    /// Where each outermost block starts, in the text and in the rows.
    blocks: Vec<(usize, usize)>,
    /// The rows of the last table.
    table: Range<usize>,
    /// What stands before the next row, for each list item and quote that it is in.
    margins: Vec<Piece>,
    /// The next number of each list that it is in.
    lists: Vec<Option<u64>>,
    styles: Vec<Style>,
    line: Row,
    links: Vec<String>,
    cells: Vec<Vec<Row>>,
    alignments: Vec<Alignment>,
    /// The language and text of the code block that it is in.
    code: Option<(String, String)>,
}

impl Sheet {
    fn of(text: &str, width: usize, code: &mut Code) -> Self {
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let (mut sheet, mut depth) = (Self { width, ..Self::default() }, 0);
        for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
            if depth == 0 {
                sheet.blocks.push((range.start, sheet.rows.len()));
                sheet.rows.push(Row::default());
            }
            match event {
                Event::Start(tag) => {
                    depth += 1;
                    sheet.open(tag);
                }
                Event::End(tag) => {
                    depth -= 1;
                    sheet.close(tag, code);
                }
                Event::Text(text) if let Some((_, source)) = &mut sheet.code => *source += &text,
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    sheet.write(PLAIN, &text)
                }
                Event::Code(text) => sheet.write(ACCENT, &text),
                // Models break lines where they mean to.
                Event::SoftBreak | Event::HardBreak => sheet.write(PLAIN, "\n"),
                Event::TaskListMarker(is_done) => {
                    sheet.write(FAINT, if is_done { "[x] " } else { "[ ] " })
                }
                Event::Rule => {
                    sheet.end_line();
                    sheet.add([row(FAINT, "───")]);
                }
                _ => {}
            }
        }
        sheet
    }

    fn open(&mut self, tag: Tag<'_>) {
        let with = |modifier| PLAIN.add_modifier(modifier);
        let style = match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => STRONG,
            Tag::Emphasis => with(Modifier::ITALIC),
            Tag::Strikethrough => with(Modifier::CROSSED_OUT),
            Tag::Link { .. } | Tag::Image { .. } => with(Modifier::UNDERLINED),
            _ => PLAIN,
        };
        self.styles.push(self.style().patch(style));
        match tag {
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::TableCell => return,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return self.links.push(dest_url.into_string());
            }
            // Only a task's box can stand before it.
            Tag::Paragraph => return,
            _ => self.end_line(),
        }
        match tag {
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|it| std::mem::replace(it, *it + 1));
                self.margins.push(piece(PLAIN, number.map_or("• ".into(), |it| format!("{it}. "))));
            }
            Tag::BlockQuote(_) => self.margins.push(piece(FAINT, "│ ")),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',']).next().unwrap_or_default();
                self.code = Some((language.into(), String::new()));
            }
            Tag::CodeBlock(_) => self.code = Some(Default::default()),
            Tag::Table(alignments) => self.alignments = alignments,
            Tag::TableHead | Tag::TableRow => self.cells.push(Vec::new()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd, code: &mut Code) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().unwrap_or_default();
                if self.line.spans.last().is_none_or(|words| words.content != url) {
                    self.write(FAINT, &format!(" ({url})"));
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.cells.last_mut().into_iter().for_each(|cells| cells.push(cell.clone()));
            }
            TagEnd::Table => {
                let (start, cells) = (self.rows.len(), std::mem::take(&mut self.cells));
                self.add(table::rows(&cells, &self.alignments, self.room()));
                self.table = start..self.rows.len();
            }
            TagEnd::CodeBlock => {
                let (language, source) = self.code.take().unwrap_or_default();
                self.add([row(FAINT, format!("```{language}"))]);
                self.add(code.rows(&language, &source));
                self.add([row(FAINT, "```")]);
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                // An item with nothing in it, such as a bare `42.`, still has its mark.
                if tag == TagEnd::Item && self.margins.last().is_some_and(is_mark) {
                    self.add([Row::default()]);
                }
                self.margins.pop();
            }
            _ => self.end_line(),
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().take(DEEPEST).map(Piece::width).sum())
    }

    fn write(&mut self, style: Style, text: &str) {
        self.line.push_span(piece(self.style().patch(style), text));
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        if let Some(last) = line.spans.last_mut() {
            last.content = last.content.trim_end_matches('\n').to_owned().into();
            self.add(wrap(&line, self.room()));
        }
    }

    fn add(&mut self, rows: impl IntoIterator<Item = Row>) {
        for mut row in rows {
            row.spans.splice(..0, self.margins.iter().take(DEEPEST).cloned());
            self.rows.push(row);
            for margin in self.margins.iter_mut().filter(|it| is_mark(it)) {
                *margin = piece(PLAIN, " ".repeat(margin.width()));
            }
        }
    }
}

/// Whether `margin` is a list item's bullet or number, which only its first row has.
fn is_mark(margin: &Piece) -> bool {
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
        #![proptest_config(crate::tui::text::tests::seeded())]

        #[test]
        fn a_text_that_streams_settles_into_the_rows_of_the_whole(
            blocks in proptest::collection::vec(proptest::sample::select(&BLOCKS), 1..5),
            step in 1..40usize, width in 20..70usize,
        ) {
            let (text, mut stream, mut given) = (blocks.join("\n\n"), Stream::default(), Vec::new());
            for (end, _) in text.char_indices().step_by(step) {
                given.extend(stream.advance(&text[..end], false, width)[0].clone());
            }
            given.extend(stream.advance(&text, true, width)[0].clone());
            prop_assert_eq!(given, rows(&text, width));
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
