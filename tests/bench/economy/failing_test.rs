//! Fix a failing test with 15 calls. Both models put as many calls in a response as they can. The
//! direct model must stop wherever a call needs another's result, and a Script only where the next
//! step takes judgement.

use serde_json::json;
use troupe_testkit::{Api, Request, Turn};

use super::{RunCost, calls};
use crate::measure::world_on;

const PROJECT: [(&str, &str); 7] = [
    (
        "check.sh",
        "for test in tests/*.sh; do sh $test || { echo \"FAIL $test\"; exit 1; }; done; echo PASS\n",
    ),
    (
        "tests/total.sh",
        ". src/cart.sh\n[ $(total 100 3) = 360 ] || { echo \"rates: $(grep -l RATE= src/*)\"; exit 1; }\n",
    ),
    ("src/cart.sh", ". src/tax.sh\ntotal() { with_tax $(($1 + $2)); }\n"),
    ("src/invoice.sh", ". src/cart.sh\ninvoice() { echo \"Due: $(total $1 $2)\"; }\n"),
    ("src/tax.sh", ". src/rates.sh\nwith_tax() { echo $(($1 * (100 + RATE) / 100)); }\n"),
    ("src/rates.sh", "RATE=2\n"),
    ("README.md", "`total` adds tax at RATE, which is 20 percent.\n"),
];

const SCRIPTS: [&str; 4] = [
    r"const [run, files] = await Promise.all([tools.Execute({command: 'sh check.sh'}), tools.Glob({patterns: ['**/*']})])
      text(run.stdout, files, await tools.Read({file_path: run.stdout.match(/FAIL (.*)/)[1]}))",
    r"const {matches} = await tools.Grep({pattern: 'total|with_tax', path: 'src'})
      for (const file_path of new Set(matches.map(it => it.path))) text(file_path, await tools.Read({file_path}))",
    r"await tools.Edit({file_path: 'src/cart.sh', old_str: '$1 + $2', new_str: '$1 * $2'})
      const {stdout} = await tools.Execute({command: 'sh check.sh'})
      text(stdout, await tools.Read({file_path: stdout.match(/rates: (.*)/)[1]}))",
    r"await tools.Edit({file_path: 'src/rates.sh', old_str: '=2', new_str: '=20'})
      const run = await tools.Execute({command: 'sh check.sh'})
      if (run.exit_code) return run.stdout
      const {matches} = await tools.Grep({pattern: 'RATE', glob: '*.md'})
      text(run.stdout, await tools.Read({file_path: matches[0].path}), (await tools.Execute({command: 'git diff'})).stdout)",
];

pub(super) fn measure() {
    let script = |request: &Request| {
        SCRIPTS.get(request.turn() - 1).map_or(Turn::text("fixed"), |source| Turn::script(source))
    };
    assert_eq!([run("script", script), run("direct", direct)], [5, 10]);
}

fn run(mode: &str, model: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> usize {
    let world = world_on(Api::Messages);
    for (name, content) in PROJECT {
        world.write(name, content);
    }

    world.make_repository();
    let cost = RunCost::measure(&world, mode, model);
    assert_eq!((&*world.sh("sh check.sh"), cost.calls), ("PASS", 15));
    assert!(world.events("tool_result").iter().all(|event| event["output"]["is_error"] == false));

    cost.print("A failing test", mode);
    cost.requests
}

fn direct(request: &Request) -> Turn {
    let input = request.latest_input();
    let after = |lead: &str| input.lines().find_map(|line| line.strip_prefix(lead)).unwrap();
    let read = |path: &str| json!({"file_path": path});
    let hits = || {
        let mut paths = Vec::from_iter(input.lines().filter_map(|line| line.split(':').next()));
        paths.retain(|path| PROJECT.iter().any(|(name, _)| name == path));
        paths.dedup();
        calls("Read", paths.into_iter().map(read))
    };
    let check = json!({"command": "sh check.sh"});
    let edit = |path, old, new| {
        Turn::call("Edit", json!({"file_path": path, "old_str": old, "new_str": new}))
    };
    match request.turn() {
        1 => Turn::call("Execute", check).and_call("Glob", json!({"patterns": ["**/*"]})),
        2 => Turn::call("Read", read(after("FAIL "))),
        3 => Turn::call("Grep", json!({"pattern": "total|with_tax", "path": "src"})),
        4 => hits(),
        5 => edit("src/cart.sh", "$1 + $2", "$1 * $2").and_call("Execute", check),
        6 => Turn::call("Read", read(after("rates: "))),
        7 => edit("src/rates.sh", "=2", "=20").and_call("Execute", check),
        8 => Turn::call("Grep", json!({"pattern": "RATE", "glob": "*.md"})),
        9 => hits().and_call("Execute", json!({"command": "git diff"})),
        _ => Turn::text("fixed"),
    }
}
