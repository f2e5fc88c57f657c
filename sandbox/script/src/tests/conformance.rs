//! What every engine must do, in threads and in workers, checked through the message boundary
//! alone.

use std::collections::BTreeSet;

use super::harness::{
    KINDS, RunningProgram, START, on_every_engine, program, program_with_short_time_limit, run,
};
use crate::{Event, Input, Program, ProgramOutcome, ThreadEngine};

/// A loop that never returns to the interpreter, where QuickJS checks for an interrupt.
pub(super) const NATIVE_LOOP: &str = "Array.prototype.reverse.call({length: 2 ** 52})";

#[track_caller]
fn assert_prints(source: &str, expected: &str) {
    on_every_engine(|engine| run(engine, source).assert_printed(expected));
}

#[track_caller]
fn assert_fails(source: &str, parts: &[&str]) {
    on_every_engine(|engine| run(engine, source).assert_failed(parts));
}

#[test]
fn values_print_as_text_or_json() {
    assert_prints(
        "text('a', 1, undefined, null); console.log([1, {b: 2}])",
        "a 1 undefined null\n[1,{\"b\":2}]",
    );
    assert_prints("return {m: new Map([['k', new Set([1n])]])}", r#"{"m":{"k":["1"]}}"#);
    assert_prints(
        "text('🦀'.slice(0, 1), await tools.Echo(['🦀'.slice(1)]))",
        "\u{fffd} [\"\u{fffd}\"]",
    );
    assert_prints("text(inputs.a) // comment\n<<<a\n`${x}` \\n\na>>>", "`${x}` \\n");
}

#[test]
fn the_values_of_commands_and_searches_print_for_reading() {
    let setup = r"const run = await tools.Execute({exit_code: 3, stdout: 'a\nb', stderr: 'c\n'})
        const found = await tools.Grep({truncated: false, matches: [
            {path: 'p', line: 2, text: 'x', before: ['w']}, {path: 'q', line: 9, text: 'y'}]});";
    let streams = "a\nb\n[stderr]\nc\n[exit 3]";
    let cases = [
        ("text('ran', run, 1, 2)", format!("ran\n{streams}\n1 2")),
        ("return found", "p-1-w\np:2:x\n--\nq:9:y".into()),
        ("console.log(found.matches.slice(1), found.matches[1])", "q:9:y\nq:9:y".into()),
        ("text({n: [1], all: [run, 'z']})", format!("n: [1]\nall[0]:\n{streams}\nall[1]: \"z\"")),
        ("text(JSON.stringify(run))", r#"{"exit_code":3,"stdout":"a\nb","stderr":"c\n"}"#.into()),
        (
            "text(await tools.Execute({exit_code: 0, stdout: '', stderr: ''}))",
            r#"{"exit_code":0,"stdout":"","stderr":""}"#.into(),
        ),
        ("text([{path: 'p', line: 1, text: ''}])", r#"[{"path":"p","line":1,"text":""}]"#.into()),
        (
            "text(Object.assign(found.matches[1], {n: 1}))",
            r#"{"path":"q","line":9,"text":"y","n":1}"#.into(),
        ),
    ];
    on_every_engine(|engine| {
        for (source, expected) in &cases {
            let tools = vec!["Execute".into(), "Grep".into()];
            let program = Program { tools, ..program(&format!("{setup}{source}")) };
            RunningProgram::start(engine, program).finish().assert_printed(expected);
        }
    });
}

#[test]
fn nothing_outside_can_be_reached() {
    let names = "require, process, fetch, std, os, Deno, performance, WeakRef, FinalizationRegistry, \
                 SharedArrayBuffer, Atomics, WebAssembly, Temporal, Intl";
    let types = names.split(", ").map(|name| format!("typeof {name}")).collect::<Vec<_>>();
    assert_prints(&format!("text(new Set([{}]))", types.join(",")), r#"["undefined"]"#);
    assert_fails("await import('/etc/passwd')", &["could not load module"]);
    assert_fails("const fs = require('fs')", &["require is not defined", "use `tools`"]);
}

#[test]
fn errors_name_the_line_that_the_model_wrote() {
    assert_fails("null.x", &["TypeError", "at line 1: null.x"]);
    assert_fails("\n\nconst = 1\n", &["SyntaxError", "at line 3: const = 1"]);
    assert_fails("if (1) {\n  text(1)\n", &["SyntaxError", "at line 2"]);
    assert_fails(
        "function f() {\n  throw new Error('no')\n}\nawait sleep(1)\nf()",
        &["no\n  at line 2"],
    );
    assert_fails("\nthrow new Error('in script:1')", &["at line 2"]);
    assert_fails("await sleep(1)\nawait tools.Fail()", &["Fail: no luck\n  at line 2"]);
    assert_fails("\ntools.Ecco()", &["no tool named Ecco; it has: Echo, Fail", "line 2"]);
    assert_fails("text(inputs.b)\n<<<a\na>>>", &["no raw block named b; it has: a"]);
    assert_fails("```js\ntext(1)\n```", &["no Markdown fence"]);
    assert_fails("const a: string = ''", &["no type annotations"]);
    assert_fails("await Echo({})", &["`tools.Echo`"]);
    assert_fails("f()\n<<<a\ntext", &["line 2", "`a>>>`"]);
    assert_fails("const text = 'x'\ntext(text)", &["line 2", "hides the function"]);
    assert_fails("setTimeout(() => { throw 5 }); await sleep(9)", &["Thrown: 5"]);
    assert_prints(
        "await tools.Fail().catch(e => text(e instanceof Error, e.message))",
        "true Fail: no luck",
    );
}

#[test]
fn a_promise_that_can_never_settle_fails_at_once() {
    assert_fails("await tools.Echo(); await new Promise(() => {})", &["nothing is left to settle"]);
}

#[test]
fn a_forgotten_await_is_reported() {
    let warning = "tools.Echo was called but not awaited.\n  at line 2: tools.Echo({a: 1})";
    on_every_engine(|engine| {
        let record = run(engine, "text(1)\ntools.Echo({a: 1})");
        assert_eq!(record.ending, ProgramOutcome { error: None, warnings: vec![warning.into()] });
        assert_eq!(run(engine, "setTimeout(text, 5000)").ending.warnings.len(), 1);
    });
    assert_fails("tools.Fail()", &["nothing awaited", "no luck", "line 1"]);
    assert_fails(
        "[1].forEach(async () => { await tools.Fail() })",
        &["nothing awaited", "no luck"],
    );
    for source in ["text(tools.Echo())", "`${tools.Echo()}`", "tools.Echo({a: tools.Echo()})"] {
        assert_fails(source, &["add `await`"]);
    }
    assert_prints("(async () => { await sleep(10); text(await tools.Echo(1)) })()", "1");
    assert_prints(
        "const p = tools.Fail(); await sleep(5); try { await p } catch { text('ok') }",
        "ok",
    );
}

#[test]
fn calls_run_concurrently_up_to_the_limit() {
    on_every_engine(|engine| {
        let source = "for (let i = 0; i < 6; i++) tools.Echo(i)\ntext('issued')";
        let mut running = RunningProgram::start(engine, program(source));
        let number = |event| if let Event::Call { call, .. } = event { call } else { 0 };
        let numbers = Vec::from_iter(running.run_until_idle().into_iter().map(number));
        assert_eq!(numbers, [1, 2, 3, 4, 0, 0, 0], "four calls, then it prints, returns and waits");
        running.isolate.send(Input::Settled { call: 3, result: Ok("0".into()), now: START });
        assert_eq!(number(running.next()), 5);
    });
}

#[test]
fn jobs_run_in_the_languages_order() {
    assert_prints(
        "setTimeout(text, 0, 'timer'); queueMicrotask(() => text('job'))
         Promise.resolve().then(() => text('then')); text('now'); await sleep(1)",
        "now\njob\nthen\ntimer",
    );
}

#[test]
fn every_program_has_a_fresh_context() {
    on_every_engine(|engine| {
        for _ in 0..3 {
            let source = "text(typeof left, [].left); globalThis.left = Array.prototype.left = 1";
            run(engine, source).assert_printed("undefined undefined");
        }
    });
}

#[test]
fn the_engines_have_the_same_globals_but_for_a_few() {
    let globals = |&kind| {
        let source = "return Object.getOwnPropertyNames(globalThis).join('\\n')";
        let printed = run(&ThreadEngine::new(kind, 0), source).printed;
        BTreeSet::from_iter(printed.lines().map(str::to_owned))
    };
    let all = Vec::from_iter(KINDS.iter().map(globals));
    let differences = all.iter().flat_map(|globals| globals.symmetric_difference(&all[0]));
    let known = ["InternalError", "on rejection"];
    assert!(all[0].contains("tools"));
    assert_eq!(Vec::from_iter(differences.filter(|name| !known.contains(&name.as_str()))), [""; 0]);
}

#[test]
fn timers_fire_in_order_on_the_hosts_clock() {
    assert_prints(
        "const t = Date.now(); setTimeout(text, 20, 'b'); setTimeout(text, 10, 'a');
         clearTimeout(setTimeout(text, 5, 'never')); await sleep(60000); text(new Date() - t)",
        "a\nb\n60000",
    );
}

#[test]
fn the_same_inputs_give_the_same_time_and_random_numbers() {
    let source = "const t = Date.now(); let n = 0; while (Date.now() < t + 3) n++;
                  text(n, new Date(), Date.parse(Date()), Math.random(), Math.random())";
    let mut first = None;
    on_every_engine(|engine| {
        let record = run(engine, source);
        assert_ne!(
            record,
            RunningProgram::start(engine, Program { seed: 8, ..program(source) }).finish()
        );
        assert_eq!(&record, first.get_or_insert_with(|| run(engine, source)));
    });
    assert_prints(
        "Reflect.construct = (real) => new real(); text(new Date().getTime())",
        &START.to_string(),
    );
}

/// This lets one engine resume a journal that the other wrote.
#[test]
fn the_same_inputs_give_the_same_events_on_every_engine() {
    let source = "const work = async (n) => {
          await sleep(n % 3); store(`k${n}`, await tools.Echo({n, r: Math.random()}))
          await Promise.race([tools.Fail(n), sleep(5)]).catch((error) => text(n, error.message))
          for await (const it of [tools.Echo(n)]) image({blob: `${it}`})
        }
        return (await Promise.allSettled([0, 1, 2, 3, 4, 5, 6].map(work))).map((result) => result.status)";
    let mut first = None;
    on_every_engine(|engine| {
        let mut running = RunningProgram::start(engine, program(source));
        let mut events = Vec::new();
        while !matches!(events.last(), Some(Event::Ended(_))) {
            running.send_replies();
            events.extend(running.run_until_idle());
        }
        assert_eq!(
            (running.record.calls.len(), running.record.ending),
            (21, ProgramOutcome::default())
        );
        assert_eq!(&events, first.get_or_insert_with(|| events.clone()));
    });
}

#[test]
fn stored_values_reach_the_host_once_even_after_a_failure() {
    on_every_engine(|engine| {
        let source = "for (let i = 0; i < 99; i++) store('n', [i, ...load('kept')]); throw 1";
        assert_eq!(run(engine, source).stored, [("n".into(), "[98,1]".into())]);
    });
    assert_fails("store('big', 'x'.repeat(2e6))", &["1000000 characters"]);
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
        "for (;;) Promise.reject().catch(() => {})",
        "for (;;) await tools.Echo()",
        "/(a+)+b/.test('a'.repeat(60))",
    ] {
        runs_out_of_time(source);
    }
}

#[test]
fn a_program_that_the_engine_cannot_interrupt_runs_out_of_processor_time() {
    runs_out_of_time(NATIVE_LOOP);
    runs_out_of_time(
        "const f = n => { for (;;) try { n && new Promise(() => f(n - 1)) } catch {} }; f(2000)",
    );
}

fn runs_out_of_time(source: &str) {
    on_every_engine(|engine| {
        println!("  {source}");
        let record = RunningProgram::start(
            engine,
            program_with_short_time_limit(&format!("text('before'); {source}")),
        )
        .finish();
        record.assert_failed(&["150ms of processor time"]);
        assert_eq!(record.printed, "before\n");
    });
}

#[test]
fn a_memory_bomb_ends_only_its_program() {
    on_every_engine(|engine| {
        for source in [
            "const a = []; for (;;) a.push(new Array(1e5).fill(0))",
            "globalThis.a = null; for (;;) a = {a}",
            "for (let i = 0; ; i++) tools.Echo('x'.repeat(1e4) + i)",
            "const a = []; for (;;) a.push(new Uint8Array(1e6))",
            "const a = []; for (;;) a.push(new ArrayBuffer(1e6, {maxByteLength: 1e6}))",
            "const m = new Map(); for (let i = 0; ; i++) m.set(i, i)",
            "new Array(1e9).fill(0.5)",
            "Array.from({length: 2e8}, () => 1)",
            "globalThis.a = 'ab'.repeat(1e8).split('')",
        ] {
            let record = run(engine, &format!("text('before'); {source}"));
            record.assert_failed(&["32 MiB"]);
            assert_eq!(record.printed, "before\n");
        }
        let churn = "for (let i = 0; i < 200; i++) new Uint8Array(1e6); return 'freed'";
        run(engine, churn).assert_printed("freed");
    });
}

#[test]
fn stack_and_output_are_bounded() {
    assert_fails("const f = () => 1 + f(); f()", &["stack"]);
    assert_fails("const f = () => [1].map(f); f()", &["stack"]);
    assert_fails("let a = []; for (let i = 0; i < 1e5; i++) a = [a]; text(a)", &["stack"]);
    assert_prints("const f = (n) => n && 1 + f(n - 1); return f(2000)", "2000");
    assert_fails("for (;;) text('x'.repeat(1e5))", &["printed over"]);
    on_every_engine(|engine| {
        assert!(run(engine, "throw 'x'.repeat(1e6)").ending.error.unwrap().len() < 100_000);
    });
}

#[test]
fn a_program_that_tampers_with_built_ins_fails_and_nothing_else_does() {
    assert_fails(
        "String.prototype.toWellFormed = function () { return this == 1 ? Symbol() : `${this}` }; text(1)",
        &["TypeError"],
    );
    assert_fails("String.prototype.toWellFormed = () => 5; throw 1", &["Thrown: 5"]);
    assert_fails(
        "String.prototype.toWellFormed = () => []; throw new Error()",
        &["cannot be printed"],
    );
    on_every_engine(|engine| {
        let record = run(engine, "Array.prototype.map = function () { return (this[0] = this) }");
        assert_eq!((record.ending.error, record.ending.warnings.len()), (None, 1));
    });
}

#[test]
fn halting_ends_a_spinning_or_waiting_program() {
    on_every_engine(|engine| {
        for source in ["tools.Echo(); for (;;) {}", "await tools.Echo()"] {
            let mut running = RunningProgram::start(engine, program(source));
            running.next();
            running.isolate.halt();
            running.await_end().assert_failed(&["stopped"]);
        }
        let unstarted = RunningProgram::start(engine, program("for (;;) {}"));
        unstarted.isolate.halt();
        unstarted.await_end().assert_failed(&["stopped"]);
    });
}
