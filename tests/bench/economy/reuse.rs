//! How much of a request the provider has seen before, after each event that might change its
//! prefix.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use troupe_testkit::{Api, Request, Turn, World, eventually};

use crate::measure::world_on;

/// Plays an event. Returns the request whose prefix should be kept, and the request after the
/// event.
type Scenario = fn(&World, &[&str]) -> [Request; 2];

const SCENARIOS: [(&str, Scenario); 6] = [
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
    for (name, scenario) in SCENARIOS {
        let play = |api, model: &str| {
            let world = world_on(api);
            world.write("AGENTS.md", prose("Keep rule", 100));
            world.write("notes.txt", prose("This is line", 300));
            world.make_repository();
            scenario(&world, &["-m", model, "--auto", "low"])
        };
        let runs = Api::ALL.map(|api| reuse(&play(api, api.model())));
        let Reuse { kept, seen, new_bytes } =
            runs.into_iter().min_by(|a, b| a.seen.total_cmp(&b.seen)).unwrap();
        let read = llama.as_ref().map_or("not run".into(), |address| {
            let requests = play(Api::Chat, "llamacpp/any");
            let [_, (read, all)] = requests.each_ref().map(|request| ask_llama(address, request));
            let share = read as f64 * 100.0 / all as f64;
            let by_bytes = reuse(&requests).seen;
            format!("{read} of {all} tokens, {share:.1}% ({by_bytes:.1}% by its bytes)")
        });
        println!("| {name} | {kept:.1}% | {seen:.1}% | {new_bytes} | {read} |");
    }
}

fn prose(lead: &str, lines: usize) -> String {
    (0..lines).map(|line| format!("{lead} number {line} in mind.\n")).collect()
}

/// The common prefix of two requests, as a percentage of the earlier (`kept`) and of the later
/// (`seen`).
struct Reuse {
    kept: f64,
    seen: f64,
    new_bytes: usize,
}

fn reuse([earlier, later]: &[Request; 2]) -> Reuse {
    let earlier = earlier.cached_part();
    let later = later.cached_part();
    let same = earlier.bytes().zip(later.bytes()).take_while(|(a, b)| a == b).count();
    let share = |whole: &str| same as f64 * 100.0 / whole.len() as f64;
    Reuse { kept: share(&earlier), seen: share(&later), new_bytes: later.len() - same }
}

/// Returns the prompt tokens that llama.cpp read from its cache, and the total.
fn ask_llama(address: &str, request: &Request) -> (u64, u64) {
    let mut body = request.json.clone();
    body["stream"] = json!(false);
    body["max_tokens"] = json!(1);
    let mut socket = TcpStream::connect(address).unwrap();
    let body = body.to_string();
    let mut response = String::new();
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
fn run_first_prompt(
    world: &World,
    flags: &[&str],
    mode: &str,
    more: impl IntoIterator<Item = Turn>,
) {
    let read = match mode {
        "script" => Turn::script("text(await tools.Read({file_path: 'notes.txt'}))"),
        _ => Turn::call("Read", json!({"file_path": "notes.txt"})),
    };
    let home = world.home.join(".troupe/sessions");
    // Waiting keeps a slow machine from putting the first git status in a later request.
    let read = read.before_response(move || {
        let mut journals =
            home.read_dir().unwrap().map(|entry| entry.unwrap().path().join("journal.jsonl"));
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
    run_first_prompt(world, flags, "script", []);
    run(world, flags, &["-c", "Go on."], [Turn::text("done")]);
    last_two(world)
}

fn git_change(world: &World, flags: &[&str]) -> [Request; 2] {
    run_first_prompt(world, flags, "script", []);
    world.sh("git checkout -qb other; echo more >> notes.txt");
    world.server.respond_with(|request| {
        if request.body.contains("branch other") {
            Turn::text("done")
        } else {
            Turn::script(&format!("await sleep(100); return {}", request.turn()))
        }
    });
    run(world, flags, &["-c", "Go on."], []);
    let pair = last_two(world);
    assert!(pair[1].extends(&pair[0]));
    pair
}

fn rewind(world: &World, flags: &[&str]) -> [Request; 2] {
    let [_, rewound] = resume(world, flags);
    world.sessions(&["rewind"]).expect(0);
    world.server.rewind_to(2);
    run(world, flags, &["-c", "Do something else."], [Turn::text("done")]);
    [rewound, world.server.last()]
}

fn retry(world: &World, flags: &[&str]) -> [Request; 2] {
    run_first_prompt(world, flags, "script", [Turn::error(503, json!({"message": "busy"}))]);
    last_two(world)
}

fn late_tool(world: &World, flags: &[&str]) -> [Request; 2] {
    run_first_prompt(
        world,
        flags,
        "direct",
        [Turn::call("ToolSearch", json!({"query": "FetchUrl"}))],
    );
    last_two(world)
}

fn second_agent(world: &World, flags: &[&str]) -> [Request; 2] {
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script("for (const prompt of ['Check the first half.', 'Look at the rest.']) await tools.Task({prompt})"),
        _ => Turn::text("done"),
    });
    run(world, flags, &["--tool-mode", "script", "top"], []);
    let requests = world.server.requests();
    [requests[1].clone(), requests[2].clone()]
}
