//! `factory propose`: a change for each finding, held to the principles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, Wording, text};

use crate::News;
use crate::agents::{Panel, quoted};
use crate::conduct::name_of;
use crate::error::{Error, Result};
use crate::proposal::principles::{
    Principle, {self},
};
use crate::proposal::{Draft, Instructions, Proposal, Shelf};
use crate::report::{Block, Document, Findings, Tone};
use crate::runs::{RESULT, Run};
use crate::traces::Traces;
use crate::work::Work;

/// Unless the user names some.
const FINDINGS: usize = 3;
/// Of a finding's sessions, and of the proposals that have been tested, a proposer is shown so many.
const STORIES: usize = 4;
const EARLIER: usize = 10;
const DRAFTS: usize = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Proposed {
    pub(crate) proposals: Vec<Proposal>,
    /// Why a finding has none.
    problems: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    breaches: Vec<Breach>,
}

#[derive(Deserialize, JsonSchema)]
struct Breach {
    principle: Principle,
    why: String,
}

pub(crate) async fn run(
    work: &Work<'_>,
    run: &Run,
    traces: Option<&str>,
    chosen: &[usize],
    analyst: &Option<ModelName>,
) -> Result<Proposed> {
    run.once(RESULT, async {
        let find = async {
            let found = work.factory.runs().of_kind("traces", traces)?;
            found.map(|it| it.id).ok_or(Error::Refused(
                "there are no findings yet; run `troupe factory traces`".into(),
            ))
        };
        let source = work.factory.runs().named(&run.once("traces.json", find).await?)?;
        propose(&Panel { work, run, model: analyst }, &source, chosen).await
    })
    .await
}

async fn propose(panel: &Panel<'_>, source: &Run, chosen: &[usize]) -> Result<Proposed> {
    let (work, traces) = (panel.work, source.require::<Traces>(RESULT)?);
    let all = 1..=traces.findings.len();
    if let Some(number) = chosen.iter().find(|it| !all.contains(it)) {
        let has = text::count(traces.findings.len(), "finding");
        return Err(Error::Refused(format!(
            "there is no finding {number}; `{}` has {has}",
            source.id
        )));
    }
    let numbers = if chosen.is_empty() { all.take(FINDINGS).collect() } else { chosen.to_vec() };
    // A session's model may have no key here.
    let mut wordings =
        Vec::from_iter(traces.models.iter().filter_map(|it| work.wording(&Some(it.clone())).ok()));
    if wordings.is_empty() {
        wordings.push(work.wording(panel.model)?);
    }
    let (shelf, stories) = (Shelf::of(work.factory), Traces::stories(source)?);
    let tested =
        shelf.all().0.into_iter().filter_map(|it| Some((it.tests.last()?.verdict, it.hypothesis)));
    let tested = String::from_iter(
        tested.take(EARLIER).map(|(verdict, it)| quoted("already_tested", &name_of(verdict), &it)),
    );
    let common =
        [include_str!("prompts/proposer.md"), principles::TEXT, &shown(&wordings), &tested]
            .join("\n");
    let mut open = Vec::from_iter(numbers.into_iter().map(|number| {
        let finding = &traces.findings[number - 1];
        let cited =
            stories.iter().filter(|it| finding.sessions.contains(&it.session)).take(STORIES);
        let cause = quoted("cause", &finding.name, &finding.explanation);
        (number, common.clone() + &cause + &String::from_iter(cited.map(|it| it.shown())))
    }));
    let mut proposed = Proposed { proposals: Vec::new(), problems: Vec::new() };
    for round in 1..=DRAFTS {
        if !open.is_empty() {
            work.tell(News::Step(format!("drafting {}", text::count(open.len(), "proposal"))))
                .await;
        }
        let drafts = panel
            .ask::<Draft>(&format!("draft{round}"), open.iter().map(|it| it.1.clone()).collect())
            .await?;
        let (mut asked, mut proposals) = (Vec::new(), Vec::new());
        for ((number, prompt), draft) in open.drain(..).zip(drafts) {
            let origin = format!("{}, finding {number}", source.id);
            let Ok(draft) = draft.map_err(|why| proposed.problems.push(format!("{origin}: {why}")))
            else {
                continue;
            };
            let (seen, sources) = (traces.seen.clone(), traces.sources.clone());
            proposals.push(Proposal { seen, sources, ..Proposal::new(draft, origin) });
            asked.push((number, prompt));
        }
        vet(panel, &format!("review{round}"), &mut proposals, &wordings, &Instructions::default())
            .await?;
        for ((number, prompt), proposal) in asked.into_iter().zip(proposals) {
            if proposal.objections.is_empty() || round == DRAFTS {
                proposed.proposals.push(shelf.keep(proposal)?);
            } else {
                let refused = format!(
                    "{}\n\nObjections:\n{}",
                    in_words(&proposal),
                    proposal.objections.join("\n")
                );
                open.push((
                    number,
                    prompt + &quoted("refused_draft", "write a better one", &refused),
                ));
            }
        }
    }
    Ok(proposed)
}

/// The passages of `wordings` for an agent to read, each once.
pub(crate) fn shown(wordings: &[Wording]) -> String {
    let mut parts = Vec::new();
    for Wording { setup, passages, .. } in wordings {
        let effort = setup.effort.map_or("unset".into(), |it| it.to_string());
        let model = quoted(
            "model",
            &setup.model.to_string(),
            &format!("tool_mode: {}, effort: {effort}", setup.tool_mode),
        );
        for part in [model]
            .into_iter()
            .chain(passages.iter().map(|it| quoted("passage", &it.key, &it.text)))
        {
            parts.extend((!parts.contains(&part)).then_some(part));
        }
    }
    parts.concat()
}

fn in_words(Proposal { hypothesis, change, .. }: &Proposal) -> String {
    format!("{hypothesis}\n{:#}", serde_json::json!(change))
}

/// Gives each of `proposals` the objections to it: those of code, or else those of a reviewer.
pub(crate) async fn vet(
    panel: &Panel<'_>,
    name: &str,
    proposals: &mut [Proposal],
    wordings: &[Wording],
    instructions: &Instructions,
) -> Result<()> {
    for proposal in proposals.iter_mut() {
        proposal.objections = match proposal.change.revisions(wordings, instructions) {
            Ok(revisions) => principles::objections(proposal, &revisions),
            Err(why) => vec![format!("it does not apply: {why}")],
        };
    }
    let sound = Vec::from_iter(proposals.iter_mut().filter(|it| it.objections.is_empty()));
    let prompt = |it: &&mut Proposal| {
        [
            include_str!("prompts/reviewer.md"),
            principles::TEXT,
            &quoted("proposal", &it.id, &in_words(it)),
        ]
        .join("\n")
    };
    let reviews = panel.ask::<Review>(name, sound.iter().map(prompt).collect()).await?;
    for (proposal, review) in sound.into_iter().zip(reviews) {
        proposal.objections = match review {
            Ok(review) => {
                review.breaches.iter().map(|it| it.principle.objection(&it.why)).collect()
            }
            Err(why) => vec![format!("it could not be reviewed: {why}")],
        };
    }
    Ok(())
}

/// A line for each.
pub(crate) fn tabulate(document: &mut Document, proposals: &[Proposal]) {
    let rows = proposals.iter().map(|proposal| {
        let (tone, state) = match proposal.tests.last() {
            Some(test) => {
                (test.verdict.tone(), format!("{} in {}", name_of(test.verdict), test.run))
            }
            None if proposal.objections.is_empty() => (Tone::Plain, "untested".into()),
            None => (Tone::Bad, "refused".into()),
        };
        (
            tone,
            [
                proposal.id.clone(),
                state,
                name_of(proposal.metric),
                text::first_line(&proposal.hypothesis, 80),
            ],
        )
    });
    document.table(["Proposal", "State", "Metric", "Hypothesis"], rows);
}

/// A section for each.
pub(crate) fn describe(document: &mut Document, proposals: &[Proposal]) {
    for Proposal { id, hypothesis, metric, change, objections, .. } in proposals {
        let models = if change.models.is_empty() {
            "every model".into()
        } else {
            change.models.join(" and ")
        };
        document.heading(format!("Proposal {id}")).text(hypothesis);
        document.text(format!("It is for {models}, and should move: {}.", name_of(metric)));
        for edit in &change.edits {
            let marked = |mark, text: &str| {
                String::from_iter(text.lines().map(|it| format!("{mark} {it}\n")))
            };
            document.add(Block::Diff(format!(
                "{}\n{}{}",
                edit.passage,
                marked('-', &edit.old),
                marked('+', &edit.new)
            )));
        }
        if !change.profile.is_empty() {
            document.code(toml::to_string(&change.profile).unwrap_or_default());
        }
        match objections.is_empty() {
            true => document.text(format!("To test it: troupe factory test {id}")),
            false => document.note(Tone::Bad, format!("Refused.\n{}", objections.join("\n"))),
        };
    }
}

impl Findings for Proposed {
    const KIND: &str = "propose";

    fn describe(&self, _: &Run, document: &mut Document) {
        describe(document, &self.proposals);
        self.problems
            .iter()
            .for_each(|it| _ = document.note(Tone::Unsure, format!("No proposal for {it}")));
        if self.proposals.is_empty() && self.problems.is_empty() {
            document.text("There are no findings to make proposals of.");
        }
    }
}
