//! `factory audit`: what the first request is made of, and the instructions in it that are at fault.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::journal::{
    Reader, {self},
};
use troupe_actors::{Autonomy, Event, ModelName, Outcome, SessionOptions, Verdict, Wording, text};

use crate::agents::Panel;
use crate::conduct::name_of;
use crate::error::{Error, Result};
use crate::proposal::{Change, Draft, Edit, Instructions, Proposal, Shelf, principles};
use crate::report::{Document, Findings, Tone, figures};
use crate::runs::{RESULT, Run};
use crate::verdict::Metric;
use crate::work::Work;
use crate::{News, Variant, propose};

#[derive(Serialize, Deserialize)]
pub(crate) struct Audit {
    model: ModelName,
    budget: Vec<Part>,
    pub(crate) proposals: Vec<Proposal>,
    /// Faults whose quotations are not in the passages.
    unsupported: usize,
    /// Why no model has read them, if none has.
    problem: Option<String>,
}

/// A part of the first request.
#[derive(Serialize, Deserialize)]
struct Part {
    name: String,
    characters: usize,
    /// An estimate.
    tokens: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Faults {
    faults: Vec<Fault>,
}

#[derive(Deserialize, JsonSchema)]
struct Fault {
    kind: Kind,
    /// The words at fault, exactly as they stand
    quotes: Vec<String>,
    /// What is wrong, and what it may lead the agent to do
    explanation: String,
    metric: Metric,
    edits: Vec<Edit>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Repeated,
    Contradictory,
    Unclear,
}

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    model: &Option<ModelName>,
    analyst: &Option<ModelName>,
) -> Result<Audit> {
    if let Some(finished) = run.read(RESULT)? {
        return Ok(finished);
    }
    let wording = work.wording(model)?;
    let budget = run.once("budget.json", first_request(work, &wording)).await?;
    let mut audit = Audit {
        model: wording.setup.model.clone(),
        budget,
        proposals: Vec::new(),
        unsupported: 0,
        problem: None,
    };
    let analyst = &analyst.clone().or(model.clone());
    match audit.find_faults(&Panel { work, run, model: analyst }, wording).await {
        // The budget is worth having all the same.
        Err(Error::Failed(problem)) => audit.problem = Some(problem),
        found => found.and_then(|()| run.write(RESULT, &audit))?,
    }
    Ok(audit)
}

/// Has a real session in the project come as far as its first request, which a rule then stops.
async fn first_request(work: &Work<'_>, wording: &Wording) -> Result<Vec<Part>> {
    let stop = |options: troupe_actors::RuntimeOptions| {
        options.rule(|_| Some(Verdict::Stop("it was only measured".into())))
    };
    let runtime = work.runtime_for(&Variant::default(), &[], stop).await?;
    let options =
        SessionOptions::default().cwd(&work.order.project).model(wording.setup.model.clone());
    let session = runtime.open(options.auto(Autonomy::Medium).scratch()).await?;
    let ran = session.run("hi").await;
    let files = work.store.find(session.id().as_str())?;
    session.stop().await?;
    let events = Reader::open(&files)?
        .map(|it| it.map(|record| record.event))
        .collect::<Result<Vec<_>, _>>();
    journal::remove(&files)?;
    ran?;

    let part = |name: String, text: &str| Part {
        name,
        characters: text.chars().count(),
        tokens: text::tokens(text),
    };
    let mut parts = vec![part("system prompt".into(), &wording.setup.system)];
    for tool in &wording.setup.tools {
        let (guide, declared) =
            tool.description.split_once("declare const tools").unwrap_or((&tool.description, ""));
        parts.push(part(format!("tool {}", tool.name), &format!("{guide}{}", tool.schema)));
        parts.extend(
            (!declared.is_empty())
                .then(|| part(format!("tools declared in {}", tool.name), declared)),
        );
    }
    for event in events? {
        if let Event::Note(note) = event {
            parts.push(part(format!("note: {}", name_of(note.topic)), &note.text));
        }
    }
    Ok(parts)
}

impl Audit {
    async fn find_faults(&mut self, panel: &Panel<'_>, wording: Wording) -> Result<()> {
        let (work, wordings) = (panel.work, [wording]);
        let instructions = Instructions::read(work)?;
        work.tell(News::Step("reading the instructions".into())).await;
        let passages = propose::shown(&wordings) + &instructions.shown();
        let prompt = [include_str!("prompts/auditor.md"), principles::TEXT, &passages].join("\n");
        let answers = panel.ask::<Faults>("audit", vec![prompt]).await?;
        let mut proposals = Vec::new();
        for Fault { kind, quotes, explanation, metric, edits } in
            answers.into_iter().flatten().flat_map(|it| it.faults)
        {
            let is_there = |it: &String| !it.trim().is_empty() && passages.contains(it.trim());
            if quotes.is_empty() || !quotes.iter().all(is_there) {
                self.unsupported += 1;
                continue;
            }
            let quotes = String::from_iter(quotes.iter().map(|it| format!("\n“{}”", it.trim())));
            let hypothesis = format!("{explanation}\nThese are {}:{quotes}", name_of(kind));
            let draft = Draft { hypothesis, metric, change: Change { edits, ..Change::default() } };
            proposals.push(Proposal::new(draft, panel.run.id.clone()));
        }
        propose::vet(panel, "review", &mut proposals, &wordings, &instructions).await?;
        let shelf = Shelf::of(work.factory);
        self.proposals = proposals.into_iter().map(|it| shelf.keep(it)).collect::<Result<_>>()?;
        Ok(())
    }
}

impl Findings for Audit {
    const KIND: &str = "audit";

    fn describe(&self, _: &Run, document: &mut Document) {
        let characters = self.budget.iter().map(|it| it.characters).sum();
        let all = Part {
            name: "in all".into(),
            characters,
            tokens: self.budget.iter().map(|it| it.tokens).sum(),
        };
        let rows = self.budget.iter().chain([&all]).map(|it| {
            let share = figures::percent(it.characters as f64 / characters as f64);
            (
                Tone::Plain,
                [it.name.clone(), it.characters.to_string(), it.tokens.to_string(), share],
            )
        });
        document.heading(format!("The first request to {}, before the prompt", self.model));
        document.table(["Part", "Characters", "Tokens, about", "Share"], rows);
        propose::describe(document, &self.proposals);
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
