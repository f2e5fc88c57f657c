//! An experiment, for the person who decides on it.

use troupe_actors::{ModelName, text};

use super::Experiment;
use crate::conduct::name_of;
use crate::proposal::principles::MEASURES;
use crate::proposal::{Revision, diff};
use crate::report::{Block, Document, Findings, Tone, figures};
use crate::runs::Run;
use crate::trials::{
    Grade, {self},
};
use crate::verdict::{Contrast, Verdict};

/// A principle is flagged if its measure rises by a tenth, and that is this unlikely to be luck.
const BREACH: (f64, f64) = (1.1, 0.01);

fn list(models: &[ModelName]) -> String {
    Vec::from_iter(models.iter().map(ToString::to_string)).join(", ")
}

fn cells(it: &Contrast) -> [String; 5] {
    let split = format!("{} better, {} worse, of {}", it.wins, it.losses, it.pairs);
    [name_of(it.metric), it.shown(), it.tasks.to_string(), split, figures::p_value(it.p_value)]
}

const MEASURED: [&str; 5] = ["Metric", "Before → after", "Tasks", "Pairs", "p"];

impl Findings for Experiment {
    const KIND: &str = "test";

    fn describe(&self, _: &Run, document: &mut Document) {
        let Self { verdict, proposal, .. } = self;
        document.note(
            verdict.tone(),
            format!("Verdict on proposal {}: {}.", proposal.id, name_of(verdict)),
        );
        document.text(&proposal.hypothesis);
        let rows = self.effects.iter().flat_map(|effect| {
            let doubt = if effect.is_doubtful && effect.verdict != Verdict::Worse {
                ", signs of harm"
            } else {
                ""
            };
            let lead = [effect.family.clone(), name_of(effect.verdict) + doubt];
            effect.contrasts.iter().enumerate().map(move |(index, contrast)| {
                let lead = if index == 0 { lead.clone() } else { Default::default() };
                (effect.verdict.tone(), [lead.as_slice(), &cells(contrast)].concat())
            })
        });
        document.table(["Family", "Verdict"].into_iter().chain(MEASURED), rows);
        self.describe_principles(document);
        document.detail(|page| {
            page.heading("The change");
            for rewrite in Revision::rewrites(&self.revisions) {
                let [old, new] = rewrite.texts.each_ref().map(|it| format!("{}\n", it.trim_end()));
                page.add(Block::Diff(diff(rewrite.passage.trim_start_matches('/'), &old, &new)));
            }
            if !proposal.change.profile.is_empty() {
                page.code(toml::to_string(&proposal.change.profile).unwrap_or_default());
            }
        });
        self.describe_patches(document);
        document.detail(|page| self.describe_method(page));
        trials::describe_trouble(&self.trials, document);
        document.text(figures::spent(&self.spent));
    }
}

impl Experiment {
    fn describe_principles(&self, document: &mut Document) {
        let is_breach = |it: &Contrast| {
            it.direction() < 0
                && it.p_value < BREACH.1
                && it.means.is_some_and(|[old, new]| new > old * BREACH.0)
        };
        let measured = MEASURES.iter().map(|it| it.0).zip(&self.principles);
        for (principle, contrast) in measured.clone().filter(|it| is_breach(it.1)) {
            let why = format!("{} {}", name_of(contrast.metric), contrast.shown());
            document.note(
                Tone::Unsure,
                format!("It goes against a principle, {}", principle.objection(&why)),
            );
        }
        let rows = measured.map(|(principle, it)| {
            (
                if is_breach(it) { Tone::Unsure } else { Tone::Plain },
                [&[name_of(principle)], cells(it).as_slice()].concat(),
            )
        });
        document.detail(|page| {
            _ = page
                .heading("The five principles")
                .table(["Principle"].into_iter().chain(MEASURED), rows)
        });
    }

    fn describe_patches(&self, document: &mut Document) {
        document.heading("Nothing has been applied").text(match self.verdict {
            Verdict::Better => "To take it:".into(),
            _ if !self.option_for.is_empty() => {
                format!("It is offered as an option for {} alone:", list(&self.option_for))
            }
            Verdict::Worse => {
                "It should not be taken. For the record, this is what was tested:".into()
            }
            Verdict::NotEnoughEvidence => {
                "A new experiment with more tasks or trials may settle it. This is what was tested:"
                    .into()
            }
        });
        document.code(String::from_iter(
            self.patches.iter().map(|it| format!("# {}\n{}\n", it.of, it.command)),
        ));
    }

    fn describe_method(&self, page: &mut Document) {
        let models = Vec::from_iter(self.families.values().flatten().cloned());
        let lost = self.trials.iter().filter(|it| it.grade == Grade::Lost).count();
        page.heading("Method").text(format!(
            "{} of {}, on {} that did not go into the proposal: {}. Each pair ran side by side, in random \
             order, and {} lost. Cost, tokens, requests and time count only the tasks that both sides \
             always passed. Each p is from an exact sign test; with Holm's correction, a change that does \
             nothing is called better or worse at most {:.1}% of the time. The verdict holds for these \
             tasks and models.",
            text::count(self.trials.len() - lost, "trial"),
            list(&models),
            text::count(self.tasks.len(), "task"),
            self.tasks.join(", "),
            if lost == 1 { "1 trial was".into() } else { format!("{lost} trials were") },
            self.alpha * 100.0,
        ));
        if !self.unaffected.is_empty() {
            page.text(format!("It changes nothing for {}.", list(&self.unaffected)));
        }
        if self.proposal.tests.len() > 1 {
            page.note(Tone::Unsure, "It has been tested before, and each further test adds to the chance of a false verdict.");
        }
    }
}
