//! Snapshots of whole screens. `INSTA_UPDATE=always cargo test screens::` rewrites them.

use regex::Regex;
use serde_json::json;
use troupe_testkit::{Fault, Turn};

use super::*;
use crate::{execute, world};

const CODE: &str = "pub fn discount(items: u32) -> u32 {\n    if items > 10 { 10 } else { 0 }\n}\n";
const REPLY: &str = "## Fixed\n\nThe discount began at **eleven** items, though `PRICING.md` says \
    ten or more. See [the rules](https://example.com/rules).\n\n1. One change\n   - in 折扣 code\n\
    2. No new test\n\n```rust\nif items >= 10 { 10 } else { 0 }\n```\n\n\
    | Items | Off |\n|---|--:|\n| 9 | 0% |\n| 10 | 10% |\n\n> That is all.";

/// Replaces the parts of a screen that differ from run to run.
fn normalize(screen: &str) -> String {
    let varying = [
        (r"(?s)Troupe \S+ · .*?\n\n", "Troupe VERSION · FOLDER\n\n"),
        (r"(?s)log:.*?\n{3,}", "log: PATH\n\n"),
        (r"(session|worker|-s) [a-z0-9]{10}\b", "$1 ID________"),
        (r"[⠀-⣿]", "*"),
        (r"(?m)^(○.*) · \d+s$", "$1"),
        (r"\b\d+(\.\d+)?s\b", "Ns"),
    ];
    let replace =
        |text: String, (from, to)| Regex::new(from).unwrap().replace_all(&text, to).into();
    varying.into_iter().fold(screen.into(), replace)
}

fn fix() -> Turn {
    let script = "const code = await tools.Read({file_path: 'lib.rs'})
await Promise.all(['items', 'ten'].map(pattern => tools.Grep({pattern})))
await tools.Edit({file_path: 'lib.rs', old_str: '> 10', new_str: '>= 10'})
text((await tools.Execute({command: 'echo 4 passed'})).stdout)";
    Turn::script(script).with_text("I'll look, fix it and check.")
}

fn start_narrow(world: &World, args: &[&str]) -> Pty {
    world.write("lib.rs", CODE);
    Pty::start(command(world, args), 60, 60)
}

#[test]
fn first_run() {
    let world = world();
    let mut pty = Pty::start(world.troupe_without_keys(&[]), 60, 40);
    insta::assert_snapshot!(pty.wait_for_text("esc quits").screen());
}

#[test]
fn commands() {
    let world = world();
    let mut pty = start_narrow(&world, &[]);
    insta::assert_snapshot!("new_session", normalize(&pty.wait_for_text(NEW).screen()));
    insta::assert_snapshot!(
        "completion",
        normalize(&pty.send("/co").wait_for_text("❯ /compact").screen())
    );
    pty.send(&ctrl(b'c')).wait_for_text(NEW).send("/help\r").wait_for_text("Commands");
    insta::assert_snapshot!("help", normalize(&pty.screen()));
}

#[test]
fn a_whole_task() {
    let world = world();
    world.server.enqueue([fix(), Turn::text(REPLY).with_cache(3000, 200)]);
    let mut pty = start_narrow(&world, &["--auto", "low", "fix the discount"]);
    await_answer(&mut pty, "That is all.");
    insta::assert_snapshot!("task", normalize(&pty.wait_for_text("$0.0036").screen()));
    insta::assert_snapshot!(
        "opened_call",
        normalize(&pty.send(&ctrl(b'o')).wait_for_text("esc goes back").screen())
    );
    pty.send(ESC).wait_for_text("cached").send("/cost\r").wait_for_text("Spent").send("/context\r");
    let screen = pty.wait_for_text("The window holds").screen();
    troupe_testkit::assert_has!(screen, "2 turns", "saved", "system");
}

#[test]
fn approvals() {
    let world = world();
    world.server.enqueue([fix(), execute("git push --force origin main")]);
    let mut pty = start_narrow(&world, &["fix the discount"]);
    // The footer is refreshed after each record, so it may be a frame behind.
    pty.wait_for_text("Yes, once").wait_for_text("$0.0013");
    insta::assert_snapshot!("approving_an_edit", normalize(&pty.screen()));
    pty.send("1\r").wait_for_text("Allow Execute").wait_for_text("$0.0025");
    insta::assert_snapshot!("approving_a_command", normalize(&pty.screen()));
}

#[test]
fn supervision() {
    let world = world();
    let todos = [("Find it", "completed"), ("Fix it", "in_progress"), ("Test it", "pending")];
    let todos = todos.map(|(content, status)| json!({"content": content, "status": status}));
    let grep = || Turn::call("Grep", json!({"pattern": "bulk"}));
    let job = json!({"command": "until [ -e go ]; do sleep 0.05; done", "background": true});
    let limit =
        json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}});
    world.server.enqueue([
        Turn::call("TodoWrite", json!({"todos": todos})),
        grep(),
        grep(),
        grep(),
        Turn::call("Execute", job),
        Turn::text("I'll wait."),
        Turn::text("").with_fault(Fault::Status(
            429,
            vec![("retry-after", "50")],
            limit.to_string(),
        )),
    ]);
    let mut pty = start_narrow(&world, &["--auto", "high", "go"]);
    pty.wait_for_text("Asleep until");
    world.write("go", "");
    pty.wait_until("the retry", |screen| {
        screen.contains("Retrying in") && !screen.contains("1 job")
    });
    insta::assert_snapshot!(normalize(&pty.wait_for_text("$0.0075").screen()));
}

#[test]
fn agents() {
    let world = world();
    let script = "await Promise.all([1, 2].map(n => tools.Task({prompt: `part ${n}`})))";
    crate::orchestrate(&world, script, |request| match request.turn() {
        1 => Turn::call("Read", json!({"file_path": "lib.rs"})),
        _ => Turn::text("Busy").with_fault(Fault::Silent),
    });
    world.write("lib.rs", CODE);
    let mut pty = Pty::start(command(&world, &["--", "top"]), 80, 12);
    troupe_testkit::eventually("five requests", || world.server.requests().into_iter().nth(4));
    pty.send("/agents\r").wait_for_text("3 agents");
    insta::assert_snapshot!(normalize(&pty.screen()));
    // An agent that is opened in the middle of a reply shows the reply from its start.
    pty.send(DOWN).send("\r").wait_for_text("Busy");
}
