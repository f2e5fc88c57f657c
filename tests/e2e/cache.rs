//! The prompt cache monitor, and keeping a cache entry alive.

use serde_json::{Value, json};
use troupe_testkit::{Turn, World, assert_has};

use crate::{done, execute, on_every_api, world};

fn step(number: u32) -> Turn {
    Turn::script(&format!("return {number}"))
}

/// Returns the monitor's check of the latest request, without the fields that vary.
fn cache_check(world: &World) -> Value {
    let mut check = world.events("response").pop().unwrap()["cache"].take();
    check
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["sent", "lost_tokens", "idle_ms"].contains(&&**key));
    check
}

#[test]
fn a_retry_a_resume_a_fork_and_a_rewind_are_all_found_to_append() {
    on_every_api(|world, _| {
        let busy = Turn::error(503, json!({"message": "busy"}));
        world.exec(&["one"], [step(1), busy, step(2), done()]).expect(0);
        world.exec(&["-c", "two"], [done()]).expect(0);
        let id = world.session_id();
        world.sessions(&["rewind", &id, "--to", "2"]).expect(0);
        world.server.rewind_to(4);
        world.exec(&["-s", &id, "three"], [done()]).expect(0);
        world.exec(&["--fork", &id, "four"], [done()]).expect(0);
        let statuses = world
            .events("response")
            .into_iter()
            .map(|response| response["cache"]["status"].clone());
        assert_eq!(
            Vec::from_iter(statuses),
            ["first", "appended", "appended", "appended", "appended", "appended"]
        );
    });
}

#[test]
fn a_break_is_named_by_its_part_and_its_cause() {
    on_every_api(|world, _| {
        world.exec(&["go"], [done()]).expect(0);
        let effort = ["-r", "low"];
        let both = ["--tool-mode", "both"];
        let field = ["--set", "models.'*'.body.service_tier=flex"];
        let other = ["-m", "deepseek/deepseek-flash"];
        for (args, part, cause) in [
            (effort, "settings", json!("setup")),
            (both, "tools", json!("setup")),
            (field, "settings", Value::Null),
            (other, "model", json!("setup")),
        ] {
            world.server.allow_rewrite();
            let run = world
                .exec(&[&args[..], &["-c", "more"]].concat(), [done().with_cache(0, 1100)])
                .expect(0);
            assert_eq!(
                cache_check(&world),
                json!({"status": "broke", "part": part, "cause": cause})
            );
            assert_eq!(
                run.stderr.contains("tokens: the request's settings changed"),
                cause.is_null(),
                "{}",
                run.stderr
            );
        }
    });
}

#[test]
fn history_that_was_edited_outside_the_session_is_noticed() {
    let world = world();
    world.exec(&["-m", "zai/glm-5.3", "the first prompt"], [Turn::text("ok")]).expect(0);
    let journal = std::fs::read_to_string(world.journal()).unwrap();
    // The reasoning is removed too, or the server would reject its signature.
    let edited = journal
        .replace("first prompt", "final prompt")
        .replace("\"reasoning_content\"", "\"other\"");
    std::fs::write(world.journal(), edited).unwrap();
    world.server.allow_rewrite();
    let result =
        world.exec(&["-m", "zai/glm-5.3", "-c", "-o", "json", "more"], [done()]).expect(0).json();
    assert_eq!(cache_check(&world), json!({"status": "broke", "part": "messages", "cause": null}));
    assert_eq!(result["cache"]["broken"], 1);
}

#[test]
fn a_compaction_is_a_break_with_a_cause() {
    let world = world();
    world.server.allow_rewrite();
    let turns = [step(1).with_prompt_tokens(45_000), Turn::text("the summary"), done()];
    let args = ["--set", "limits.context_tokens=50000", "-o", "json", "go"];
    let result = world.exec(&args, turns).expect(0).json();
    assert_eq!(
        cache_check(&world),
        json!({"status": "broke", "part": "messages", "cause": "compaction"})
    );
    assert!(result["cache"]["rewritten"] == 1 && result["context"]["summary"].as_u64() > Some(0));
}

#[test]
fn a_providers_miss_is_distinguished_from_an_expired_entry() {
    for (lifetime, status, words) in
        [("1h", "missed", "the provider missed it"), ("20ms", "expired", "had expired")]
    {
        let world = world();
        world.configure(format!("[models.'*']\ncache_lifetime = '{lifetime}'\nkeep_alive = false"));
        let turns = [
            Turn::script("await sleep(50)").with_cache(0, 30_000),
            done().with_cache(2_000, 28_100),
        ];
        let run = world.exec(&["go"], turns).expect(0);
        assert_eq!(cache_check(&world), json!({"status": status}));
        assert_has!(run.stderr, "The cache lost 28.0k tokens", words);
    }
}

#[test]
fn a_server_that_reports_no_cache_is_not_counted_as_a_miss() {
    let world = world();
    let silent = |turn: Turn| turn.with_cache(0, 0).with_prompt_tokens(30_000);
    world
        .exec(
            &["-m", "ollama/any", "--tool-mode", "script", "go"],
            [silent(step(1)), silent(done())],
        )
        .expect(0);
    assert_eq!(cache_check(&world), json!({"status": "appended"}));
}

#[test]
fn results_and_sessions_show_give_the_share_the_saving_and_what_fills_the_context() {
    let world = world();
    let turns = [
        Turn::script("return 'x'.repeat(30000)").with_cache(0, 9_900),
        done().with_cache(9_900, 9_900),
    ];
    let result = world.exec(&["-o", "json", "go"], turns).expect(0).json();
    // Reads save $3.80 a million, and writes cost $1 more.
    let cache = &result["cache"];
    let context = &result["context"];
    assert_eq!((&cache["saved_usd"], &cache["appended"]), (&json!(0.01782), &json!(1)));
    assert_eq!((cache["share"].as_f64().unwrap() * 1e3).round(), 331.0);

    let tokens = |part: &str| context[part].as_u64().unwrap();
    assert!(
        tokens("tokens").abs_diff(19_920) < 5
            && tokens("results") > 14_000
            && tokens("tools") > tokens("system")
    );

    let id = world.session_id();
    let stored = world.sessions(&["show", &id, "-o", "json"]).expect(0).json();
    assert_eq!((&stored["cache"], &stored["context"]), (cache, context));

    let shown = world.sessions(&["show", &id]).expect(0).stdout;
    assert_has!(
        shown,
        "Cache: 33% of the input",
        "saved $0.0178. 1 of 1 later request extended",
        "about 19.9k tokens",
        "  results "
    );
}

/// Runs a model that waits for a command, or sleeps on a job. The command ends once the server has
/// received `renewals` cache renewals.
fn run_with_renewals(world: &World, background: bool, renewals: usize, extra: &str) -> Value {
    world.configure(format!("[models.'*']\ncache_lifetime = '100ms'\n{extra}"));
    let go = world.path("go");
    let seen = std::sync::Mutex::new(0);
    world.server.respond_with(move |request| {
        let wait = "until [ -e go ]; do sleep 0.02; done; sleep 0.5";
        let turn = match (request.max_tokens(), request.turn()) {
            (Some(16), _) => {
                let mut seen = seen.lock().unwrap();
                *seen += 1;
                if *seen >= renewals {
                    let _ = std::fs::write(&go, "");
                }
                return Turn::text("cut").truncated().with_cache(50_000, 0);
            }
            (_, 1) if background => {
                Turn::call("Execute", json!({"command": wait, "background": true}))
            }
            (_, 1) => execute(wait),
            _ => done(),
        };
        turn.with_cache(49_000, 1_000)
    });
    world
        .exec(&["--auto", "high", "--tool-mode", "direct", "-o", "json", "go"], [])
        .expect(0)
        .json()
}

#[test]
fn a_long_wait_renews_the_entry_with_the_same_request() {
    for background in [false, true] {
        let world = world();
        let result = run_with_renewals(&world, background, 2, "");
        let requests = world.server.requests();
        let (renewals, turns): (Vec<_>, Vec<_>) =
            requests.iter().partition(|request| request.max_tokens() == Some(16));
        let repeats = |renewal: &&troupe_testkit::Request| {
            turns.iter().any(|turn| turn.extends(renewal) && renewal.extends(turn))
        };
        assert!(renewals.len() >= 2 && renewals.iter().all(repeats));
        assert_eq!(result["num_turns"], turns.len());
        assert!(!turns.last().unwrap().body.contains("\"cut\""));

        let counted = result["cache"]["renewals"].as_u64().unwrap();
        let read = result["usage"]["cache_read_input_tokens"].as_u64().unwrap();
        assert!(counted >= 1 && read == 49_000 * turns.len() as u64 + 50_000 * counted, "{result}");
    }
}

#[test]
fn renewals_end_once_they_have_cost_as_much_as_a_miss() {
    let world = world();
    // A renewal costs 1, and a miss 2.5 more than a hit.
    run_with_renewals(
        &world,
        false,
        2,
        "prices = { input = 3, output = 0, cache_read = 1, cache_write = 3.5 }",
    );
    assert_eq!(
        world.server.requests().iter().filter(|request| request.max_tokens() == Some(16)).count(),
        2
    );
}
