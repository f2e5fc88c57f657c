//! `factory audit`: measures the parts of the first request, and finds faults in its instructions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::journal::{self, Reader};
use troupe_actors::{
    Autonomy, Event, ModelName, Outcome, PromptPreview, RuntimeOptions, SessionOptions, Verdict,
    text,
};

use super::{quote_passages, review_proposals};
use crate::error::{Error, Result};
use crate::execution::agents::AnalystAgents;
use crate::execution::{FactoryProgress, RunContext};
use crate::proposal::{
    self, Change, Draft, Edit, Instructions, Proposal, ProposalStore, principles,
};
use crate::report::{Document, StepResult, Tone, format};
use crate::runs::{RESULT_FILE, Run, Variant};
use crate::session_stats::variant_name;
use crate::verdict::Metric;

#[derive(Serialize, Deserialize)]
pub(crate) struct Audit {
    model: ModelName,
    /// The size of each part of the first request.
    budget: Vec<RequestPart>,
    pub(crate) proposals: Vec<Proposal>,
    /// How many faults were dropped, because their quotations are not in the passages.
    unsupported: usize,
    /// Why no agent could review the passages.
    problem: Option<String>,
}

/// A part of the first request.
#[derive(Serialize, Deserialize)]
struct RequestPart {
    name: String,
    characters: usize,
    /// An estimate.
    tokens: u64,
}

impl RequestPart {
    fn measure(name: String, text: &str) -> Self {
        Self { name, characters: text.chars().count(), tokens: text::estimate_tokens(text) }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Faults {
    faults: Vec<Fault>,
}

#[derive(Deserialize, JsonSchema)]
struct Fault {
    kind: FaultKind,
    /// The words at fault, exactly as they stand
    quotes: Vec<String>,
    /// What is wrong, and what it may lead the agent to do
    explanation: String,
    metric: Metric,
    edits: Vec<Edit>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FaultKind {
    Repeated,
    Contradictory,
    Unclear,
}

impl Fault {
    /// Whether the fault has quotations, and all of them are in `passages`.
    fn is_supported_by(&self, passages: &str) -> bool {
        let is_found = |quote: &String| !quote.trim().is_empty() && passages.contains(quote.trim());
        !self.quotes.is_empty() && self.quotes.iter().all(is_found)
    }

    fn into_draft(self) -> Draft {
        let mut hypothesis =
            format!("{}\nThese are {}:", self.explanation, variant_name(self.kind));
        for quote in &self.quotes {
            hypothesis += &format!("\n“{}”", quote.trim());
        }
        let change = Change { edits: self.edits, ..Change::default() };
        Draft { hypothesis, metric: self.metric, change }
    }
}

pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    model: &Option<ModelName>,
    analyst: &Option<ModelName>,
) -> Result<Audit> {
    if let Some(finished) = run.read(RESULT_FILE)? {
        return Ok(finished);
    }
    let preview = context.preview_prompt(model.as_ref())?;
    let mut audit = Audit {
        model: preview.setup.model.clone(),
        budget: run
            .load_or_compute("budget.json", measure_first_request(context, &preview))
            .await?,
        proposals: Vec::new(),
        unsupported: 0,
        problem: None,
    };

    let analyst = analyst.clone().or(model.clone());
    match audit.find_faults(&AnalystAgents { context, run, model: &analyst }, preview).await {
        Ok(()) => run.write(RESULT_FILE, &audit)?,
        // The measurements are still worth reporting.
        Err(Error::Failed(problem)) => audit.problem = Some(problem),
        Err(error) => return Err(error),
    }
    Ok(audit)
}

async fn measure_first_request(
    context: &RunContext<'_>,
    preview: &PromptPreview,
) -> Result<Vec<RequestPart>> {
    let mut parts = vec![RequestPart::measure("system prompt".into(), &preview.setup.system)];
    for tool in &preview.setup.tools {
        // The Script tool's description ends with the declarations of the tools that scripts call.
        let (guide, declarations) =
            tool.description.split_once("declare const tools").unwrap_or((&tool.description, ""));
        let definition = format!("{guide}{}", tool.schema);
        parts.push(RequestPart::measure(format!("tool {}", tool.name), &definition));
        if !declarations.is_empty() {
            parts.push(RequestPart::measure(
                format!("tools declared in {}", tool.name),
                declarations,
            ));
        }
    }

    for event in events_before_first_request(context, &preview.setup.model).await? {
        if let Event::Note(note) = event {
            parts.push(RequestPart::measure(
                format!("note: {}", variant_name(note.topic)),
                &note.text,
            ));
        }
    }
    Ok(parts)
}

/// Runs a real session in the project, with a rule that stops it before its first request is sent.
async fn events_before_first_request(
    context: &RunContext<'_>,
    model: &ModelName,
) -> Result<Vec<Event>> {
    let add_stop_rule = |options: RuntimeOptions| {
        options.rule(|_| Some(Verdict::Stop("it was only measured".into())))
    };
    let runtime = context.start_runtime(&Variant::default(), &[], add_stop_rule).await?;
    let options = SessionOptions::default().cwd(&context.request.project).model(model.clone());
    let session = runtime.open(options.auto(Autonomy::Medium).scratch()).await?;
    let run_result = session.run("hi").await;

    // The journal is removed even if the run or the reading failed.
    let files = context.store.find(session.id().as_str())?;
    session.stop().await?;
    let records: Result<Vec<_>, _> = Reader::open(&files)?.collect();
    journal::remove(&files)?;
    run_result?;
    Ok(records?.into_iter().map(|record| record.event).collect())
}

impl Audit {
    async fn find_faults(
        &mut self,
        agents: &AnalystAgents<'_>,
        preview: PromptPreview,
    ) -> Result<()> {
        let context = agents.context;
        let previews = [preview];
        let instructions = Instructions::read(context)?;
        context.send_progress(FactoryProgress::Step("reading the instructions".into())).await;
        let passages = quote_passages(&previews) + &instructions.to_prompt();
        let prompt =
            [include_str!("../prompts/auditor.md"), principles::PROMPT, &passages].join("\n");
        let answers = agents.ask::<Faults>("audit", vec![prompt]).await?;

        let mut proposals = Vec::new();
        for fault in answers.into_iter().flatten().flat_map(|answer| answer.faults) {
            if fault.is_supported_by(&passages) {
                proposals.push(Proposal::new(fault.into_draft(), agents.run.id.clone()));
            } else {
                self.unsupported += 1;
            }
        }

        review_proposals(agents, "review", &mut proposals, &previews, &instructions).await?;
        let store = ProposalStore::new(&context.env.root);
        for proposal in proposals {
            self.proposals.push(store.save(proposal)?);
        }
        Ok(())
    }
}

impl StepResult for Audit {
    const KIND: &str = "audit";

    fn describe(&self, _: &Run, document: &mut Document) {
        let total = RequestPart {
            name: "in all".into(),
            characters: self.budget.iter().map(|part| part.characters).sum(),
            tokens: self.budget.iter().map(|part| part.tokens).sum(),
        };
        let rows = self.budget.iter().chain([&total]).map(|part| {
            let share = format::percent(part.characters as f64 / total.characters as f64);
            let cells =
                [part.name.clone(), part.characters.to_string(), part.tokens.to_string(), share];
            (Tone::Plain, cells)
        });
        document.heading(format!("The first request to {}, before the prompt", self.model));
        document.table(["Part", "Characters", "Tokens, about", "Share"], rows);

        proposal::report::add_sections(document, &self.proposals);
        if self.unsupported > 0 {
            let faults = text::count(self.unsupported, "fault");
            document.text(format!("Left out {faults} whose quotations are not in the text."));
        } else if self.proposals.is_empty() && self.problem.is_none() {
            document.text("The model found nothing repeated, contradictory or unclear.");
        }
    }

    fn outcome(&self) -> Outcome {
        self.problem.clone().map_or(Outcome::Done, |message| Outcome::Failed { message })
    }
}
