//! Approvals, questions, plans and the autonomy level.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::*;
use crate::{create, execute, orchestrate, world};

#[test]
fn once_always_and_no_each_do_what_they_say() {
    let world = world();
    let count = || execute("printf x >> ../count");
    world.server.enqueue([count(), count(), count(), count(), execute("touch ../other")]);
    world.server.enqueue([Turn::text("All over.")]);
    let mut pty = start(&world, &["--auto", "low"]);
    pty.send("go\r");
    for (asked, key) in ["3\r", "y\r", "2\r", "No\r"].into_iter().enumerate() {
        pty.wait_until("a question", |screen| screen.contains("Yes, once"));
        troupe_testkit::eventually("it", || world.events("approval_asked").into_iter().nth(asked));
        pty.send(key);
        troupe_testkit::eventually("it", || {
            (pty.text().matches("llowed").count() > asked).then_some(())
        });
    }

    await_answer(&mut pty, "All over.");
    assert_eq!(world.read("../count"), "xxx");

    let results = world.server.last().results();
    for index in [0, 4] {
        assert_has!(results[index], "did not allow it");
    }
    assert_eq!(world.events("allowed_as_before").len(), 1);
}

#[test]
fn an_approval_names_the_sub_agent_and_shows_its_diff() {
    let world = world();
    world.write("a.txt", "old\n");
    orchestrate(&world, "text((await tools.Task({prompt: 'child'})).result)", |request| {
        let edit = "await tools.Edit({file_path: 'a.txt', old_str: 'old', new_str: 'new'})";
        if request.turn() == 1 { Turn::script(edit) } else { Turn::text("Edited.") }
    });
    let mut pty = start(&world, &[]);
    pty.send("top\r").wait_for_text("Yes, once");
    assert_has!(pty.screen(), "A Script of the worker sub-agent", "- old", "+ new");
    assert_eq!(world.read("a.txt"), "old\n");

    send_and_await(&mut pty, "", "Edited.");
    assert_eq!(world.read("a.txt"), "new\n");
}

#[test]
fn a_question_takes_no_key_from_a_draft() {
    let world = world();
    let (turn, latch) = delayed(create("a", ""));
    world.server.enqueue([turn]);
    let mut pty = start(&world, &[]);
    pty.send("go\r").wait_for_text(BUSY).send("step ").wait_for_text("› step");
    latch.open();
    pty.wait_for_text("It waits for your answer").send("1").wait_for_text("› step 1");
    pty.send(&ctrl(b'c')).wait_for_text("Yes, once").send(ESC).wait_for_text("■ Interrupted");
    assert!(!world.path("a").exists() && !pty.screen().contains("Yes, once"));
    assert!(!pty.text().contains("did not allow"));
}

#[test]
fn typed_text_denies_and_reaches_the_model_even_if_it_starts_with_a_number() {
    let world = world();
    let plans = ["# Plan\n\nOne way", "# Plan\n\nAnother way"].map(Turn::text);
    world.server.enqueue([execute("touch a\nrm b\u{200b}\u{e0041}")].into_iter().chain(plans));
    let mut pty = start(&world, &["go"]);
    assert_has!(pty.wait_for_text("Allow all 2 lines above?").screen(), r"rm b\u{200b}\u{e0041}");

    pty.send("1 more thing: do not\r").wait_for_text("Go ahead with this plan?");
    assert_has!(world.server.last().latest_input(), "did not allow it", "1 more thing: do not");

    send_and_await(&mut pty, "2 things to change", "Another way");
    assert_has!(pty.screen(), "read-only");
    assert!(!world.path("a").exists());
}

#[test]
fn the_model_asks_and_gets_an_option_or_the_users_own_words() {
    let world = world();
    let script =
        "text(await tools.AskUser({question: 'Which store?', options: ['SQLite', 'Files']}))
                  text(await tools.AskUser({question: 'Its name?'}))";
    world.server.enqueue([Turn::script(script), Turn::text("Noted.")]);
    let mut pty = start(&world, &[]);
    pty.send("go\r")
        .wait_for_text("asks: Which store?")
        .send(DOWN)
        .wait_for_text("❯ 2. Files")
        .send("\r");
    pty.wait_for_text("asks: Its name?");
    send_and_await(&mut pty, "1 ledger", "Noted.");
    assert_has!(world.server.last().results()[0], "Files\n1 ledger");
}

#[test]
fn without_a_user_the_model_is_told_to_decide() {
    let told = world().script("await tools.AskUser({question: 'Which?'})");
    assert_has!(told, "Nobody is there to ask");
}

#[test]
fn read_only_plans_and_an_approved_plan_is_carried_out() {
    let world = world();
    world.server.enqueue([
        Turn::text("# Plan\n\n1. Add it"),
        create("a", "x"),
        Turn::text("Added."),
    ]);
    let mut pty = start(&world, &[]);
    pty.wait_for_text("read-only").send("add a file\r").wait_for_text("Go ahead with this plan?");
    assert_has!(world.server.last().latest_input(), "wants a plan");

    send_and_await(&mut pty, "", "Added.");
    assert_eq!(world.read("a"), "x");
    pty.wait_for_text("auto: low");
}

#[test]
fn the_level_is_cycled_during_a_run_and_only_up_to_the_policy() {
    let world = world();
    let (turn, latch) = delayed(Turn::call("LS", json!({})));
    world.server.enqueue([turn, create("a", "x"), Turn::text("Made.")]);
    world.write("../policy.toml", "max_auto = 'low'");
    let mut command = command(&world, &[]);
    command.env("TROUPE_POLICY", world.path("../policy.toml"));
    let mut pty = Pty::start(command, 80, 30);
    pty.wait_for_text(NEW).send("go\r").wait_for_text(BUSY).send(SHIFT_TAB).send(SHIFT_TAB);
    pty.wait_for_text("allows no more than low").wait_for_text("auto: low");
    latch.open();
    await_answer(&mut pty, "Made.");
    assert_eq!(world.read("a"), "x");
    pty.send(SHIFT_TAB).wait_for_text("read-only");
}
