//! The terminal UI in a pseudo-terminal, timed up to what an emulator then shows. It fails if the
//! first keystroke is too slow.

use std::time::{Duration, Instant};

use troupe_testkit::{Api, Fault, Pty, Turn, World};

use crate::measure::{percentile, report, size, timed, world};

const RUNS: usize = 40;
/// The limit for the 95th percentile of the first keystroke.
const SLOWEST: Duration = Duration::from_millis(250);
const TURNS: usize = 5000;
const AGENTS: usize = 1000;
const FOOTER: &str = "context ";

pub(crate) fn run() {
    let keystroke = start_and_exit();
    assert!(keystroke <= SLOWEST, "the first keystroke took {keystroke:?}, over {SLOWEST:?}");
    if size(true, false) {
        long_session();
        many_agents();
    }
}

fn start(world: &World, args: &[&str], keys: &str) -> Pty {
    let command = world.troupe(&[&["-m", Api::Messages.model()], args].concat());
    Pty::start_with_keys(command, 100, 40, keys)
}

/// Times starts, each in a fresh home and repository. Returns the first keystroke's 95th
/// percentile.
fn start_and_exit() -> Duration {
    let [mut paint, mut keystroke, mut prompt, mut exit] = [(); 4].map(|()| Vec::new());
    for _ in 0..RUNS {
        let [first, second] = [(); 2].map(|()| world());
        [&first, &second].into_iter().for_each(World::make_repository);

        let started = Instant::now();
        let mut pty = start(&first, &[], "");
        pty.wait_for_text(FOOTER);
        paint.push(started.elapsed());
        pty.send("x").wait_for_text("› x");
        keystroke.push(started.elapsed());
        drop(pty);

        let (sender, arrival) = std::sync::mpsc::channel();
        second.server.enqueue([
            Turn::text("Hello.").before_response(move || sender.send(Instant::now()).unwrap())
        ]);
        let started = Instant::now();
        let mut pty = start(&second, &[], "hi\r");
        prompt.push(arrival.recv_timeout(Duration::from_secs(30)).unwrap() - started);
        pty.wait_until("the answer", |screen| {
            screen.contains("Hello.") && !screen.contains("esc interrupts")
        });
        let (took, status) = timed(|| pty.send("\x04").child.wait().unwrap());
        assert!(status.success());
        exit.push(took);
    }

    report("first paint", paint);
    report("a prompt typed ahead reaches the model", prompt);
    report("exit", exit);
    report("first keystroke shown", keystroke.clone());
    percentile(&keystroke, 95)
}

/// The model reads a file at each turn, and the history is compacted whenever the window fills.
fn long_session() {
    let world = world();
    let line = |n| format!("let value_{n} = compute({n});\n");
    world.write("lines", String::from_iter((0..TURNS + 20).map(line)));
    let turn = |n| {
        format!(
            "[[turn]]\ntext = 'Step {n}: the **next** part of `lines`.'\ncalls = [{{tool = 'Read', \
             input = {{file_path = 'lines', offset = {n}, limit = 20}}}}]\n"
        )
    };
    let turns = String::from_iter((1..TURNS).map(turn));
    world
        .write("model", format!("summary = 'So far.'\n{turns}[[turn]]\ntext = 'The last answer.'"));
    let args = ["-m", "scripted/model", "--tool-mode", "direct", "go"];
    let made = world.exec_command(&args).output().unwrap();
    assert!(made.status.success() && world.events("response").len() >= TURNS);

    let megabytes = world.journal().metadata().unwrap().len() as f64 / 1e6;
    let open = || {
        let mut pty = start(&world, &["-c"], "");
        pty.wait_until("the end", |screen| {
            screen.contains("The last answer.") && screen.contains(FOOTER)
        });
        pty
    };
    let name = format!(
        "opening {TURNS} turns ({megabytes:.0} MB, {} compactions)",
        world.events("compacted").len()
    );
    report(&name, (0..RUNS).map(|_| timed(open).0).collect());
    std::fs::remove_file(world.journal().with_file_name("checkpoint.json")).unwrap();
    report("the same without its checkpoint", vec![timed(open).0]);
}

/// Times a key that moves the selection from one end of the tree to the other, which redraws every
/// row.
fn many_agents() {
    let world = world();
    world.configure(format!("[limits]\nscript_concurrency = {AGENTS}"));
    let script = format!(
        "await Promise.all(Array.from({{length: {AGENTS}}}, (_, n) => tools.Task({{prompt: `part ${{n}}`}})))"
    );
    world.server.stop_recording();
    world.server.respond_with(move |request| match &*request.prompt() {
        "top" => Turn::script(&script),
        _ => Turn::text("Busy").with_fault(Fault::Silent),
    });
    let mut pty = start(&world, &["--", "top"], "");
    pty.wait_for_text(&format!("{AGENTS} calls"))
        .send("/agents\r")
        .wait_for_text(&format!("{} agents", AGENTS + 1));
    let keys = [("G", "❯ └ worker"), ("g", "❯ session")].into_iter().cycle().take(5 * RUNS);
    let press = |(key, shown)| {
        std::thread::sleep(Duration::from_millis(20));
        timed(|| _ = pty.send(key).wait_for_text(shown)).0
    };
    report(&format!("a key on the page of {AGENTS} agents"), keys.map(press).collect());
}
