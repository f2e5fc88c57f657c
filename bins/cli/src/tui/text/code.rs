//! Highlighted code.

use synoptic::{Highlighter, TokOpt};

use super::theme::{ACCENT, FAINT, GOOD, PLAIN, WARN};
use super::{Row, one_line, piece, row};

/// Past these, colours would cost more time than they save.
const LONGEST_LINE: usize = 300;
const MOST_LINES: usize = 1000;

/// Remembers the last block, so that one which is still growing costs only its new lines.
#[derive(Default)]
pub(crate) struct Code {
    language: String,
    engine: Option<Highlighter>,
    source: String,
    rows: Vec<Row>,
}

impl Code {
    /// A row for each line, however long. One that has no end yet is left plain.
    pub(crate) fn rows(&mut self, language: &str, source: &str) -> Vec<Row> {
        if language != self.language || !source.starts_with(&self.source) {
            let engine = synoptic::from_extension(extension(&language.to_lowercase()), 4);
            *self = Self { language: language.into(), engine, ..Self::default() };
        }
        let (whole, open) = source.split_at(source.rfind('\n').map_or(0, |end| end + 1));
        for line in whole[self.source.len()..].lines() {
            let row = self.highlight(&one_line(line));
            self.rows.push(row);
        }
        whole.clone_into(&mut self.source);
        self.rows.iter().cloned().chain((!open.is_empty()).then(|| row(PLAIN, open))).collect()
    }

    fn highlight(&mut self, line: &str) -> Row {
        let Some(engine) = self.engine.as_mut().filter(|_| self.rows.len() < MOST_LINES) else {
            return row(PLAIN, line);
        };
        let is_long = line.len() > LONGEST_LINE;
        engine.append(if is_long { "" } else { line });
        if is_long || line.is_empty() {
            return row(PLAIN, line);
        }
        let paint = |token| match token {
            TokOpt::None(text) => piece(PLAIN, text),
            TokOpt::Some(text, kind) => match kind.as_str() {
                "comment" => piece(FAINT, text),
                "string" | "character" | "insertion" => piece(GOOD, text),
                "keyword" | "kw" | "tag" | "heading" | "header" | "deletion" => piece(WARN, text),
                "digit" | "boolean" | "function" | "macro" | "key" | "table" => piece(ACCENT, text),
                _ => piece(PLAIN, text),
            },
        };
        engine.line(self.rows.len(), line).into_iter().map(paint).collect()
    }
}

/// The highlighter knows a language by its files' extension.
fn extension(language: &str) -> &str {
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
        #![proptest_config(crate::tui::text::tests::seeded())]

        #[test]
        fn colours_change_no_character(
            language in "rust|python|js|sh|json|yaml|toml|html|md|c|go|nothing",
            source in "(fn|if|x| |\t|\n|\"|'|`|\\\\|/\\*|\\*/|//|#|\\$\\{|\\}|f\"|\\{|<|>|1|語|é|🦀){0,60}\n",
        ) {
            let rows = Code::default().rows(&language, &source);
            let shown = Vec::from_iter(rows.iter().map(ToString::to_string));
            prop_assert_eq!(shown, Vec::from_iter(source.lines().map(one_line)));
        }
    }
}
