//! Splitting a script into its program and its raw blocks, and pointing at its lines.

use std::collections::HashMap;

/// The name that engines give the program in stack traces.
pub(crate) const FILE_NAME: &str = "script";

/// A script, taken apart.
#[derive(Debug, PartialEq)]
pub(crate) struct Source<'a> {
    pub(crate) code: &'a str,
    pub(crate) blocks: Vec<(&'a str, &'a str)>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("two raw blocks are named `{0}`; give each its own name")]
pub(crate) struct DuplicateBlock(String);

impl<'a> Source<'a> {
    /// The program ends at the first opener after which there are only blocks and blank lines.
    pub(crate) fn parse(script: &'a str) -> Result<Self, DuplicateBlock> {
        let lines: Vec<&str> = script.split_inclusive('\n').collect();
        let mut starts = vec![script.len(); lines.len() + 1];
        // Going backwards finds each opener's closer, and whether only blocks follow, in one pass.
        let mut closers = HashMap::new();
        let mut opened = vec![None; lines.len()];
        let mut only_blocks = vec![true; lines.len() + 1];
        for (index, line) in lines.iter().enumerate().rev() {
            starts[index] = starts[index + 1] - line.len();
            opened[index] = opener(line).and_then(|name| Some((name, *closers.get(name)?)));
            only_blocks[index] = match opened[index] {
                Some((_, closer)) => only_blocks[closer + 1],
                None => line.trim().is_empty() && only_blocks[index + 1],
            };
            closers.extend(closer(line).map(|name| (name, index)));
        }

        let first = (0..lines.len()).find(|&index| opened[index].is_some() && only_blocks[index]);
        let mut index = first.unwrap_or(lines.len());
        let mut source = Self { code: &script[..starts[index]], blocks: Vec::new() };
        let mut names = std::collections::HashSet::new();
        while index < lines.len() {
            if let Some((name, closer)) = opened[index] {
                if !names.insert(name) {
                    return Err(DuplicateBlock(name.into()));
                }
                source.blocks.push((name, &script[starts[index + 1]..starts[closer]]));
                index = closer;
            }
            index += 1;
        }
        Ok(source)
    }

    /// The program as a function. The prefix shares its first line, so line numbers are unchanged.
    pub(crate) fn as_function(&self) -> String {
        format!("(async function () {{{}\n}})", self.code)
    }

    /// `message`, then the innermost of the program's lines in `stack`, then any hint.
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

    fn hint(&self, message: &str, line: &str) -> Option<String> {
        let hides_text = ["const text ", "let text ", "var text "];
        let outside = ["require", "process", "fetch", "Buffer", "Deno", "Bun"];
        let undefined =
            message.strip_suffix(" is not defined").and_then(|it| it.rsplit(' ').next());
        if let Some(name) = opener(line) {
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
        } else if let Some(name) = undefined.filter(|name| {
            name.starts_with(char::is_uppercase) && line.contains(&format!("{name}({{"))
        }) {
            Some(format!("If that is a tool, call it as `tools.{name}`."))
        } else if line.contains("text(") && hides_text.iter().any(|it| self.code.contains(it)) {
            Some("Your variable `text` hides the function text(); rename it.".into())
        } else if line.trim_start().starts_with("import ")
            || undefined.is_some_and(|name| outside.contains(&name))
        {
            Some("A Script has no modules, files or network of its own; use `tools`.".into())
        } else {
            None
        }
    }
}

fn opener(line: &str) -> Option<&str> {
    without_newline(line).strip_prefix("<<<").filter(|name| is_name(name))
}

fn closer(line: &str) -> Option<&str> {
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
            let (mut script, mut blocks) = (code.clone(), Vec::new());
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
            let inked = |text: &str| String::from_iter(text.split_whitespace());
            prop_assert_eq!(inked(&rejoined), inked(&script));
        }
    }
}
