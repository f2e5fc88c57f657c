//! The prompt, split into the sections that a profile can replace.

use troupe_core::model::Profile;
use troupe_core::{JOBS, SCRIPT, ToolMode};

use super::{JOBS_DESCRIPTION, SCRIPT_DESCRIPTION, SYSTEM, calling_advice, custom_prompt};

/// One section of the text that every request starts with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PromptSection {
    /// The profile key that replaces the section, such as `prompt` or `tool_descriptions.Grep`.
    pub key: String,
    /// The section's text, with its placeholders unfilled.
    pub text: String,
    /// The file in Troupe's source that holds the text, unless a profile has replaced the text.
    pub source: Option<String>,
}

impl PromptSection {
    /// The description of `tool`: the profile's, or else `default`, which comes from the file
    /// `source`.
    pub fn for_tool(tool: &str, profile: &Profile, default: &str, source: String) -> Self {
        let custom = profile.tool_descriptions.get(tool).map(String::as_str);
        Self::new(&format!("tool_descriptions.{tool}"), custom, default, source)
    }

    fn new(key: &str, custom: Option<&str>, default: &str, source: String) -> Self {
        Self {
            key: key.into(),
            text: custom.unwrap_or(default).trim().into(),
            source: custom.is_none().then_some(source),
        }
    }
}

/// The sections of the system prompt, followed by the descriptions of `Script` and `Jobs`.
pub fn sections(mode: ToolMode, profile: &Profile) -> Vec<PromptSection> {
    let source = |name: &str| format!("runtime/context/src/prompt/{name}.md");
    let is_direct = mode == ToolMode::Direct;
    let advice_source = source(if is_direct { "direct_mode" } else { "script_mode" });
    let extra = profile.extra_prompt.as_deref().unwrap_or_default();

    let mut sections = vec![
        PromptSection::new("prompt", custom_prompt(profile), SYSTEM, source("system")),
        PromptSection::new(
            "calling",
            profile.calling.as_deref(),
            calling_advice(mode),
            advice_source,
        ),
        PromptSection { key: "extra_prompt".into(), text: extra.trim().into(), source: None },
    ];
    if !is_direct {
        sections.push(PromptSection::for_tool(
            SCRIPT,
            profile,
            SCRIPT_DESCRIPTION,
            source("script_tool"),
        ));
    }
    sections.push(PromptSection::for_tool(JOBS, profile, JOBS_DESCRIPTION, source("jobs_tool")));
    sections
}
