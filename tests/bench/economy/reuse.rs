//! How much of a request the provider has seen before, after each thing that might have changed it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use troupe_testkit::{Api, Request, Turn, World, eventually};

use crate::measure::world_on;

/// Gives the request whose prefix should be kept, and the one after the event.
type Scene = fn(&World, &[&str]) -> [Request; 2];

const SCENES: [(&str, Scene); 6] = [
    ("A git change", git_change),
    ("A rewind", rewind),
    ("A second sub-agent", second_agent),
    ("A late tool", late_tool),
    ("A resume", resume),
    ("A retry", retry),
];

pub(super) fn measure() {
    let llama = std::env::var("LLAMA_SERVER").ok();
    println!(
        "\n| After | Kept | Seen before | New bytes | Read by llama.cpp |\n|---|---|---|---|---|"
    );
    for (name, scene) in SCENES {
        let play = |api, model: &str| {
            let world = world_on(api);
            world.write("AGENTS.md", prose("Keep rule", 100));
            world.write("notes.txt", prose("This is line", 300));
            world.make_repository();
            scene(&world, &["-m", model, "--auto", "low"])
        };
        let runs = Api::ALL.map(|api| reuse(&play(api, api.model())));
        let Reuse { kept, seen, new_bytes } =
            runs.into_iter().min_by(|a, b| a.seen.total_cmp(&b.seen)).unwrap();
        let read = llama.as_ref().map_or("not run".into(), |address| {
            let requests = play(Api::Chat, "llamacpp/any");
            let [_, (read, all)] = requests.each_ref().map(|request| ask_llama(address, request));
            let (share, by_bytes) = (read as f64 * 100.0 / all as f64, reuse(&requests).seen);
            format!("{read} of {all} tokens, {share:.1}% ({by_bytes:.1}% by its bytes)")
        });
        println!("| {name} | {kept:.1}% | {seen:.1}% | {new_bytes} | {read} |");
    }
}

fn prose(lead: &str, lines: usize) -> String {
    (0..lines).map(|line| format!("{lead} number {line} in mind.\n")).collect()
}

/// What two requests begin with alike, in percent of the earlier and of the later.
struct Reuse {
    kept: f64,
    seen: f64,
    new_bytes: usize,
}

fn reuse([earlier, later]: &[Request; 2]) -> Reuse {
    let (earlier, later) = (earlier.cached_part(), later.cached_part());
    let same = earlier.bytes().zip(later.bytes()).take_while(|(a, b)| a == b).count();
    let share = |whole: &str| same as f64 * 100.0 / whole.len() as f64;
    Reuse { kept: share(&earlier), seen: share(&later), new_bytes: later.len() - same }
}

/// The tokens that the server read from its cache, and all of them.
fn ask_llama(address: &str, request: &Request) -> (u64, u64) {
    let mut body = request.json.clone();
    (body["stream"], body["max_tokens"]) = (json!(false), json!(1));
    let (mut socket, body, mut response) =
        (TcpStream::connect(address).unwrap(), body.to_string(), String::new());
    let head = format!(
        "content-type: application/json\r\ncontent-length: {}\r\nconnection: close",
        body.len()
    );
    write!(socket, "POST /v1/chat/completions HTTP/1.1\r\nhost: {address}\r\n{head}\r\n\r\n{body}")
        .unwrap();
    socket.read_to_string(&mut response).unwrap();
    let answer: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
    let counts = [
        &answer["usage"]["prompt_tokens_details"]["cached_tokens"],
        &answer["usage"]["prompt_tokens"],
    ];
    counts.map(|count| count.as_u64().expect(&response)).into()
}

fn run(world: &World, flags: &[&str], args: &[&str], turns: impl IntoIterator<Item = Turn>) {
    world.exec(&[flags, args].concat(), turns).expect(0);
}

/// A first run, in which the model reads a file. The server refuses any request that edits history.
fn begin(world: &World, flags: &[&str], mode: &str, more: impl IntoIterator<Item = Turn>) {
    let read = match mode {
        "script" => Turn::script("text(await tools.Read({file_path: 'notes.txt'}))"),
        _ => Turn::call("Read", json!({"file_path": "notes.txt"})),
    };
    let home = world.home.join(".troupe/sessions");
    // A slow machine must not put the first git status in a later scene.
    let read = read.after(move || {
        let mut journals =
            home.read_dir().unwrap().map(|it| it.unwrap().path().join("journal.jsonl"));
        let journal = journals.next().unwrap();
        eventually("git", || {
            std::fs::read_to_string(&journal).unwrap().contains("Git status").then_some(())
        });
    });
    let turns = [read].into_iter().chain(more).chain([Turn::text("done")]);
    run(world, flags, &["--tool-mode", mode, "Read the notes."], turns);
}

fn last_two(world: &World) -> [Request; 2] {
    world.server.requests().last_chunk().unwrap().clone()
}

fn resume(world: &World, flags: &[&str]) -> [Request; 2] {
    begin(world, flags, "script", []);
    run(world, flags, &["-c", "Go on."], [Turn::text("done")]);
    last_two(world)
}

fn git_change(world: &World, flags: &[&str]) -> [Request; 2] {
    begin(world, flags, "script", []);
    world.sh("git checkout -qb other; echo more >> notes.txt");
    world.server.follow(|request| match request.body.contains("branch other") {
        true => Turn::text("done"),
        false => Turn::script(&format!("await sleep(100); return {}", request.turn())),
    });
    run(world, flags, &["-c", "Go on."], []);
    let pair = last_two(world);
    assert!(pair[1].extends(&pair[0]));
    pair
}

fn rewind(world: &World, flags: &[&str]) -> [Request; 2] {
    let [_, taken_back] = resume(world, flags);
    world.sessions(&["rewind"]).expect(0);
    world.server.rewind_to(2);
    run(world, flags, &["-c", "Do something else."], [Turn::text("done")]);
    [taken_back, world.server.last()]
}

fn retry(world: &World, flags: &[&str]) -> [Request; 2] {
    begin(world, flags, "script", [Turn::error(503, json!({"message": "busy"}))]);
    last_two(world)
}

fn late_tool(world: &World, flags: &[&str]) -> [Request; 2] {
    begin(world, flags, "direct", [Turn::call("ToolSearch", json!({"query": "FetchUrl"}))]);
    last_two(world)
}

fn second_agent(world: &World, flags: &[&str]) -> [Request; 2] {
    world.server.follow(|request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script("for (const prompt of ['Check the first half.', 'Look at the rest.']) await tools.Task({prompt})"),
        _ => Turn::text("done"),
    });
    run(world, flags, &["--tool-mode", "script", "top"], []);
    let requests = world.server.requests();
    [requests[1].clone(), requests[2].clone()]
}
