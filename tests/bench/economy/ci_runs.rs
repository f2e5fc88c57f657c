//! Scan the logs of 547 CI runs, 60 at a time, for the tests that failed.

use std::collections::BTreeMap;

use serde_json::json;
use troupe_testkit::{InFlightCounter, MockMcpServer, MockToolResult, Request, Turn};

use super::{RunCost, calls, world_with};

const RUNS: usize = 547;
const AT_ONCE: usize = 60;
const EXPECTED: &str = r#"{"case_0":14,"case_1":14,"case_2":15}"#;

const SCRIPT: &str = r"// background
const failures = {case_0: 0}
let next = 0
await Promise.all(Array.from({length: 60}, async () => {
  while (next < 547) {
    const log = await tools.ci.log({run: next++})
    for (const [, name] of log.matchAll(/test (\w+) \.\.\. FAILED/g)) failures[name] = (failures[name] ?? 0) + 1
  }
}))
text(Object.fromEntries(Object.entries(failures).sort()))";

/// Returns a log of about 4 KB. In every thirteenth run, one of three tests fails.
fn log(run: usize) -> String {
    let outcome =
        |case| if run.is_multiple_of(13) && (run + 2) % 3 == case { "FAILED" } else { "ok" };
    (0..180).map(|case| format!("test case_{case} ... {}\n", outcome(case))).collect()
}

pub(super) fn measure() {
    let served: usize = (0..RUNS).map(|run| log(run).len()).sum();
    let script = run("script", |request| {
        match request.latest_input().lines().find(|line| line.starts_with('{')) {
            _ if request.turn() == 1 => Turn::script(SCRIPT),
            Some(found) => Turn::text(found),
            None => Turn::text("waiting"),
        }
    });
    run("direct", direct);
    let share = script.result_bytes as f64 / served as f64 * 100.0;
    println!("| | | | | | of {served} served; {share:.3}% in script mode |");
    assert!(share < 0.1);
}

fn run(mode: &str, model: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> RunCost {
    let server = MockMcpServer::default();
    let in_flight = InFlightCounter::default();
    let present = in_flight.clone();
    server.read_only_tool("log", move |input| {
        present.hold_until_concurrent(AT_ONCE, 5);
        MockToolResult::Text(log(input["run"].as_u64().unwrap() as usize))
    });
    // The counter's first request does not wait for the others, so this call uses up that
    // exception.
    in_flight.hold(0);
    let cost = RunCost::measure(&world_with("ci", &server), mode, model);
    assert_eq!((&*cost.answer, cost.calls, in_flight.peak()), (EXPECTED, RUNS, AT_ONCE));

    cost.print("547 CI runs", mode);
    cost
}

fn direct(request: &Request) -> Turn {
    let results = request.results();
    let Some(logs) = results.get(1..) else {
        return Turn::call("ToolSearch", json!({"query": "ci"}));
    };
    if logs.len() < RUNS {
        return calls(
            "mcp__ci__log",
            (logs.len()..RUNS).take(AT_ONCE).map(|run| json!({"run": run})),
        );
    }

    let mut failures = BTreeMap::<&str, u32>::new();
    for line in logs.iter().flat_map(|log| log.lines()).filter(|line| line.ends_with("FAILED")) {
        *failures.entry(line.split(' ').nth(1).unwrap()).or_default() += 1;
    }

    Turn::text(&json!(failures).to_string())
}
