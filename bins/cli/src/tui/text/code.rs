//! Syntax highlighting.

use synoptic::{Highlighter, TokOpt};

use super::theme::{ACCENT, FAINT, GOOD, PLAIN, WARN};
use super::{Row, StyledSpan, row, sanitize_line, styled_span};

/// Longer lines, and the lines after this many, stay plain, since highlighting them is too slow.
const MAX_LINE_BYTES: usize = 300;
const MAX_LINES: usize = 1000;
const TAB_WIDTH: usize = 4;

/// Highlights blocks of code. It caches the last block, so a growing block costs only its new lines.
#[derive(Default)]
pub(crate) struct CodeHighlighter {
    language: String,
    /// `None` for an unknown language.
    highlighter: Option<Highlighter>,
    /// The complete lines that `rows` was made from.
    source: String,
    rows: Vec<Row>,
}

impl CodeHighlighter {
    /// Returns one row for each line, however long. A last line without a newline stays plain.
    pub(crate) fn rows(&mut self, language: &str, source: &str) -> Vec<Row> {
        if language != self.language || !source.starts_with(&self.source) {
            let highlighter =
                synoptic::from_extension(file_extension(&language.to_lowercase()), TAB_WIDTH);
            *self = Self { language: language.into(), highlighter, ..Self::default() };
        }

        let last_line_start = source.rfind('\n').map_or(0, |newline| newline + 1);
        let (complete, unfinished) = source.split_at(last_line_start);
        for line in complete[self.source.len()..].lines() {
            let row = self.highlight_next_line(&sanitize_line(line));
            self.rows.push(row);
        }
        complete.clone_into(&mut self.source);

        let mut rows = self.rows.clone();
        if !unfinished.is_empty() {
            rows.push(row(PLAIN, unfinished));
        }
        rows
    }

    fn highlight_next_line(&mut self, line: &str) -> Row {
        let index = self.rows.len();
        let Some(highlighter) = self.highlighter.as_mut().filter(|_| index < MAX_LINES) else {
            return row(PLAIN, line);
        };
        if line.is_empty() || line.len() > MAX_LINE_BYTES {
            // The highlighter must still count the line.
            highlighter.append("");
            return row(PLAIN, line);
        }
        highlighter.append(line);
        highlighter.line(index, line).into_iter().map(style_token).collect()
    }
}

fn style_token(token: TokOpt) -> StyledSpan {
    match token {
        TokOpt::None(text) => styled_span(PLAIN, text),
        TokOpt::Some(text, kind) => match kind.as_str() {
            "comment" => styled_span(FAINT, text),
            "string" | "character" | "insertion" => styled_span(GOOD, text),
            "keyword" | "kw" | "tag" | "heading" | "header" | "deletion" => styled_span(WARN, text),
            "digit" | "boolean" | "function" | "macro" | "key" | "table" => {
                styled_span(ACCENT, text)
            }
            _ => styled_span(PLAIN, text),
        },
    }
}

/// The highlighter identifies a language by its file extension.
fn file_extension(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" | "python3" => "py",
        "javascript" | "jsx" | "mjs" | "node" => "js",
        "typescript" => "ts",
        "shell" | "zsh" | "console" => "sh",
        "golang" => "go",
        "csharp" | "c#" => "cs",
        "kotlin" => "kt",
        "haskell" => "hs",
        "perl" | "pl" => "pm",
        "jsonc" | "jsonl" => "json",
        "patch" => "diff",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tui::text::tests::seeded_config())]

        #[test]
        fn colours_change_no_character(
            language in "rust|python|js|sh|json|yaml|toml|html|md|c|go|nothing",
            source in "(fn|if|x| |\t|\n|\"|'|`|\\\\|/\\*|\\*/|//|#|\\$\\{|\\}|f\"|\\{|<|>|1|語|é|🦀){0,60}\n",
        ) {
            let rows = CodeHighlighter::default().rows(&language, &source);
            let shown = Vec::from_iter(rows.iter().map(ToString::to_string));
            prop_assert_eq!(shown, Vec::from_iter(source.lines().map(sanitize_line)));
        }
    }
}
