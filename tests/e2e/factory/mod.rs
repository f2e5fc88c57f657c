//! `troupe factory`, with simulated models whose behaviour is known.

mod audit;
mod check;
mod eval;
mod experiments;
mod resuming;
mod tasks;
mod whole_loop;

use serde_json::{Value, json};
use troupe_testkit::{Api, Request, Turn, World};

const CLAUDE: &str = "anthropic/claude-opus-5-5";
const GPT: &str = "openai/gpt-6.2-sol";
/// The planted change. The simulated models act on it whenever it is in their prompt.
const HINT: &str = "Read the clue before you answer.";

fn world_with_tasks(count: usize) -> World {
    let world = crate::world();
    world.write_tasks(count);
    world
}

fn is_hinted(request: &Request) -> bool {
    let system = if request.api == Api::Messages { "system" } else { "instructions" };
    request.json[system].to_string().contains(HINT)
}

/// Returns which of the factory's own agents sent `request`, if any did.
fn role(request: &Request) -> Option<&'static str> {
    let openings = [
        ("Below are sessions", "analyst"),
        ("Several analysts", "merger"),
        ("You improve the harness", "proposer"),
        ("Below is a proposed change", "reviewer"),
        ("Below is all that", "auditor"),
    ];
    openings
        .into_iter()
        .find(|(opening, _)| request.prompt().starts_with(opening))
        .map(|(_, role)| role)
}

fn answer(value: Value) -> Turn {
    Turn::text(&value.to_string())
}

fn no_breaches() -> Turn {
    answer(json!({"breaches": []}))
}

/// Writes `hint.toml`, a proposal to add [`HINT`] to the prompt.
fn write_proposal(world: &World, metric: &str) {
    let edit = format!("[[change.edits]]\npassage = 'prompt'\nnew = '{HINT}'");
    world.write("hint.toml", format!("hypothesis = 'It guesses.'\nmetric = '{metric}'\n{edit}"));
}

fn counts(score: &Value) -> [u64; 3] {
    ["passed", "graded", "lost"].map(|field| score[field].as_u64().unwrap())
}

fn first_turns(world: &World) -> usize {
    world.server.requests().iter().filter(|request| request.turn() == 1).count()
}

fn page(report: &Value) -> String {
    std::fs::read_to_string(report["page"].as_str().unwrap()).unwrap()
}

/// Runs the command that a report gives for one of its patches.
fn apply(world: &World, report: &Value, patch: usize) {
    world.sh(report["patches"][patch]["command"].as_str().unwrap());
}

/// Whether an ordinary session of `model` has the hint in its system prompt.
fn session_gets_hint(world: &World, model: &str) -> bool {
    world.server.respond_with(|request| Turn::text(&is_hinted(request).to_string()));
    world.exec(&["-m", model, "hi"], []).expect(0).stdout.trim() == "true"
}
