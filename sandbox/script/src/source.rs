//! Splits a script into its code and its raw blocks, and explains errors by source line.

use std::collections::{HashMap, HashSet};

/// The name that engines give the program in stack traces.
pub(crate) const FILE_NAME: &str = "script";

/// A script, split into JavaScript code and named raw blocks.
#[derive(Debug, PartialEq)]
pub(crate) struct Source<'a> {
    pub(crate) code: &'a str,
    pub(crate) blocks: Vec<(&'a str, &'a str)>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("two raw blocks are named `{0}`; give each its own name")]
pub(crate) struct DuplicateBlock(String);

impl<'a> Source<'a> {
    /// Splits `script`. The code ends at the first opener that is followed only by blocks and blank
    /// lines.
    pub(crate) fn parse(script: &'a str) -> Result<Self, DuplicateBlock> {
        let lines: Vec<&str> = script.split_inclusive('\n').collect();
        let mut line_offsets = vec![script.len(); lines.len() + 1];
        let mut nearest_closers = HashMap::new();
        // For each line that opens a block: the block's name and the index of its closing line.
        let mut block_at = vec![None; lines.len()];
        let mut only_blocks_from = vec![true; lines.len() + 1];

        // Going backwards finds each opener's closer, and whether only blocks follow, in one pass.
        for (index, line) in lines.iter().enumerate().rev() {
            line_offsets[index] = line_offsets[index + 1] - line.len();
            if let Some(name) = parse_opener(line)
                && let Some(&closing_line) = nearest_closers.get(name)
            {
                block_at[index] = Some((name, closing_line));
                only_blocks_from[index] = only_blocks_from[closing_line + 1];
            } else {
                only_blocks_from[index] = line.trim().is_empty() && only_blocks_from[index + 1];
            }
            if let Some(name) = parse_closer(line) {
                nearest_closers.insert(name, index);
            }
        }

        let first_block =
            (0..lines.len()).find(|&index| block_at[index].is_some() && only_blocks_from[index]);
        let mut index = first_block.unwrap_or(lines.len());
        let mut source = Self { code: &script[..line_offsets[index]], blocks: Vec::new() };
        let mut names = HashSet::new();
        while index < lines.len() {
            if let Some((name, closing_line)) = block_at[index] {
                if !names.insert(name) {
                    return Err(DuplicateBlock(name.into()));
                }
                let text = &script[line_offsets[index + 1]..line_offsets[closing_line]];
                source.blocks.push((name, text));
                index = closing_line;
            }
            index += 1;
        }
        Ok(source)
    }

    /// Wraps the code in a function. The prefix shares the first line, so line numbers are
    /// unchanged.
    pub(crate) fn as_function(&self) -> String {
        format!("(async function () {{{}\n}})", self.code)
    }

    /// Formats `message` with the innermost line of the program in `stack`, and a hint if one
    /// applies.
    pub(crate) fn explain(&self, message: &str, stack: &str) -> String {
        let Some((number, line)) = self.innermost_line(stack) else { return message.into() };
        let shown: String = line.trim().chars().take(200).collect();
        let hint = self.hint(message, line).map(|hint| format!("\n  {hint}")).unwrap_or_default();
        format!("{message}\n  at line {number}: {shown}{hint}")
    }

    fn innermost_line(&self, stack: &str) -> Option<(usize, &'a str)> {
        // V8 puts the message, which may say anything, before the frames.
        let mut frames = stack.lines().filter(|line| line.starts_with("    at "));
        let (_, place) = frames.find_map(|frame| frame.split_once(&format!("{FILE_NAME}:")))?;
        let number: usize = place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        // An unclosed bracket is noticed only on the wrapper's last line.
        (1..=number).zip(self.code.trim_end().lines()).last()
    }

    /// Recognizes the mistakes that models commonly make.
    fn hint(&self, message: &str, line: &str) -> Option<String> {
        let text_declarations = ["const text ", "let text ", "var text "];
        let node_globals = ["require", "process", "fetch", "Buffer", "Deno", "Bun"];
        let undefined_name =
            message.strip_suffix(" is not defined").and_then(|prefix| prefix.rsplit(' ').next());

        if let Some(name) = parse_opener(line) {
            Some(format!(
                "A raw block ends with the line `{name}>>>`, with no space around it, and \
                 only blocks may follow it."
            ))
        } else if self.code.trim_start().starts_with("```")
            || self.code.trim_start().starts_with("{\"")
        {
            Some("Send the JavaScript alone, with no Markdown fence or JSON around it.".into())
        } else if message.starts_with("SyntaxError") && !line.trim_start().starts_with("import ") {
            Some(
                "Check the brackets and quotes. It is plain JavaScript, with no type annotations."
                    .into(),
            )
        } else if let Some(name) = undefined_name.filter(|name| {
            name.starts_with(char::is_uppercase) && line.contains(&format!("{name}({{"))
        }) {
            Some(format!("If that is a tool, call it as `tools.{name}`."))
        } else if line.contains("text(")
            && text_declarations.iter().any(|declaration| self.code.contains(declaration))
        {
            Some("Your variable `text` hides the function text(); rename it.".into())
        } else if line.trim_start().starts_with("import ")
            || undefined_name.is_some_and(|name| node_globals.contains(&name))
        {
            Some("A Script has no modules, files or network of its own; use `tools`.".into())
        } else {
            None
        }
    }
}

fn parse_opener(line: &str) -> Option<&str> {
    without_newline(line).strip_prefix("<<<").filter(|name| is_name(name))
}

fn parse_closer(line: &str) -> Option<&str> {
    without_newline(line).strip_suffix(">>>").filter(|name| is_name(name))
}

fn without_newline(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_$-./".contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_program_ends_at_the_first_opener_followed_only_by_blocks() {
        let check = |script, code, blocks: &[(&str, &str)]| {
            assert_eq!(Source::parse(script), Ok(Source { code, blocks: blocks.to_vec() }));
        };
        check("f()", "f()", &[]);
        check("f()\n<<<a\nx\n\na>>>\n\n<<<b\nb>>>", "f()\n", &[("a", "x\n\n"), ("b", "")]);
        check("f()\r\n<<<a\r\nx\r\na>>>\r\n", "f()\r\n", &[("a", "x\r\n")]);
        check("<<<a\n<<<b\nb>>>\n a>>>\na>>>\n", "", &[("a", "<<<b\nb>>>\n a>>>\n")]);
        check("s = `\n<<<a\na>>>\n`\n<<<b\ny\nb>>>", "s = `\n<<<a\na>>>\n`\n", &[("b", "y\n")]);
        assert_eq!(Source::parse("<<<a\na>>>\n<<<a\na>>>"), Err(DuplicateBlock("a".into())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_fits_in_a_block(text in "((<<<[ab]|[ab]>>>|[`$\\\\{語 \r]{0,4})\n){0,12}") {
            let script = format!("f()\n<<<z\n{text}z>>>\n");
            let expected = Source { code: "f()\n", blocks: vec![("z", text.as_str())] };
            prop_assert_eq!(Source::parse(&script), Ok(expected));
        }

        #[test]
        fn blocks_come_back_in_order_whatever_lies_between(
            code in "([a-z(){} ]{0,8}\n){0,3}",
            parts in prop::collection::vec(("(\\PC{0,6}\r?\n){0,3}", "( ?\n){0,2}"), 0..5),
        ) {
            let names = Vec::from_iter((0..parts.len()).map(|index| format!("block{index}")));
            let mut script = code.clone();
            let mut blocks = Vec::new();
            for (name, (text, gap)) in names.iter().zip(&parts) {
                script += &format!("<<<{name}\n{text}{name}>>>\n{gap}");
                blocks.push((name.as_str(), text.as_str()));
            }
            prop_assert_eq!(Source::parse(&script), Ok(Source { code: &code, blocks }));
        }

        #[test]
        fn any_script_is_split_without_losing_a_line(
            script in "((<<<[abc]|[abc]>>>|\\PC{0,3})(\n|\r\n|\r|)){0,14}",
        ) {
            let Ok(source) = Source::parse(&script) else { return Ok(()) };
            let blocks = source.blocks.iter().map(|(name, text)| format!("<<<{name}{text}{name}>>>"));
            let rejoined = source.code.to_owned() + &String::from_iter(blocks);
            prop_assert!(script.starts_with(source.code));
            let without_whitespace = |text: &str| String::from_iter(text.split_whitespace());
            prop_assert_eq!(without_whitespace(&rejoined), without_whitespace(&script));
        }
    }
}
