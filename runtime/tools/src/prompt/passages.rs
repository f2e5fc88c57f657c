//! The prefix, as the pieces of text that a profile can replace.

use troupe_core::ToolMode;
use troupe_core::config::Profile;

use super::{SYSTEM, advice_on_calling, own_prompt};
use crate::Toolbox;
use crate::control::{JOBS, JOBS_GUIDE, SCRIPT, SCRIPT_GUIDE};

/// A piece of what every request begins with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passage {
    /// The key of a profile that replaces it, such as `prompt` or `tool_descriptions.Grep`.
    pub key: String,
    /// Its text, with any placeholders.
    pub text: String,
    /// The file in Troupe's source that it is, unless a profile has replaced it.
    pub source: Option<String>,
}

impl Passage {
    fn new(key: &str, own: Option<&str>, (file, built_in): (&str, &str)) -> Self {
        let source = own.is_none().then(|| format!("runtime/tools/src/{file}.md"));
        Self { key: key.into(), text: own.unwrap_or(built_in).trim().into(), source }
    }
}

impl Toolbox {
    /// What a model with `profile` is told in `mode`, by the built-in prompt and tools.
    pub fn passages(mode: ToolMode, profile: &Profile) -> Vec<Passage> {
        let is_direct = mode == ToolMode::Direct;
        let advice = if is_direct { "prompt/direct_mode" } else { "prompt/script_mode" };
        let extra = profile.extra_prompt.as_deref().unwrap_or_default();
        let mut passages = vec![
            Passage::new("prompt", own_prompt(profile), ("prompt/system", SYSTEM)),
            Passage::new("calling", profile.calling.as_deref(), (advice, advice_on_calling(mode))),
            Passage::new("extra_prompt", Some(extra), Default::default()),
        ];
        let mut describe = |tool: &str, built_in: (&str, &str)| {
            let own = profile.tool_descriptions.get(tool).map(String::as_str);
            passages.push(Passage::new(&format!("tool_descriptions.{tool}"), own, built_in));
        };
        if !is_direct {
            describe(SCRIPT, ("prompt/script_tool", SCRIPT_GUIDE));
        }
        describe(JOBS, ("prompt/jobs_tool", JOBS_GUIDE));
        for (tool, description) in Self::default().descriptions() {
            describe(tool, (&format!("builtin/{}", snake_case(tool)), description));
        }
        passages
    }
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && snake.ends_with(char::is_lowercase) {
            snake.push('_');
        }
        snake.push(letter);
    }
    snake.to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_passage_is_the_file_that_it_names() {
        let modes = [ToolMode::Direct, ToolMode::Script];
        for passage in modes.iter().flat_map(|&mode| Toolbox::passages(mode, &Profile::default())) {
            let read = |file| std::fs::read_to_string(format!("../../{file}")).unwrap();
            let text = passage.source.map(read).unwrap_or_default();
            assert_eq!(text.trim(), passage.text, "{}", passage.key);
        }
    }
}
