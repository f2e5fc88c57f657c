//! Typing, pasting, completing, steering and interrupting.

use rustix::process::Signal;
use troupe_testkit::{Fault, Pty, Turn, assert_has, eventually};

use super::*;
use crate::{execute, world};

#[test]
fn a_long_paste_is_one_insert_and_waits_for_enter() {
    let lines = String::from_iter((1..=500).map(|n| format!("line\t{n} é\n")));
    for (open, close) in [("\x1b[200~", "\x1b[201~"), ("", "")] {
        let world = world();
        world.server.enqueue([Turn::text("Got it.")]);
        let mut pty = start(&world, &[]);
        pty.send(&format!("{open}{}{close}", lines.replace('\n', "\r")));
        pty.wait_for_text("[paste 1: 500 lines]").send("the end").wait_for_text("lines]the end");
        assert!(world.server.requests().is_empty());

        send_and_await(&mut pty, "", "Got it.");
        assert_eq!(prompts(&world), [format!("{lines}the end")]);
    }
}

#[test]
fn the_real_cursor_follows_the_caret_through_wide_characters() {
    let world = world();
    let mut pty = start(&world, &[]);
    for (keys, row, column) in [
        ("你好，", "› 你好，", 8),
        (LEFT, "› 你好，", 6),
        (BACKSPACE, "› 你，", 4),
        ("e\u{301}", "› 你e\u{301}，", 5),
        (BACKSPACE, "› 你，", 4),
    ] {
        pty.send(keys);
        eventually(row, || (pty.cursor_position() == Some((row.into(), column))).then_some(()));
    }
}

#[test]
fn keys_typed_before_the_first_frame_are_kept() {
    let world = world();
    Pty::start_with_keys(command(&world, &[]), 80, 24, "early 字").wait_for_text("› early 字");
    world.server.enqueue([Turn::text("Heard.")]);
    Pty::start_with_keys(command(&world, &[]), 80, 24, "sent early\r").wait_for_text("Heard.");
    assert_eq!(prompts(&world), ["sent early"]);
}

#[test]
fn enter_steers_the_run_and_tab_waits_for_its_end() {
    let world = world();
    let (first, latch) = delayed(execute("echo one"));
    world.server.enqueue([first, Turn::text("Turned."), Turn::text("Next is done.")]);
    let mut pty = start(&world, &[]);
    pty.send("go\r").wait_for_text(BUSY);
    eventually("the request", || world.events("request").pop());
    pty.send("afterwards\t").wait_for_text("after this run: afterwards");
    pty.send("turn left\r").wait_for_text("at the next step: turn left");
    latch.open();
    await_answer(&mut pty, "Next is done.");
    let [_, steered, queued] = &world.server.requests()[..] else { panic!() };
    assert!(steered.latest_input().contains("turn left") && !steered.body.contains("afterwards"));
    assert_has!(queued.latest_input(), "afterwards");
}

#[test]
fn esc_interrupts_and_loses_neither_output_nor_queue() {
    let world = world();
    let slow = execute("echo so far; echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600");
    world.server.enqueue([slow, Turn::text("Went on.")]);
    let mut pty = start(&world, &["--auto", "high"]);
    pty.send("go\r");
    let pid = world.await_line("pid");
    pty.send("queued\t")
        .wait_for_text("after this run")
        .send("draft")
        .wait_for_text("› draft")
        .send(ESC);
    pty.wait_for_text("■ Interrupted").wait_for_text("› queued\n\n  draft");
    crate::assert_ends(&pid);
    pty.send(&ctrl(b'c')).wait_for_text("enter goes on");
    send_and_await(&mut pty, "", "Went on.");
    assert_has!(world.server.last().results()[0], "so far");
    pty.send(UP).wait_for_text("› queued\n\n  draft");
}

#[test]
fn words_that_were_streaming_stay_in_sight_after_esc() {
    let world = world();
    world.server.enqueue([Turn::text("Half a thought").with_fault(Fault::Silent)]);
    let mut pty = start(&world, &[]);
    pty.send("go\r")
        .wait_for_text("Half a")
        .send("/fork\r")
        .wait_for_text("Not during a run")
        .send(ESC)
        .wait_for_text("■ Interrupted");
    assert_eq!(pty.text().matches("Half a").count(), 1);
}

#[test]
fn history_outlives_the_process_and_holds_no_key() {
    let world = world();
    world.server.enqueue([Turn::text("Yes.")]);
    world.write("../home/.troupe/history.jsonl", "{\"cut o");
    let mut pty = start(&world, &[]);
    pty.send("first\\\r").wait_for_text("› first\n");
    send_and_await(&mut pty, "use dummy-ANTHROPIC-key", "Yes.");
    quit(pty);
    assert!(!world.read("../home/.troupe/history.jsonl").contains("dummy-ANTHROPIC"));

    let mut pty = start(&world, &[]);
    pty.send("draft")
        .wait_for_text("› draft")
        .send(UP)
        .wait_for_text("› first\n  use ")
        .send(DOWN)
        .wait_for_text("› draft");
}

#[test]
fn at_completes_a_file_and_attaches_an_image() {
    let world = world();
    world.write(".gitignore", "target");
    world.write("target/shot-ignored.png", "");
    world.write("docs/readme.md", "");
    world.make_repository();
    image::RgbImage::new(4, 3).save(world.path("docs/my shot.png")).unwrap();
    world.server.enqueue([Turn::text("A black square.")]);
    let mut pty = start(&world, &[]);
    pty.send("what is @sho").wait_for_text("❯ @\"docs/my shot.png\"");
    assert!(!pty.screen().contains("ignored"));

    pty.send("\t").wait_for_text("› what is @\"docs/my shot.png\"");
    send_and_await(&mut pty, "", "A black square.");
    assert_has!(pty.screen(), "You attached the image");
    assert_has!(world.server.last().body, "iVBORw0KGgo");

    world.server.allow_rewrite();
    world.server.enqueue([Turn::text("I see none.")]);
    let blind = ["--set", "models.'claude-*'.vision=false", "see docs/my shot.png"];
    start(&world, &blind).wait_for_text("not shown the image").wait_for_text("I see none.");
}

#[test]
fn the_outside_editor_has_the_draft_and_the_terminal() {
    let world = world();
    world.write(
        "edit me",
        "echo \"editing $(cat \"$1\")\"; read more; echo \" $more\" >> \"$1\"; [ $more != fail ]",
    );
    let mut command = command(&world, &[]);
    command.env("EDITOR", "sh 'edit me'");
    let mut pty = Pty::start(command, 80, 24);
    pty.wait_for_text(NEW).send("draft").send(&ctrl(b'g')).wait_for_text("editing draft");
    pty.send("more\r")
        .wait_for_text("› draft more")
        .send(&ctrl(b'g'))
        .wait_for_text("editing draft more");
    pty.send("fail\r").wait_for_text("The draft is unchanged").wait_for_text("› draft more\n");
}

#[test]
fn a_skill_is_called_by_name_and_a_wrong_command_is_given_back() {
    let world = world();
    let skill = "---\nname: release\ndescription: Cuts a release\n---\nTag $ARGUMENTS first.\n";
    world.write(".agents/skills/release/SKILL.md", skill);
    world.server.enqueue([Turn::text("Tagged.")]);
    let mut pty = start(&world, &[]);
    pty.send("/compcat\r").wait_for_text("Did you mean /compact?").wait_for_text("› /compcat");
    pty.send(&ctrl(b'c'))
        .wait_for_text(NEW)
        .send("/rel")
        .wait_for_text("Cuts a release")
        .send("\t");
    send_and_await(&mut pty, "1.2", "Tagged.");
    assert_has!(world.server.last().latest_input(), "/release 1.2", "Tag 1.2 first.");
}

#[test]
fn a_prompt_that_a_hook_blocks_goes_back_to_the_editor() {
    let world = world();
    world.configure("hooks.UserPromptSubmit = [{command = 'echo not now >&2; exit 2'}]");
    let mut pty = start(&world, &[]);
    send_and_await(&mut pty, "keep me", "not now");
    assert_eq!(pty.cursor_position(), Some(("› keep me".into(), 9)));
}

#[test]
fn a_queued_prompt_outlives_a_crash_and_a_draft_a_closed_window() {
    let world = world();
    world.server.enqueue([Turn::text("Thinking it over").with_fault(Fault::Silent)]);
    let mut pty = start(&world, &["go"]);
    pty.wait_for_text("Thinking it").send("then use dummy-ANTHROPIC-key").wait_for_text("-key");
    pty.send("\t").wait_for_text("after this run").signal(Signal::KILL).exit_code();

    let mut pty = start(&world, &[]);
    pty.send("half of dummy-ANTHROPIC-key").wait_for_text("-key").signal(Signal::HUP).exit_code();

    start(&world, &[]).send(UP).wait_for_text("› half of ").send(UP).wait_for_text("› then use ");
    assert!(!world.read("../home/.troupe/history.jsonl").contains("dummy-ANTHROPIC"));
}
