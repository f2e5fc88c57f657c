//! What the model learns from a Script that fails, and from calls that are refused.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{create, done, execute, world};

#[test]
fn a_failure_shows_short_results_that_were_not_printed_and_says_where_long_ones_are() {
    let world = world();
    let long = String::from_iter((0..500).map(|number| format!("line {number}\n")));
    world.write("long", &long);
    world.write("seen", "printed before\n");
    let result = world.script(
        "text(await tools.Read({file_path: 'seen'}))
         await tools.Execute({command: 'expr 6000 + 7; expr 1 / 0'})
         await tools.Grep({pattern: 'line 499'})
         await tools.Read({file_path: 'long'})
         null.x",
    );
    assert_has!(result, "1 / 0\n6007\n[stderr]\nexpr: division by zero\n[exit 2]\n");
    assert_has!(result, "=== call 3: Grep line 499\nlong:500:line 499\n");
    assert_eq!(result.matches("printed before").count(), 1);

    let place = result.split_once("Read long (Read the log with offset ").unwrap().1;
    let (offset, rest) = place.split_once(", limit ").unwrap();
    assert!(rest.starts_with("500)"));
    let log = result.rsplit_once("log: ").unwrap().1;
    let input = json!({"file_path": log, "offset": offset.parse::<u32>().unwrap(), "limit": 500});
    world.exec(&["-c", "more"], [Turn::call("Read", input), done()]).expect(0);
    assert_eq!(world.server.last().results()[1], long);
}

#[test]
fn results_are_kept_from_calls_in_flight_and_after_a_limit() {
    let world = world();
    let result = world.script(
        "await Promise.all([tools.Execute({command: 'sleep 0.2; expr 40 + 2'}),
             tools.Read({file_path: 'gone'}), tools.Read({file_path: 'lost'})])",
    );
    assert_has!(result, "\n42\n[exit 0]", "gone: No such file", "lost: No such file");

    let result = world.script("await tools.Execute({command: 'echo ready | tee log'}); null.x");
    assert_has!(result, "\nready\n[exit 0]");

    world.configure("limits.script_cpu = '300ms'");
    let result = world.script("await tools.Execute({command: 'expr 40 + 2'}); for (;;) {}");
    assert_has!(result, "processor time", "\n42\n[exit 0]");
}

#[test]
fn many_reads_neither_fill_the_result_nor_push_out_a_command() {
    let world = world();
    world.write("page", "word ".repeat(300));
    let result = world.script(
        "await tools.Execute({command: 'expr 40 + 2'})
         for (let n = 0; n < 100; n++) await tools.Read({file_path: 'page'})
         throw 1",
    );
    assert_has!(result, "\n42\n[exit 0]", "The log has 71 more results");
    assert!(result.len() < 9000, "{result}");
}

#[test]
fn refusals_that_a_script_hides_are_listed_with_their_advice_once() {
    let world = world();
    let source = "try { await tools.Create({file_path: 'a', content: ''}) } catch {}
        await Promise.allSettled([
            tools.Create({file_path: 'b', content: ''}), tools.Execute({command: 'git push'})])
        text('fine')";
    let result = world.results("read-only", [Turn::script(source)]).remove(0);
    assert_has!(
        result,
        "1. Create a: Refused: writing a needs `--auto low`",
        "2. Create b: Refused",
        "3. Execute git push: Refused",
        "Allowed: the tools Read, Grep, Glob, LS, Execute (only to read)",
        "Allowed: commands that only read."
    );
    assert_eq!(result.matches("Allowed: the tools").count(), 1);
    assert_eq!(result.matches("Do not work around").count(), 1);

    let uncaught = Turn::script("await tools.Create({file_path: 'a', content: ''})");
    assert_eq!(world.results("read-only", [uncaught])[0].matches("Refused").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock"]
fn what_the_sandbox_denied_is_told_although_the_script_prints_nothing_of_it() {
    let world = world();
    world.write("write.sh", "echo x > made");
    let source = "await tools.Execute({command: 'bash write.sh'}); text('fine')";
    let result = world.results("read-only", [Turn::script(source)]).remove(0);
    assert_has!(result, "(Execute bash write.sh)", "no writes but in $TMPDIR");
}

#[test]
fn a_refusal_says_what_is_allowed_under_the_level_and_the_rules() {
    let world = world();
    world.configure("[permissions]\nallow = ['Execute(make test)']\ndeny = ['Execute(rm)']");
    let results = world.results(
        "low",
        [
            execute("touch a && git push; ls | wc -l && rm a"),
            execute("touch a; ls | wc -l"),
            execute("git push && sudo true"),
            create("../outside", ""),
        ],
    );
    assert_has!(
        results[0],
        "the rest of this command without `git push`, `rm a` (none of it has run)",
        "commands that read, change files, writing in the project",
        "and what matches Execute(make test), except what matches Execute(rm)"
    );
    assert_has!(results[1], "[exit 0]");
    assert!(!results[2].contains("the rest") && !results[2].contains("build"), "{}", results[2]);
    assert_has!(results[3], "Allowed: changing files in the project (/");
}

#[test]
fn a_failure_does_not_repeat_what_was_printed_in_any_form() {
    let world = world();
    world.write("page", "the \"first\" line\nthe second line\n");
    let result = world.script(
        "const start = (options) => tools.Execute({command: 'cat page', ...options})
         const run = async () => tools.Jobs({action: 'wait', id: (await start({background: true})).job})
         text(await run())
         text((await run()).output)
         text((await start({terminal: true})).output)
         text((await tools.Execute({command: 'cat page; expr 40 + 2 >&2'})).stdout)
         throw Error('x')",
    );
    assert_eq!(result.matches("the second line").count(), 4, "{result}");
    assert_has!(result, "[printed above]\n[stderr]\n42\n");

    let result = world.script("text({page: await tools.Read({file_path: 'page'})}); throw 1");
    assert_eq!(result.matches("the second line").count(), 1, "{result}");

    let result = world.script(
        "const {job: id} = await tools.Execute({command: 'cat page', background: true})
         text((await tools.Jobs({action: 'wait', id})).status); throw 1",
    );
    assert_eq!(result.matches("the second line").count(), 1, "{result}");
}
