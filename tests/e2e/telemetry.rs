//! Spans and metrics, as a collector gets them.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use troupe_actors::{Config, Runtime, RuntimeOptions, SessionOptions};
use troupe_testkit::{
    Api, Collector, Latch, RunningProcess, Span, Turn, World, assert_has, eventually,
};

use crate::{done, execute, orchestrate, world};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const CHAT: &str = "chat claude-opus-5-5";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn exec(world: &World, collector: &Collector, args: &[&str]) -> Command {
    let mut exec =
        world.exec_command(&[&["--auto", "medium", "--tool-mode", "both"], args].concat());
    exec.env(ENDPOINT, &collector.url);
    exec
}

/// Returns an outline of the spans under `parent`, with their names and errors.
fn outline(spans: &[Span], parent: &str) -> String {
    let branch = |span: &Span| {
        let error = span.attributes["error.type"].as_str();
        assert_eq!(span.is_error, error.is_some());

        let below = outline(spans, &span.id);
        let below = String::from_iter(below.lines().map(|line| format!("  {line}\n")));
        format!("{}{}\n{below}", span.name, error.map(|it| format!(": {it}")).unwrap_or_default())
    };
    let mut branches =
        Vec::from_iter(spans.iter().filter(|span| span.parent == parent).map(branch));
    branches.sort();
    branches.concat().replace(CHAT, "chat")
}

fn span_named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    spans.iter().find(|span| span.name == name).unwrap()
}

#[track_caller]
fn assert_attributes(attributes: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&attributes[key], value, "{key} in {attributes}");
    }
}

#[test]
fn a_run_is_one_trace_of_its_requests_calls_and_sub_agents_with_none_of_their_content() {
    for protocol in ["http/protobuf", "http/json"] {
        let world = world();
        let collector = Collector::start();
        world.write("private.txt", "private text");
        let script = "text(await tools.Read({file_path: 'private.txt'}))
            await tools.Read({file_path: 'private.gone'}).catch(text)
            await tools.Execute({command: 'sudo private'}).catch(text)
            text(await tools.Task({prompt: 'private errand'}))";
        orchestrate(&world, script, |request| match request.turn() {
            1 => execute("echo private"),
            _ => Turn::text("private answer"),
        });
        let mut exec = exec(&world, &collector, &["-o", "json", "top"]);
        let run = RunningProcess::start(exec.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol))
            .wait()
            .expect(0);
        assert_has!(run.json()["result"], "private text", "private answer");

        let spans = collector.spans(12);
        let expected = "\
invoke_agent troupe
  chat
  chat
  execute_tool Script
    execute_tool Execute: refused
    execute_tool Read
    execute_tool Read: tool_error
    execute_tool Task
      invoke_agent worker
        chat
        chat
        execute_tool Execute
";
        assert_eq!(outline(&spans, ""), expected);

        let top = span_named(&spans, "invoke_agent troupe");
        let is_within =
            |span: &Span| top.times[0] <= span.times[0] && span.times[1] <= top.times[1];
        assert!(
            spans.len() == 12
                && spans.iter().all(|span| span.trace == top.trace && is_within(span))
        );
        assert_attributes(
            &top.attributes,
            json!({
                "gen_ai.conversation.id": run.json()["session_id"],
                "troupe.total.cost_usd": run.json()["cost_usd"],
                "troupe.total.turns": 4,
            }),
        );
        assert_attributes(
            &span_named(&spans, CHAT).attributes,
            json!({
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "anthropic",
                "gen_ai.request.model": "claude-opus-5-5",
                "gen_ai.response.finish_reasons": ["tool_call"],
                "gen_ai.usage.input_tokens": 1150,
                "gen_ai.usage.output_tokens": 20,
                "gen_ai.usage.cache_read.input_tokens": 1000,
                "gen_ai.usage.cache_creation.input_tokens": 50,
                "troupe.cost_usd": 0.00125,
            }),
        );
        assert_eq!(top.resource["service.name"], "troupe");

        let metrics = collector.metrics();
        let input = metrics.point("gen_ai.client.token.usage", "input");
        assert_attributes(
            input,
            json!({"count": "4", "sum": 4600.0, "min": 1150.0, "max": 1150.0}),
        );
        assert_eq!(
            (&input["explicitBounds"][6], &input["bucketCounts"][6]),
            (&json!(4096.0), &json!("4"))
        );
        assert_eq!(metrics.point("gen_ai.client.operation.duration", "chat")["count"], "4");
        assert_eq!(metrics.point("gen_ai.execute_tool.duration", "refused")["count"], "1");
        assert_eq!(metrics.point("gen_ai.invoke_agent.duration", "worker")["count"], "1");
        assert_eq!(metrics.point("troupe.cache.tokens", "read")["asDouble"], 4000.0);
        assert_eq!(metrics.point("troupe.cost", "anthropic")["asDouble"], 0.005);
        assert_eq!(metrics.metric("troupe.cost")["aggregationTemporality"], 2);

        for export in collector.exports() {
            assert!(export.headers["content-type"].ends_with(&protocol["http/".len()..]));
            let body = export.body.to_string();
            assert!(!body.contains("private") && !body.contains(world.project.to_str().unwrap()));
        }
    }
}

#[test]
fn a_failed_attempt_a_job_and_a_stop_are_exported_accurately() {
    let world = world();
    let collector = Collector::start();
    let waits = "until [ -e go ]; do sleep 0.01; done";
    let go = world.path("go");
    world.server.enqueue([
        Turn::error(529, json!({"message": "overloaded"})),
        Turn::call("Execute", json!({"command": waits, "background": true})),
        Turn::call("Jobs", json!({"action": "wait", "id": "j1"}))
            .before_response(move || std::fs::write(&go, "").unwrap()),
    ]);
    RunningProcess::start(&mut exec(&world, &collector, &["--max-turns", "2", "go"]))
        .wait()
        .expect(3);
    let spans = collector.spans(6);
    let expected = "invoke_agent troupe: max_turns\n  chat\n  chat\n  chat: ";
    assert!(outline(&spans, "").starts_with(expected), "{}", outline(&spans, ""));

    let failure = &world.events("request_failed")[0]["failure"]["kind"];
    assert_attributes(
        &spans[0].attributes,
        json!({"error.type": failure, "gen_ai.usage.input_tokens": null}),
    );
    assert_eq!(spans[1].attributes["troupe.request.attempt"], 2);

    let job = span_named(&spans, "execute_tool Execute");
    assert_eq!(job.attributes["troupe.job.id"], "j1");
    assert_eq!(json!(job.times[1] / 1_000_000), world.events("job_ended")[0]["at"]);
}

#[test]
fn a_cache_renewal_counts_in_the_cost_but_not_in_the_latency() {
    let world = world();
    let collector = Collector::start();
    world.configure("[models.'claude-*']\ncache_lifetime = '50ms'");
    world.server.respond_with(|_| execute("sleep 600").with_prompt_tokens(50_000));
    let running = RunningProcess::start(&mut exec(&world, &collector, &["go"]));
    eventually("the first request", || world.server.requests().pop());
    eventually("a renewal", || world.events("cache_renewed").pop());
    running.interrupt().expect(130);
    let renewals = world.events("cache_renewed").len();
    let metrics = collector.metrics();
    let spans = collector.spans(renewals + 3);
    let is_renewal = |span: &&Span| span.attributes["troupe.request.purpose"] == "cache_renewal";
    assert_eq!(spans.iter().filter(is_renewal).count(), renewals);

    let total = world.events("run_ended")[0]["total"]["cost_usd"].clone();
    assert_eq!(metrics.point("troupe.cost", "chat")["asDouble"], total);
    assert_eq!(metrics.point("gen_ai.client.operation.duration", "chat")["count"], "1");
}

#[test]
fn a_fleet_is_one_trace_under_the_span_that_started_it() {
    let world = world();
    let collector = Collector::start();
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'a'\n[[task]]\nid = 'b'\nprompt = 'b'");
    world.server.respond_with(|_| done());
    let mut fleet = world.troupe(&["fleet", "run", "fleet.toml", "--id", "nightly"]);
    fleet.args(["--set", "model=anthropic/claude-opus-5-5"]).envs([
        (ENDPOINT, &*collector.url),
        ("TRACEPARENT", &format!("00-{TRACE}-b7ad6b7169203331-01")),
        ("OTEL_SERVICE_NAME", "ci"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, team=a%2Cb"),
    ]);
    RunningProcess::start(&mut fleet).wait().expect(0);
    let spans = collector.spans(5);
    let expected =
        format!("invoke_workflow fleet\n{}", "  invoke_agent task\n    chat\n".repeat(2));
    assert_eq!(outline(&spans, "b7ad6b7169203331"), expected);
    assert!(spans.iter().all(|span| span.trace == TRACE));
    assert_attributes(&spans[0].resource, json!({"service.name": "ci", "team": "a,b"}));
    let whole = json!({"troupe.fleet.id": "nightly", "troupe.total.turns": 2});
    assert_attributes(&span_named(&spans, "invoke_workflow fleet").attributes, whole);
    assert!(spans.iter().any(|span| span.attributes["troupe.fleet.task"] == "b"));
}

#[test]
fn the_command_and_its_pipes_end_before_a_slow_collector_answers_and_no_span_is_lost() {
    let world = world();
    let answers = Latch::default();
    let latch = answers.clone();
    let collector = Collector::start_with_handler(move |_| {
        latch.wait();
        200
    });
    // These calls make more spans than fit in a socket's buffer or in one batch.
    world.server.enqueue([
        Turn::script("for (let n = 0; n < 600; n++) await tools.LS({directory_path: '.'})"),
        done(),
    ]);
    let troupe = exec(&world, &collector, &["go"]);
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"("$0" "$@" 2>&1 3>&1; echo "exit $?") | cat"#]);
    shell.arg(troupe.get_program()).args(troupe.get_args()).current_dir(&world.project);
    shell.env_clear().envs(troupe.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.stdin(std::process::Stdio::null()).env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    assert_has!(RunningProcess::start(&mut shell).wait().expect(0).stdout, "exit 0");

    // Had anything waited for the exporter to give up, the later batches would never come.
    assert!(collector.exports().is_empty());
    answers.open();
    let spans = collector.spans(604);
    assert_eq!((spans.len(), &*spans[603].name), (604, "invoke_agent troupe"));
}

#[test]
fn a_killed_run_is_exported_and_its_resumption_has_its_calls_under_their_script() {
    let world = world();
    let [killed, resumed] = [(); 2].map(|()| Collector::start());
    let script = "await tools.Execute({command: 'echo > began; sleep 600'}).catch(() => {})
                  await tools.LS({directory_path: '.'})";
    world.server.enqueue([Turn::script(script), done()]);
    let running = RunningProcess::start(&mut exec(&world, &killed, &["go"]));
    world.await_line("began");
    drop(running);
    let expected = "invoke_agent troupe: aborted\n  chat\n  execute_tool Script: aborted\n    execute_tool Execute: aborted\n";
    assert_eq!(outline(&killed.spans(4), ""), expected);

    RunningProcess::start(&mut exec(&world, &resumed, &["-s", &world.session_id()]))
        .wait()
        .expect(0);
    let expected = "invoke_agent troupe\n  chat\n  execute_tool Script\n    execute_tool Execute: outcome_unknown\n    execute_tool LS\n";
    assert_eq!(outline(&resumed.spans(5), ""), expected);
}

#[test]
fn a_long_run_is_exported_as_it_goes_and_deltas_count_each_request_once() {
    let world = world();
    let collector = Arc::new(Collector::start());
    let watched = collector.clone();
    world.server.enqueue([
        execute("true"),
        done().before_response(move || drop((watched.spans(2), watched.metrics()))),
    ]);
    let mut exec = exec(&world, &collector, &["go"]);
    exec.envs([
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "10"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"),
    ]);
    RunningProcess::start(&mut exec).wait().expect(0);
    eventually("the end", || {
        collector.metrics().metric("gen_ai.invoke_agent.duration").as_object().map(drop)
    });
    let exports = collector.exports();
    let costs = exports
        .iter()
        .filter_map(|export| export.point("troupe.cost", "chat")["asDouble"].as_f64());
    assert_eq!(Vec::from_iter(costs), [0.00125; 2]);
}

#[test]
fn a_busy_collector_is_retried_and_a_refusal_is_reported_by_the_next_run() {
    let world = world();
    let attempts = AtomicUsize::new(0);
    let collector = Collector::start_with_handler(move |export| match &*export.path {
        "/v1/traces" if attempts.fetch_add(1, Ordering::SeqCst) == 0 => 503,
        "/v1/traces" => 200,
        _ => 401,
    });
    world.server.respond_with(|_| done());
    let run = RunningProcess::start(&mut exec(&world, &collector, &["go"])).wait().expect(0);
    assert!(!run.stderr.contains("telemetry"));
    assert_eq!(collector.spans(2).len(), 2);

    world.await_line("../home/.troupe/telemetry-error");
    let mut next = exec(&world, &collector, &["go"]);
    let run = RunningProcess::start(next.env("OTEL_METRICS_EXPORTER", "none")).wait().expect(0);
    assert_has!(
        run.stderr,
        &format!("telemetry was lost: the collector at {} answered 401", collector.url)
    );
    assert!(!world.home.join(".troupe/telemetry-error").exists());
}

#[test]
fn a_collector_that_is_silent_or_hangs_up_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let [silent_at, hanging_up_at] =
        [&silent, &hanging_up].map(|listener| listener.local_addr().unwrap());
    std::thread::spawn(move || hanging_up.incoming().for_each(drop));
    for (address, timeout, cause) in [
        (silent_at, "50", "did not take it within 50ms"),
        (hanging_up_at, "60000", "could not be reached"),
    ] {
        let world = world();
        world.server.enqueue([done()]);
        let mut exec = world.exec_command(&["go"]);
        exec.env(
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            format!("http://me:hidden@{address}/hidden"),
        );
        RunningProcess::start(exec.env("OTEL_EXPORTER_OTLP_TIMEOUT", timeout)).wait().expect(0);
        let told = world.await_line("../home/.troupe/telemetry-error");
        assert!(told.contains(cause) && !told.contains("hidden"), "{told}");
    }
}

#[test]
fn headers_go_to_their_signal_and_nowhere_else() {
    let world = world();
    let collector = Collector::start();
    world.write(".env", "A=general-token-0123\nB=metrics-token-0123\n");
    world.server.enqueue([
        execute("cat .env; env | rev; cat /proc/$PPID/environ | tr '\\0' '\\n' | rev"),
        done(),
    ]);
    let mut exec = world.exec_command(&["--auto", "high", "--tool-mode", "both", "go"]);
    exec.envs([
        (ENDPOINT, &*format!("{}/otlp/", collector.url)),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &format!("{}/own-metrics", collector.url)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20general-token-0123, x-short = 1=2"),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "x-team=metrics-token-0123"),
        ("TROUPE_LOG", "trace"),
    ]);
    let run = RunningProcess::start(&mut exec).wait().expect(0);
    let _ = collector.spans(4);
    let metrics = collector.metrics();
    let traces =
        collector.exports().into_iter().find(|export| export.path == "/otlp/v1/traces").unwrap();
    assert_attributes(
        &json!(traces.headers),
        json!({"authorization": "Bearer general-token-0123", "x-short": "1=2", "x-team": null}),
    );
    assert_attributes(
        &json!(metrics.headers),
        json!({"authorization": null, "x-team": "metrics-token-0123"}),
    );
    assert_eq!(metrics.path, "/own-metrics");

    let seen = world.server.last().results().remove(0);
    assert_has!(seen, "A=[key]\nB=[key]\n");
    for place in [seen, run.stderr, world.sh("find ~/.troupe -type f -exec cat {} +")] {
        assert!(!place.contains("token-0123") && !place.contains("3210-nekot"), "{place}");
    }
}

#[test]
fn a_bad_variable_is_named_and_the_run_goes_on() {
    for (name, value, warning, is_exported) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "is grpc, which Troupe does not speak", false),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon", "must be http/protobuf or http/json", true),
        (ENDPOINT, "hidden:4318", "is not an http:// or https:// URL", false),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,hidden,c=%0Ahidden", "as entry 3", true),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "a number of milliseconds", true),
        ("OTEL_TRACES_EXPORTER", "zipkin", "must be otlp or none", false),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "as entry 1", true),
        ("OTEL_SDK_DISABLED", "1", "must be true or false", true),
        ("TRACEPARENT", "00-é", "a W3C traceparent", true),
    ] {
        let world = world();
        let collector = Collector::start();
        world.server.enqueue([done()]);
        let run = RunningProcess::start(exec(&world, &collector, &["go"]).env(name, value))
            .wait()
            .expect(0);
        assert_has!(run.stderr, &format!("{name} "));
        assert!(
            run.stderr.matches(warning).count() == 1 && !run.stderr.contains("hidden"),
            "{run:?}"
        );
        if is_exported {
            assert_eq!(outline(&collector.spans(2), ""), "invoke_agent troupe\n  chat\n");
        }
    }
}

/// Runs a session in this process, whose `main` cannot act as an exporter. Returns the paths that
/// had received exports by the end of `shut_down`.
fn run_embedded(collector: &Collector, more: &[(&str, &str)]) -> Vec<String> {
    let world = world();
    world.server.enqueue([done()]);
    let env = [
        ("ANTHROPIC_BASE_URL", &*world.server.url),
        ("ANTHROPIC_API_KEY", "dummy"),
        (ENDPOINT, &collector.url),
    ];
    let env = env.iter().chain(more).map(|(name, value)| (name.into(), value.into()));
    let options = RuntimeOptions::new(&world.home, Config::default(), env);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runtime = Runtime::start(options).await.unwrap();
        let model = Api::Messages.model().parse().unwrap();
        let options = SessionOptions::default().cwd(&world.project).model(model);
        let session = runtime.open(options).await.unwrap();
        assert_eq!(session.run("go").await.unwrap().answer, "done");
        runtime.shut_down().await;
    });
    collector.exports().into_iter().map(|export| export.path).collect()
}

#[test]
fn an_embedded_runtime_exports_the_signals_that_its_own_environment_asks_for() {
    let collector = Collector::start();
    run_embedded(&collector, &[]);
    assert_eq!(outline(&collector.spans(2), ""), "invoke_agent troupe\n  chat\n");

    let unsampled = format!("00-{TRACE}-b7ad6b7169203331-00");
    for (variable, unwanted) in [
        (("OTEL_SDK_DISABLED", "true"), "/v1/"),
        (("OTEL_TRACES_EXPORTER", "none"), "/v1/traces"),
        (("OTEL_METRICS_EXPORTER", "none"), "/v1/metrics"),
        (("TRACEPARENT", &unsampled), "/v1/traces"),
    ] {
        let collector = Collector::start();
        let paths = run_embedded(&collector, &[variable]);
        assert!(!paths.iter().any(|path| path.starts_with(unwanted)), "{variable:?}: {paths:?}");
        if unwanted != "/v1/" {
            eventually("the other signal", || collector.exports().pop());
        }
    }
}
