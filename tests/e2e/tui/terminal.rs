//! What the UI does to the terminal, and how it leaves it.

use rustix::process::Signal;
use serde_json::json;
use troupe_testkit::{Fault, RunningProcess, Turn, assert_has};

use super::*;
use crate::{execute, world};

fn assert_each_once(text: &str, lines: usize) {
    let numbers = text.lines().filter_map(|line| line.split("line-").nth(1)?.split(' ').next());
    assert_eq!(
        Vec::from_iter(numbers.map(|number| number.parse::<usize>().unwrap())),
        Vec::from_iter(0..lines),
        "{text}"
    );
}

#[test]
fn a_tall_reply_and_a_narrower_window_repeat_nothing() {
    let line = |n| format!("line-{n} {}", "word ".repeat(10));
    let lines = |gap| Vec::from_iter((0..90).map(line)).join(gap);
    for reply in [lines("\n\n"), lines("\n- "), format!("```\n{}\n```", lines("\n"))] {
        let world = world();
        world
            .server
            .enqueue([Turn::text(&format!("{reply}\n\nOver now")).with_fault(Fault::Silent)]);
        let mut pty = start(&world, &[]);
        pty.send("go\r").wait_for_text("Over");
        pty.send(&"draft ".repeat(12)).wait_for_text("draft draft");
        for columns in [70, 61, 40, 100, 60] {
            let rule = format!("\n{}\n", "─".repeat(usize::from(columns) - 1));
            pty.resize(columns, 30)
                .wait_until("new rules", |screen| screen.matches(&rule).count() == 2);
        }

        pty.send(ESC).wait_for_text("■ Interrupted");
        let text = pty.text();
        let written = pty.written();
        assert_each_once(&text, 90);
        assert_eq!([text.matches("draft").count(), text.matches("context ").count()], [12, 1]);
        for jump in ["\x1b[2J", "\x1b[3J", "\x1b[H", "\x1b[?1049h"] {
            assert!(!written.contains(jump), "{jump:?}");
        }
    }
}

#[test]
fn no_text_from_outside_is_a_control_sequence() {
    let world = world();
    let evil = "\x1b]52;c;aGk=\x07\x1b[2J\u{9b}3J\x1bP+q\x1b\\\u{202e}\x0e";
    world.write("evil", evil);
    world.write(&format!("name{evil}"), "");
    let todos = json!({"todos": [{"content": evil, "status": "pending"}]});
    let ask = format!("await tools.AskUser({})", json!({"question": evil, "options": [evil]}));
    world.server.enqueue([
        execute("cat evil").with_text(&format!("{evil} &#27;[2J `{evil}`\n```\n{evil}\n```")),
        Turn::call("TodoWrite", todos),
        crate::create(&format!("new{evil}"), evil),
        Turn::script(&ask),
        Turn::error(400, json!({"type": "invalid_request_error", "message": evil})),
    ]);
    let mut pty = start(&world, &[]);
    pty.send(&format!("\x1b[200~{evil}\x1b[201~")).send(" @name").wait_for_text("❯ @").send("\t");
    pty.send("\r").wait_for_text("Yes, once").send("1\r").wait_for_text("own answer");
    send_and_await(&mut pty, "", "400");
    pty.send(&ctrl(b'o')).wait_for_text("Call 4 of 4");
    for n in (1..4).rev() {
        pty.send(LEFT).wait_for_text(&format!("Call {n} of 4"));
    }

    // The page itself is cleared once.
    let written = pty.written().replacen("\x1b[?1049h\x1b[?2026h\x1b[2J", "", 1);
    for part in ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "\x1bP", "\u{202e}", "\x0e"] {
        assert!(!written.contains(part), "{part:?}");
    }
}

#[test]
fn a_signal_stops_the_work_and_restores_the_terminal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let world = world();
        world
            .server
            .enqueue([execute("echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600")]);
        let mut pty = start(&world, &["--auto", "high", "go"]);
        let pid = world.await_line("pid");
        pty.send("unsent").wait_for_text("› unsent").send(&ctrl(b'o')).wait_for_text("Call 1 of 1");
        assert_eq!(pty.signal(signal).exit_code(), Some(130));

        pty.assert_restored();
        crate::assert_ends(&pid);
        let resume = format!("troupe -s {} --auto high", world.session_id());
        assert_has!(pty.text(), "Not sent:\nunsent", &resume);
    }
}

#[test]
fn quitting_a_run_takes_the_key_twice() {
    let world = world();
    world.server.enqueue([Turn::text("Thinking it over").with_fault(Fault::Silent)]);
    let mut pty = start(&world, &["go"]);
    pty.wait_for_text("Thinking it").send(&ctrl(b'd')).wait_for_text("A run is under way");
    quit(pty);
    assert_eq!(world.events("run_ended")[0]["outcome"]["reason"], "interrupted");
}

#[test]
fn colours_are_the_terminals_own_and_no_color_leaves_none() {
    let styles = regex::Regex::new(r"\x1b\[([0-9;]*)m").unwrap();
    for no_color in ["", "1"] {
        let world = world();
        let reply = Turn::text("# Title\n```rust\nlet a = \"b\";\n```\nThe end.");
        world.server.enqueue([crate::create("a.rs", "fn main() {}"), reply]);
        let mut command = command(&world, &["--auto", "low", "go"]);
        command.env("NO_COLOR", no_color);
        let mut pty = Pty::start(command, 80, 30);
        await_answer(&mut pty, "The end.");
        pty.send(&ctrl(b'o')).wait_for_text("Call 1 of 1");
        let written = pty.written();
        let codes =
            Vec::from_iter(styles.captures_iter(&written).map(|captures| captures[1].to_owned()));
        let mut colours = Vec::from_iter(codes.iter().filter(|code| {
            code.len() > 1
                && !code.starts_with('2')
                && !code.split(';').all(|part| part.ends_with('9'))
        }));
        assert_eq!(colours.is_empty(), no_color == "1", "{colours:?}");

        // No background, and nothing that is white, black or yellow, so any theme will do.
        colours.retain(|code| {
            let index = code.strip_prefix("38;5;").or(code.strip_prefix('3')).unwrap_or(code);
            !["1", "2", "5", "6"].contains(&index.trim_end_matches(";49"))
        });
        assert!(colours.is_empty(), "{colours:?}");
    }
}

#[test]
fn without_a_terminal_it_points_to_exec() {
    let world = world();
    assert_has!(
        RunningProcess::start(&mut command(&world, &["hi"])).wait().expect(2).stderr,
        "troupe exec"
    );

    let mut pty = Pty::start(world.troupe(&["sesions"]), 80, 24);
    assert_eq!(pty.exit_code(), Some(2));
    assert_has!(pty.text(), "sessions");
    assert!(world.server.requests().is_empty());
}

#[test]
fn with_no_key_the_demo_or_a_local_model_can_be_chosen() {
    let world = world();
    let mut pty = Pty::start(world.troupe_without_keys(&[]), 80, 30);
    assert_eq!(pty.wait_for_text("What now?").send("1").exit_code(), Some(0));

    pty.assert_restored();
    assert_has!(pty.text(), "Fixed: the bulk discount");

    world.server.enqueue([Turn::text("Hello from here.")]);
    let mut pty = Pty::start(world.troupe_without_keys(&[]), 80, 30);
    pty.wait_for_text("What now?")
        .send("2")
        .wait_for_text("Which model?")
        .send("ollama/small\r")
        .wait_for_text(NEW);
    send_and_await(&mut pty, "hi", "Hello from here.");
}
