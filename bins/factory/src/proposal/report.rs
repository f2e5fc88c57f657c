//! How reports show proposals.

use troupe_actors::text;

use super::{Edit, Proposal};
use crate::report::{Block, Document, Tone};
use crate::session_stats::variant_name;

/// Adds a table with a row for each proposal.
pub(crate) fn add_table(document: &mut Document, proposals: &[Proposal]) {
    let rows = proposals.iter().map(|proposal| {
        let (tone, state) = match proposal.tests.last() {
            Some(test) => {
                (test.verdict.tone(), format!("{} in {}", variant_name(test.verdict), test.run))
            }
            None if proposal.objections.is_empty() => (Tone::Plain, "untested".into()),
            None => (Tone::Bad, "refused".into()),
        };
        let hypothesis = text::first_line(&proposal.hypothesis, 80);
        (tone, [proposal.id.clone(), state, variant_name(proposal.metric), hypothesis])
    });
    document.table(["Proposal", "State", "Metric", "Hypothesis"], rows);
}

/// Adds a section for each proposal, with its whole change.
pub(crate) fn add_sections(document: &mut Document, proposals: &[Proposal]) {
    for Proposal { id, hypothesis, metric, change, objections, .. } in proposals {
        let models = if change.models.is_empty() {
            "every model".into()
        } else {
            change.models.join(" and ")
        };
        document.heading(format!("Proposal {id}")).text(hypothesis);
        document.text(format!("It is for {models}, and should move: {}.", variant_name(metric)));

        for edit in &change.edits {
            document.add(Block::Diff(format_edit(edit)));
        }
        if !change.profile.is_empty() {
            document.code(toml::to_string(&change.profile).unwrap_or_default());
        }

        if objections.is_empty() {
            document.text(format!("To test it: troupe factory test {id}"));
        } else {
            document.text_with_tone(Tone::Bad, format!("Refused.\n{}", objections.join("\n")));
        }
    }
}

fn format_edit(edit: &Edit) -> String {
    let mut diff = format!("{}\n", edit.passage);
    diff.extend(edit.old.lines().map(|line| format!("- {line}\n")));
    diff.extend(edit.new.lines().map(|line| format!("+ {line}\n")));
    diff
}
