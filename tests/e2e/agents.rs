//! Sub-agents: delegating work, and getting a result back whatever happens.

use serde_json::json;
use troupe_testkit::{Fault, Latch, Turn, assert_has, eventually};

use crate::{create, execute, on_every_api, orchestrate, requests_of, run_top, world};

#[test]
fn a_script_fans_out_and_pipes_and_the_cost_adds_up() {
    on_every_api(|world, _| {
        let script = "const parts = await Promise.all([1, 2, 3].map(n => tools.Task({prompt: `part ${n}`})))
                      text((await tools.Task({prompt: 'join ' + parts.map(it => it.result).join()})).result)";
        orchestrate(&world, script, |request| Turn::text(&request.prompt().to_uppercase()));
        let result = run_top(&world, &[]).expect(0).json();
        assert_eq!(result["result"], "JOIN PART 1,PART 2,PART 3");
        assert_eq!([&result["num_turns"], &result["agent_turns"]], [2, 4]);
        assert_eq!(result["usage"]["output_tokens"], 6 * 20);

        let listed =
            |args: &[&str]| world.sessions(args).expect(0).json().as_array().unwrap().len();
        assert_eq!(
            (listed(&["list", "-o", "json"]), listed(&["list", "--all", "-o", "json"])),
            (1, 5)
        );

        let shown = world.sessions(&["show", "-o", "json"]).expect(0).json();
        assert_eq!(shown["session_id"], result["session_id"]);
    });
}

#[test]
fn children_of_one_type_differ_only_in_their_prompts() {
    let world = world();
    world.write("AGENTS.md", "the one rule");
    world.write(".troupe/agents/critic.md", "---\ndescription: Finds faults\ntools: Read, Grep\nmodel: anthropic/claude-haiku-4-5\n---\nBe harsh.");
    let script = "for (const subagent_type of ['worker', 'critic']) for (const n of [1, 2])
                    await tools.Task({subagent_type, prompt: `${subagent_type} ${n}`})";
    orchestrate(&world, script, |_| Turn::text("ok"));
    run_top(&world, &[]).expect(0);
    let body = |prompt| requests_of(&world, prompt)[0].body.replace(prompt, "");
    assert_eq!((body("worker 1"), body("critic 1")), (body("worker 2"), body("critic 2")));

    let [top, worker, critic] =
        ["top", "worker", "critic"].map(|prompt| requests_of(&world, prompt).remove(0));
    assert_eq!(
        [&worker.json["system"], &worker.json["tools"]],
        [&top.json["system"], &top.json["tools"]]
    );
    assert_has!(top.body, "critic", "Finds faults");
    assert_has!(critic.body, "Be harsh.", "claude-haiku-4-5", "the one rule");
    assert_eq!(critic.tool_names()[..2], ["Read", "Grep"]);
    assert!(!critic.tool_names().contains(&"Task"));
}

#[test]
fn a_broken_or_unknown_type_is_named() {
    let world = world();
    world.write("../home/.troupe/agents/odd.md", "---\ntools: Raed\n---\nHi");
    let script = "for (const subagent_type of ['odd', 'none'])
                    await tools.Task({subagent_type, prompt: 'x'}).catch(error => text(error.message))";
    orchestrate(&world, script, |_| unreachable!());
    let run = run_top(&world, &[]).expect(0);
    assert_has!(run.stderr, "odd.md", "Raed");
    assert_has!(run.json()["result"], "odd.md", "no type of agent called `none`", "explorer");
}

#[test]
fn a_schema_gets_one_correction_and_then_fails() {
    let world = world();
    let script =
        "const schema = {type: 'object', properties: {n: {type: 'integer'}}, required: ['n']}
                  text((await tools.Task({prompt: 'learns', schema})).result.n + 1)
                  await tools.Task({prompt: 'never', schema}).catch(error => text(error.message))";
    orchestrate(&world, script, |request| match (&*request.prompt(), request.turn()) {
        ("learns", 2) => Turn::text("```json\n{\"n\": 41}\n```"),
        _ => Turn::text(r#"{"n": "many"}"#),
    });
    assert_has!(run_top(&world, &[]).expect(0).json()["result"], "42\\n", "despite a correction");
    assert_has!(
        requests_of(&world, "learns")[1].latest_input(),
        "does not fit the schema",
        "integer"
    );
    assert_eq!(requests_of(&world, "never").len(), 2);
}

#[test]
fn output_schema_makes_stdout_json() {
    let world = world();
    world.write(
        "schema.json",
        "\u{feff}{\"type\": \"array\",\r\n \"items\": {\"type\": \"integer\"}}",
    );
    let turns = || [Turn::text("Two of them."), Turn::text("```json\n[1, 2]\n```")];
    assert_eq!(
        world.exec(&["--output-schema", "schema.json", "go"], turns()).expect(0).stdout,
        "[1,2]\n"
    );

    world.server.allow_rewrite();
    let run = world.exec(&["--output-schema", r#"{"type": "array"}"#, "-o", "json", "go"], turns());
    assert_eq!(run.expect(0).json()["structured_output"], json!([1, 2]));

    let run = world.exec(&["--output-schema", r#"{"type": "list"}"#, "go"], []);
    assert_has!(run.expect(2).stderr, "--output-schema", "list");
}

#[test]
fn resume_follows_up_a_finished_child_and_steers_a_running_one() {
    let world = world();
    let steered = Latch::default();
    let script = "const first = await tools.Task({description: 'a label', prompt: 'remember'})
                  text((await tools.Task({prompt: 'recall', resume: first.session_id})).result)
                  const {job} = await tools.Task({prompt: 'slow', background: true})
                  await sleep(50)
                  text((await tools.Task({prompt: 'turn left', resume: job})).result)
                  await tools.Task({prompt: 'x', resume: 'nobody'}).catch(error => text(error.message))";
    world.server.respond_with(move |request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script(script),
        ("top", 2) if steered.open() => Turn::text("waiting"),
        ("top", _) => Turn::text(&request.latest_input()),
        ("slow", 1) => {
            steered.wait();
            Turn::text("going straight")
        }
        (first, turn) => {
            Turn::text(&format!("{first} {turn} {}", request.latest_input().ends_with("turn left")))
        }
    });
    assert_has!(run_top(&world, &[]).expect(0).json()["result"], "j1", "slow", "true");

    let printed = &requests_of(&world, "top")[1].results()[0];
    assert_has!(printed, "remember 2 false", "has been told", "no sub-agent `nobody`");
}

#[test]
fn a_stopped_child_gives_its_reason_and_its_work_so_far() {
    let world = world();
    let script = "text(await tools.Task({prompt: 'busy', budget: {turns: 2}}))";
    orchestrate(&world, script, |request| {
        create(&format!("f{}", request.turn()), "x").with_text("halfway")
    });
    let result = run_top(&world, &["--auto", "low"]).expect(0).json();
    assert_has!(result["result"], "halfway", "2 of 2 turns", "f1", "f2");
    assert_eq!(result["files_changed"], json!([world.path("f1"), world.path("f2")]));
}

#[test]
fn a_killed_parent_resumes_its_children_and_nothing_is_done_twice() {
    let world = world();
    let revived = Latch::default();
    let script = "await tools.Task({prompt: 'job', background: true})
                  const quick = await tools.Task({prompt: 'quick'})
                  const nested = await tools.Task({prompt: 'middle'})
                  text(quick.result, nested.result)";
    let is_revived = revived.clone();
    world.server.respond_with(move |request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script(script),
        ("top", _) => Turn::text("over"),
        ("middle", 1) => Turn::call("Task", json!({"prompt": "deep"})),
        ("middle", _) => Turn::text(&request.results()[0]),
        (name, 1) => execute(&format!("echo {name} >> effects")),
        ("job" | "deep", _) if !is_revived.is_open() => {
            Turn::text("never").with_fault(Fault::Silent)
        }
        (name, _) => Turn::text(&format!("{name} done")),
    });
    let running = world.start(&["--auto", "medium", "--tool-mode", "both", "top"], []);
    let is_held = |name| requests_of(&world, name).len() == 2;
    eventually("both to be mid-request", || (is_held("job") && is_held("deep")).then_some(()));
    drop(running);
    revived.open();

    let result = world.exec(&["-c", "--auto", "medium", "-o", "json"], []).expect(0).json();
    assert_eq!(world.sh("sort effects"), "deep\njob\nquick");
    assert_has!(
        requests_of(&world, "top").last().unwrap().body,
        "quick done",
        "deep done",
        "job done"
    );
    assert_eq!(
        ["quick", "middle", "deep", "job"].map(|prompt| requests_of(&world, prompt).len()),
        [2, 2, 3, 3]
    );
    assert_eq!(result["agent_turns"], 8);
    assert_eq!(
        world.sessions(&["list", "--all", "-o", "json"]).json().as_array().unwrap().len(),
        5
    );
}

#[test]
fn definitions_written_for_claude_code_are_used_and_never_widened() {
    let world = world();
    let definitions = [
        ("../home/.claude/agents/quick.md", "model: haiku\ntools: Read, LSP, Bash(git diff:*)"),
        (".claude/agents/team/careful.md", "model: inherit\ndisallowedTools: [Write, Edit, Agent]"),
        (".claude/agents/planner.md", "model: sonnet[1m]\npermissionMode: plan\ntools: Grep Bash"),
        (".claude/agents/none.md", "tools: NotebookEdit"),
    ];
    for (path, fields) in definitions {
        world.write(path, format!("---\n{fields}\ncolor: red\n---\nBody"));
    }

    world.write(".claude/agents/notes.md", "Not a definition");
    let script = "for (const name of ['quick', 'careful', 'planner', 'none'])
                    await tools.Task({subagent_type: name, prompt: name})";
    orchestrate(&world, script, |_| Turn::text("ok"));
    assert!(!run_top(&world, &["--set", "tool_mode=both"]).expect(0).stderr.contains(".md"));

    let [top, quick, careful, planner, none] = ["top", "quick", "careful", "planner", "none"]
        .map(|name| requests_of(&world, name).remove(0));
    let tools = |request: &troupe_testkit::Request| {
        let names = request.tool_names().into_iter();
        Vec::from_iter(names.filter(|name| !["Script", "Jobs"].contains(name))).join(" ")
    };
    assert_eq!([&quick, &planner, &none].map(tools), ["Read", "Grep", ""]);
    assert_has!(tools(&careful), "Read", "Execute");
    assert!(
        !["Create", "Edit", "ApplyPatch", "Task"].iter().any(|name| tools(&careful).contains(name))
    );
    assert_has!(quick.json["model"], "haiku");
    assert_has!(planner.json["model"], "sonnet");
    assert_eq!(careful.json["model"], top.json["model"]);
}

#[test]
fn a_short_model_name_stays_with_another_providers_model() {
    let world = crate::world_on(troupe_testkit::Api::Responses);
    world.write(".claude/agents/quick.md", "---\nmodel: haiku\n---\nBody");
    orchestrate(&world, "await tools.Task({subagent_type: 'quick', prompt: 'child'})", |_| {
        Turn::text("ok")
    });
    run_top(&world, &[]).expect(0);
    let model = |prompt| requests_of(&world, prompt)[0].json["model"].clone();
    assert_eq!(model("child"), model("top"));
}
