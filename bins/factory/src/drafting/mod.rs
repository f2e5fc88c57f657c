//! The two steps in which agents draft proposals, and the review that both steps apply.

pub(crate) mod audit;
pub(crate) mod propose;

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_actors::PromptPreview;

use crate::error::Result;
use crate::execution::agents::{AnalystAgents, quote_section};
use crate::proposal::principles::{self, Principle};
use crate::proposal::{Instructions, Proposal};

#[derive(Deserialize, JsonSchema)]
struct Review {
    breaches: Vec<Breach>,
}

#[derive(Deserialize, JsonSchema)]
struct Breach {
    principle: Principle,
    why: String,
}

/// Quotes the models and passages of `previews` for an agent's prompt, leaving out duplicates.
fn quote_passages(previews: &[PromptPreview]) -> String {
    let mut sections = Vec::new();
    for PromptPreview { setup, sections: passages, .. } in previews {
        let effort = setup.effort.map_or("unset".into(), |effort| effort.to_string());
        let settings = format!("tool_mode: {}, effort: {effort}", setup.tool_mode);
        let model = quote_section("model", &setup.model.to_string(), &settings);
        let passages =
            passages.iter().map(|passage| quote_section("passage", &passage.key, &passage.text));
        for section in [model].into_iter().chain(passages) {
            if !sections.contains(&section) {
                sections.push(section);
            }
        }
    }
    sections.concat()
}

fn format_proposal(Proposal { hypothesis, change, .. }: &Proposal) -> String {
    format!("{hypothesis}\n{:#}", serde_json::json!(change))
}

/// Sets the objections of each proposal. Code checks first, and an agent reviews what passes.
async fn review_proposals(
    agents: &AnalystAgents<'_>,
    fleet_name: &str,
    proposals: &mut [Proposal],
    previews: &[PromptPreview],
    instructions: &Instructions,
) -> Result<()> {
    let mut to_review = Vec::new();
    let mut prompts = Vec::new();
    for proposal in proposals {
        proposal.objections = match proposal.change.apply(previews, instructions) {
            Ok(changes) => principles::find_violations(proposal, &changes),
            Err(why) => vec![format!("it does not apply: {why}")],
        };
        if proposal.objections.is_empty() {
            let section = quote_section("proposal", &proposal.id, &format_proposal(proposal));
            prompts.push(
                [include_str!("../prompts/reviewer.md"), principles::PROMPT, &section].join("\n"),
            );
            to_review.push(proposal);
        }
    }

    let reviews = agents.ask::<Review>(fleet_name, prompts).await?;
    for (proposal, review) in to_review.into_iter().zip(reviews) {
        proposal.objections = match review {
            Ok(Review { breaches }) => {
                breaches.iter().map(|breach| breach.principle.objection(&breach.why)).collect()
            }
            Err(why) => vec![format!("it could not be reviewed: {why}")],
        };
    }
    Ok(())
}
