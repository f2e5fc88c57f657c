//! What any engine must do, checked through the message boundary alone.

use std::sync::mpsc;
use std::time::Duration;

use crate::{Ending, Engine, Event, Input, Limits, Program, QuickJs};

const START: u64 = 1_800_000_000_000;
/// Far longer than any program here should take.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default, PartialEq)]
struct Ran {
    printed: String,
    calls: Vec<String>,
    stored: Vec<(String, String)>,
    ending: Ending,
}

fn program(source: &str) -> Program {
    Program {
        source: source.into(),
        tools: vec!["Echo".into(), "Fail".into()],
        store: vec![("kept".into(), "[1]".into())],
        seed: 7,
        now: START,
        limits: Limits { cpu: Duration::from_secs(20), memory: 32 << 20, concurrency: 4 },
    }
}

fn start(program: Program) -> (Box<dyn crate::Isolate>, mpsc::Receiver<Event>) {
    let (sender, events) = mpsc::channel();
    (QuickJs.start(program, Box::new(move |event| drop(sender.send(event)))).unwrap(), events)
}

/// Runs `program` under a host whose `Echo` returns its input and whose time jumps to each timer.
fn run_program(program: Program) -> Ran {
    let (isolate, events) = start(program);
    let mut ran = Ran::default();
    loop {
        match events.recv_timeout(PATIENCE).expect("the engine crashed or hung") {
            Event::Call { call, tool, input } => {
                ran.calls.push(input.clone());
                let result = if tool == "Echo" { Ok(input) } else { Err("no luck".into()) };
                isolate.send(Input::Settled { call, result, now: START });
            }
            Event::WakeAt(now) => isolate.send(Input::Tick { now }),
            Event::Print(text) => ran.printed += &text,
            Event::Store { key, json } => ran.stored.push((key, json)),
            Event::Image(_) | Event::Returned | Event::Idle => {}
            Event::Ended(ending) => return Ran { ending, ..ran },
        }
    }
}

fn run(source: &str) -> Ran {
    run_program(program(source))
}

#[track_caller]
fn prints(source: &str, expected: &str) {
    let ran = run(source);
    assert_eq!((ran.printed.trim_end(), ran.ending), (expected, Ending::default()));
}

#[track_caller]
fn fails(source: &str, parts: &[&str]) {
    let error = run(source).ending.error.unwrap_or_default();
    assert!(parts.iter().all(|part| error.contains(part)), "{source:?} gave {error:?}");
}

#[test]
fn values_print_as_text_or_json() {
    prints(
        "text('a', 1, undefined, null); console.log([1, {b: 2}])",
        "a 1 undefined null\n[1,{\"b\":2}]",
    );
    prints("return {m: new Map([['k', new Set([1n])]])}", r#"{"m":{"k":["1"]}}"#);
    prints("text('🦀'.slice(0, 1), await tools.Echo(['🦀'.slice(1)]))", "\u{fffd} [\"\u{fffd}\"]");
    prints("text(inputs.a) // comment\n<<<a\n`${x}` \\n\na>>>", "`${x}` \\n");
}

#[test]
fn nothing_outside_can_be_reached() {
    let names = "require, process, fetch, std, os, Deno, performance";
    let types = names.split(", ").map(|name| format!("typeof {name}")).collect::<Vec<_>>();
    prints(&format!("text(new Set([{}]))", types.join(",")), r#"["undefined"]"#);
    fails("await import('/etc/passwd')", &["could not load module"]);
    fails("const fs = require('fs')", &["require is not defined", "use `tools`"]);
}

#[test]
fn errors_name_the_line_that_the_model_wrote() {
    fails("null.x", &["TypeError", "at line 1: null.x"]);
    fails("\n\nconst = 1\n", &["SyntaxError", "at line 3: const = 1"]);
    fails("if (1) {\n  text(1)\n", &["SyntaxError", "at line 2"]);
    fails("function f() {\n  throw new Error('no')\n}\nawait sleep(1)\nf()", &["no\n  at line 2"]);
    fails("await sleep(1)\nawait tools.Fail()", &["Fail: no luck\n  at line 2"]);
    fails("\ntools.Ecco()", &["no tool named Ecco; it has: Echo, Fail", "line 2"]);
    fails("text(inputs.b)\n<<<a\na>>>", &["no raw block named b; it has: a"]);
    fails("```js\ntext(1)\n```", &["no Markdown fence"]);
    fails("const a: string = ''", &["no type annotations"]);
    fails("await Echo({})", &["`tools.Echo`"]);
    fails("f()\n<<<a\ntext", &["line 2", "`a>>>`"]);
    fails("const text = 'x'\ntext(text)", &["line 2", "hides the function"]);
    fails("setTimeout(() => { throw 5 }); await sleep(9)", &["Thrown: 5"]);
    prints(
        "await tools.Fail().catch(e => text(e instanceof Error, e.message))",
        "true Fail: no luck",
    );
}

#[test]
fn a_promise_that_can_never_settle_fails_at_once() {
    fails("await tools.Echo(); await new Promise(() => {})", &["nothing is left to settle"]);
}

#[test]
fn a_forgotten_await_is_reported() {
    let ran = run("text(1)\ntools.Echo({a: 1})");
    let warning = "tools.Echo was called but not awaited.\n  at line 2: tools.Echo({a: 1})";
    assert_eq!(ran.ending, Ending { error: None, warnings: vec![warning.into()] });
    fails("tools.Fail()", &["nothing awaited", "no luck", "line 1"]);
    fails("[1].forEach(async () => { await tools.Fail() })", &["nothing awaited", "no luck"]);
    for source in ["text(tools.Echo())", "`${tools.Echo()}`", "tools.Echo({a: tools.Echo()})"] {
        fails(source, &["add `await`"]);
    }
    assert_eq!(run("setTimeout(text, 5000)").ending.warnings.len(), 1);
    prints("(async () => { await sleep(10); text(await tools.Echo(1)) })()", "1");
    prints("const p = tools.Fail(); await sleep(5); try { await p } catch { text('ok') }", "ok");
}

#[test]
fn calls_run_concurrently_up_to_the_limit() {
    let (isolate, events) =
        start(program("for (let i = 0; i < 6; i++) tools.Echo(i)\ntext('issued')"));
    let numbers = |count| -> Vec<u32> {
        let number = |event| if let Event::Call { call, .. } = event { call } else { 0 };
        events.iter().take(count).map(number).collect()
    };
    assert_eq!(numbers(7), [1, 2, 3, 4, 0, 0, 0], "four calls, then it prints, returns and waits");
    isolate.send(Input::Settled { call: 3, result: Ok("0".into()), now: START });
    assert_eq!(numbers(1), [5]);
}

#[test]
fn timers_fire_in_order_on_the_hosts_clock() {
    prints(
        "const t = Date.now(); setTimeout(text, 20, 'b'); setTimeout(text, 10, 'a');
         clearTimeout(setTimeout(text, 5, 'never')); await sleep(60000); text(new Date() - t)",
        "a\nb\n60000",
    );
}

#[test]
fn the_same_inputs_give_the_same_time_and_chance() {
    let source = "const t = Date.now(); let n = 0; while (Date.now() < t + 3) n++;
                  text(n, Date(), Math.random(), Math.random())";
    assert_eq!(run(source), run(source));
    assert_ne!(run(source), run_program(Program { seed: 8, ..program(source) }));
}

#[test]
fn stored_values_reach_the_host_once_even_after_a_failure() {
    let ran = run("for (let i = 0; i < 99; i++) store('n', [i, ...load('kept')]); throw 1");
    assert_eq!(ran.stored, [("n".into(), "[98,1]".into())]);
    fails("store('big', 'x'.repeat(2e6))", &["1000000 characters"]);
}

#[test]
fn a_busy_program_runs_out_of_processor_time() {
    for source in [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {}",
        "for (;;) await 0",
        "const f = async () => { await 0; for (;;) {} }; for (;;) await f().catch(() => {})",
        "const f = () => Promise.resolve().then(f, f); await f()",
        "for (;;) new Promise(() => { for (;;) {} }).catch(() => {})",
        "for (;;) try { Promise.try(() => { for (;;) {} }) } catch {}",
        "const f = n => { for (;;) try { n && new Promise(() => f(n - 1)) } catch {} }; f(5)",
        "for (;;) Promise.all({ [Symbol.iterator]() { for (;;) {} } }).catch(() => {})",
        "for (;;) (async function* () { for (;;) {} })().next().catch(() => {})",
        "for (;;) await Promise.resolve({ then() { for (;;) {} } }).catch(() => {})",
        "new Promise(() => { for (;;) {} }).catch(() => {}); text('after')",
        "for (;;) await tools.Echo()",
        "/(a+)+b/.test('a'.repeat(60))",
    ] {
        let mut program = program(&format!("text('before'); {source}"));
        // With so much, it cannot be a lack of memory that ends the program.
        (program.limits.cpu, program.limits.memory) = (Duration::from_millis(60), 4 << 30);
        let ran = run_program(program);
        assert_eq!(ran.printed, "before\n", "{source}");
        assert!(
            ran.ending.error.as_ref().unwrap().contains("processor time"),
            "{source}: {:?}",
            ran.ending
        );
    }
}

#[test]
fn memory_stack_and_output_are_bounded() {
    fails("const a = []; for (;;) a.push(new Array(1e5).fill(0))", &["32 MiB"]);
    fails("globalThis.a = null; for (;;) a = {a}", &["32 MiB"]);
    fails("for (;;) tools.Echo('x'.repeat(1e4))", &["32 MiB"]);
    fails("const f = () => 1 + f(); f()", &["stack"]);
    fails("for (;;) text('x'.repeat(1e5))", &["printed over"]);
}

#[test]
fn halting_ends_a_spinning_or_waiting_program() {
    for source in ["tools.Echo(); for (;;) {}", "await tools.Echo()"] {
        let (isolate, events) = start(program(source));
        events.recv().unwrap();
        isolate.halt();
        let Some(Event::Ended(Ending { error: Some(error), .. })) = events.iter().last() else {
            panic!()
        };
        assert!(error.contains("stopped"), "{error}");
    }
}
