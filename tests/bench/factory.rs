//! How often `troupe factory test` gives each verdict on a change whose true effect is known.

use std::collections::BTreeMap;
use std::sync::Mutex;

use troupe_testkit::Api;

use crate::measure::{size, world};

const HINT: &str = "Think twice.";
/// The probability that each task is passed.
const CHANCES: [f64; 8] = [1.0, 1.0, 1.0, 0.9, 0.7, 0.5, 0.5, 0.2];

pub(crate) fn run() {
    let experiments = |count| size(count, 1);
    measure("A/A on the pass rate", experiments(100), "pass_rate", (1.0, 1.0));
    measure("A/A on cost", experiments(100), "cost", (1.0, 1.0));
    measure("a tenth of the failures", experiments(20), "pass_rate", (0.1, 1.0));
    measure("30% fewer tokens", experiments(20), "cost", (1.0, 0.7));
}

/// The change multiplies the chance of failure by `failures`, and the tokens by `tokens`.
fn measure(name: &str, experiments: u64, metric: &str, (failures, tokens): (f64, f64)) {
    let mut verdicts = BTreeMap::<String, u32>::new();
    let mut seeds = fastrand::Rng::new();
    for _ in 0..experiments {
        let world = world();
        let random = Mutex::new(seeds.fork());
        world.write_tasks(CHANCES.len());
        let edit = format!("[[change.edits]]\npassage = 'prompt'\nnew = '{HINT}'");
        world.write("change.toml", format!("hypothesis = '-'\nmetric = '{metric}'\n{edit}"));
        world.server.stop_recording();
        world.server.respond_with(move |request| {
            let (failures, tokens) =
                if request.body.contains(HINT) { (failures, tokens) } else { (1.0, 1.0) };
            let task = request.task_number().unwrap();
            let mut random = random.lock().unwrap();
            let is_right = random.f64() >= (1.0 - CHANCES[task - 1]) * failures;
            let tokens = tokens * task as f64 * (3000.0 + 2000.0 * random.f64());
            request.trial_turn(is_right).with_prompt_tokens(tokens as u64)
        });
        let line = format!("test change.toml --tasks tasks -m {} -o json", Api::Messages.model());
        let report = world.factory(&line).expect(0).json();
        *verdicts.entry(report["verdict"].as_str().unwrap().into()).or_default() += 1;
    }

    println!("{name}, {experiments} experiments: {verdicts:?}");
}
