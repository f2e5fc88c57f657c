//! Tells a program's answer from the echo of what was typed.

/// The part of `shown` that follows the echo of `typed_line`, or all of it if there is no echo.
pub(super) fn text_after_echo<'a>(shown: &'a str, typed_line: &str) -> &'a str {
    let typed = with_single_spaces(typed_line);
    if typed.is_empty() {
        return shown;
    }

    let mut end = 0;
    for line in shown.split_inclusive('\n') {
        end += line.len();
        let line = with_single_spaces(line);
        let prompt = line.strip_suffix(&typed);
        if prompt.is_some_and(|prompt| !prompt.ends_with(char::is_alphanumeric)) {
            return &shown[end..];
        }
    }
    let is_partial_echo = typed.starts_with(&with_single_spaces(shown));
    if is_partial_echo { "" } else { shown }
}

/// The screen shows a tab as spaces, and drops the blanks at the end of a line.
fn with_single_spaces(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_echo_and_what_came_before_it_are_left_out() {
        for (shown, typed, answer) in [
            ("(Pdb) next\n-> x\n(Pdb) \n", "next\r", "-> x\n(Pdb) \n"),
            ("hello\nhello\n", "hello\r", "hello\n"),
            ("a    b\nc\n", "a\tb\r", "c\n"),
            ("echo DONE; sl\n", "echo DONE; sleep 1\r", ""),
            ("\nReady\n", "y\r", "\nReady\n"),
            ("\n> \n", "\r", "\n> \n"),
        ] {
            assert_eq!(text_after_echo(shown, typed), answer);
        }
    }
}
