//! `factory propose`: drafts a change for each finding, and reviews it against the principles.

use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, PromptPreview, text};

use super::{format_proposal, quote_passages, review_proposals};
use crate::error::{Error, Result};
use crate::execution::agents::{AnalystAgents, quote_section};
use crate::execution::{FactoryProgress, RunContext};
use crate::proposal::{self, Draft, Instructions, Proposal, ProposalStore, principles};
use crate::report::{Document, StepResult, Tone};
use crate::runs::{RESULT_FILE, Run};
use crate::session_stats::variant_name;
use crate::traces::Traces;

/// How many findings get a proposal, unless the user names some.
const DEFAULT_FINDINGS: usize = 3;
/// The most sessions of a finding that an agent is shown.
const MAX_SESSIONS_SHOWN: usize = 4;
/// The most proposals already tested that an agent is shown.
const MAX_TESTED_SHOWN: usize = 10;
/// A draft with objections is sent back, until this many drafts have been written.
const MAX_DRAFTS: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ProposeResult {
    pub(crate) proposals: Vec<Proposal>,
    /// Why some findings have no proposal.
    problems: Vec<String>,
}

/// A finding that still needs a proposal.
struct PendingDraft {
    /// The run and the number of the finding.
    origin: String,
    prompt: String,
}

pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    traces_id: Option<&str>,
    chosen: &[usize],
    analyst: &Option<ModelName>,
) -> Result<ProposeResult> {
    let agents = AnalystAgents { context, run, model: analyst };
    run.load_or_compute(RESULT_FILE, propose(&agents, traces_id, chosen)).await
}

async fn propose(
    agents: &AnalystAgents<'_>,
    traces_id: Option<&str>,
    chosen: &[usize],
) -> Result<ProposeResult> {
    let context = agents.context;
    let source = find_traces_run(agents, traces_id).await?;
    let traces: Traces = source.read_required(RESULT_FILE)?;
    let numbers = select_findings(&source, &traces, chosen)?;

    // A session's model may have no key on this machine.
    let mut previews: Vec<_> =
        traces.models.iter().filter_map(|model| context.preview_prompt(Some(model)).ok()).collect();
    if previews.is_empty() {
        previews.push(context.preview_prompt(agents.model.as_ref())?);
    }

    let store = ProposalStore::new(&context.env.root);
    let mut pending = first_prompts(&source, &traces, &numbers, &shared_prompt(&store, &previews))?;
    let mut result = ProposeResult::default();
    for round in 1..=MAX_DRAFTS {
        if pending.is_empty() {
            break;
        }
        let step = format!("drafting {}", text::count(pending.len(), "proposal"));
        context.send_progress(FactoryProgress::Step(step)).await;
        let prompts = pending.iter().map(|finding| finding.prompt.clone()).collect();
        let drafts = agents.ask::<Draft>(&format!("draft{round}"), prompts).await?;

        let mut answered = Vec::new();
        let mut proposals = Vec::new();
        for (finding, draft) in pending.drain(..).zip(drafts) {
            match draft {
                Ok(draft) => {
                    let mut proposal = Proposal::new(draft, finding.origin.clone());
                    proposal.seen = traces.seen.clone();
                    proposal.sources = traces.sources.clone();
                    proposals.push(proposal);
                    answered.push(finding);
                }
                Err(why) => result.problems.push(format!("{}: {why}", finding.origin)),
            }
        }

        let fleet_name = format!("review{round}");
        review_proposals(agents, &fleet_name, &mut proposals, &previews, &Instructions::default())
            .await?;
        for (mut finding, proposal) in answered.into_iter().zip(proposals) {
            if proposal.objections.is_empty() || round == MAX_DRAFTS {
                result.proposals.push(store.save(proposal)?);
            } else {
                finding.prompt += &quote_refused_draft(&proposal);
                pending.push(finding);
            }
        }
    }
    Ok(result)
}

/// The choice is stored, so that a resumed run reads the same findings.
async fn find_traces_run(agents: &AnalystAgents<'_>, id: Option<&str>) -> Result<Run> {
    let runs = agents.context.env.runs();
    let find = async {
        match runs.find_finished("traces", id)? {
            Some(run) => Ok(run.id),
            None => {
                Err(Error::Refused("there are no findings yet; run `troupe factory traces`".into()))
            }
        }
    };
    runs.find(&agents.run.load_or_compute("traces.json", find).await?)
}

/// Returns the numbers, counted from 1, of the findings to make proposals for.
fn select_findings(source: &Run, traces: &Traces, chosen: &[usize]) -> Result<Vec<usize>> {
    let valid = 1..=traces.findings.len();
    if chosen.is_empty() {
        return Ok(valid.take(DEFAULT_FINDINGS).collect());
    }
    if let Some(number) = chosen.iter().find(|number| !valid.contains(number)) {
        let count = text::count(traces.findings.len(), "finding");
        return Err(Error::Refused(format!(
            "there is no finding {number}; `{}` has {count}",
            source.id
        )));
    }
    Ok(chosen.to_vec())
}

/// Returns the start of the prompt, which is the same for every finding.
fn shared_prompt(store: &ProposalStore, previews: &[PromptPreview]) -> String {
    let (stored, _) = store.all();
    let tested = stored.iter().filter_map(|proposal| {
        let verdict = proposal.tests.last()?.verdict;
        Some(quote_section("already_tested", &variant_name(verdict), &proposal.hypothesis))
    });
    let tested: String = tested.take(MAX_TESTED_SHOWN).collect();
    let role = include_str!("../prompts/proposer.md");
    [role, principles::PROMPT, &quote_passages(previews), &tested].join("\n")
}

fn first_prompts(
    source: &Run,
    traces: &Traces,
    numbers: &[usize],
    shared_prompt: &str,
) -> Result<Vec<PendingDraft>> {
    let digests = Traces::digests(source)?;
    let mut pending = Vec::new();
    for number in numbers {
        let finding = &traces.findings[number - 1];
        let mut prompt = shared_prompt.to_owned();
        prompt += &quote_section("cause", &finding.name, &finding.explanation);
        let cited = digests.iter().filter(|digest| finding.sessions.contains(&digest.session));
        for digest in cited.take(MAX_SESSIONS_SHOWN) {
            prompt += &digest.quoted_for_prompt();
        }
        pending.push(PendingDraft { origin: format!("{}, finding {number}", source.id), prompt });
    }
    Ok(pending)
}

fn quote_refused_draft(proposal: &Proposal) -> String {
    let objections = proposal.objections.join("\n");
    let text = format!("{}\n\nObjections:\n{objections}", format_proposal(proposal));
    quote_section("refused_draft", "write a better one", &text)
}

impl StepResult for ProposeResult {
    const KIND: &str = "propose";

    fn describe(&self, _: &Run, document: &mut Document) {
        proposal::report::add_sections(document, &self.proposals);
        for problem in &self.problems {
            document.text_with_tone(Tone::Unsure, format!("No proposal for {problem}"));
        }
        if self.proposals.is_empty() && self.problems.is_empty() {
            document.text("There are no findings to make proposals of.");
        }
    }
}
