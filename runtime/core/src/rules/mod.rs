//! The supervisor's decisions. Each is a pure function from a session's state to the events that
//! should be recorded, so it holds for every model and can be tested without waiting.

mod jobs;
mod recovery;
mod retry;
mod silence;

pub use jobs::wake;
pub use recovery::{NOT_RUN, close_open_work};
pub use retry::after_failure;

use crate::config::Limits;
use crate::{Event, Note, Outcome, State, Stop, StopReason, Timestamp, Topic};

/// What a decision is made from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// The session.
    pub state: &'a State,
    /// Its limits.
    pub limits: &'a Limits,
    /// The time.
    pub now: Timestamp,
}

/// A decision: record these events, then end the run if there is an outcome.
#[derive(Debug, Default, PartialEq)]
pub struct Ruling {
    /// What to record.
    pub events: Vec<Event>,
    /// How the run ends, if it does.
    pub end: Option<Outcome>,
}

impl From<Event> for Ruling {
    fn from(event: Event) -> Self {
        Self { events: vec![event], end: None }
    }
}

impl From<Outcome> for Ruling {
    fn from(outcome: Outcome) -> Self {
        Self { events: Vec::new(), end: Some(outcome) }
    }
}

impl Ruling {
    fn nudge(text: impl Into<String>) -> Self {
        Event::Note(Note::new(Topic::Nudge, text)).into()
    }

    fn stop(reason: StopReason, message: String) -> Self {
        Outcome::Stopped { reason, message }.into()
    }
}

/// A rule looks at a step that is about to be taken, and speaks up or lets it pass.
type Rule = fn(Situation<'_>) -> Option<Ruling>;

/// Each of these may add to a request, or end the run instead.
const BEFORE_ASKING: &[Rule] = &[silence::stop_if_always_cut, jobs::deliver];

/// The first of these to speak keeps the run from ending as a success.
const BEFORE_FINISHING: &[Rule] =
    &[fail_if_refused, silence::nudge_or_stop, jobs::wake, jobs::sleep];

/// Decides what comes of [`Step::Ask`](crate::turn::Step::Ask).
pub fn before_asking(situation: Situation<'_>) -> Ruling {
    let mut events = Vec::new();
    for ruling in BEFORE_ASKING.iter().filter_map(|rule| rule(situation)) {
        if ruling.end.is_some() {
            return ruling;
        }
        events.extend(ruling.events);
    }
    events.push(Event::Request);
    Ruling { events, end: None }
}

/// Decides what comes of [`Step::Finish`](crate::turn::Step::Finish).
pub fn before_finishing(situation: Situation<'_>) -> Ruling {
    BEFORE_FINISHING.iter().find_map(|rule| rule(situation)).unwrap_or(Outcome::Done.into())
}

fn fail_if_refused(situation: Situation<'_>) -> Option<Ruling> {
    let reply = situation.state.unanswered.as_ref().filter(|reply| reply.stop == Stop::Refused)?;
    let message = format!(
        "the model refused to go on; reword the request or use another model. {}",
        reply.text()
    );
    Some(Outcome::Failed { message: message.trim_end().into() }.into())
}
