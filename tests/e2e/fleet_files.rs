//! Fleet files and row files as people write and save them, and results as programs read them.

use serde_json::json;
use troupe_testkit::{RunningProcess, Turn, assert_has};

use crate::world;

const EACH: &str =
    "[[task]]\nid = 'fix-{{crate}}'\neach = 'rows.csv'\nprompt = 'Fix {{crate}}: {{note}}'\n";

#[test]
fn every_mistake_is_named_with_its_file_and_line_before_anything_is_spent() {
    let task = |id: &str, rest: &str| format!("[[task]]\nid = '{id}'\nprompt = 'p'\n{rest}\n");
    let cases: [(String, &[&str]); 10] = [
        (
            task("a", "needs = ['b']") + &task("b", "needs = ['a']"),
            &["fleet.toml, line", "`a` needs `b` needs `a`"],
        ),
        (task("a", "") + &task("a", ""), &["fleet.toml, line 6", "`a`", "line 2"]),
        (task("a", "") + &task("b", "needs = ['c*']"), &["fleet.toml, line", "`c*`"]),
        (
            EACH.replace("note", "size"),
            &["fleet.toml, line 4", "size", "rows.csv", "`crate`, `note`"],
        ),
        (EACH.replace("rows", "none"), &["none.csv", "No such file"]),
        (task("a", "verfy = 'true'"), &["fleet.toml, line 4", "verfy"]),
        (
            task("a", "") + &task("b", "model = 'nobody/x'"),
            &["fleet.toml, line 6", "unknown provider"],
        ),
        (task("a", "worktree = true"), &["fleet.toml, line 2", "needs a git repository"]),
        (task("a", "cwd = 'nowhere'"), &["fleet.toml, line 2", "nowhere"]),
        (
            "max_cost = 1\n".to_owned() + &task("a", "model = 'ollama/new'"),
            &["fleet.toml, line 3", "price"],
        ),
    ];
    let world = world();
    world.write("rows.csv", "crate,note\ncore,x\n");
    for (file, parts) in cases {
        world.write("fleet.toml", file);
        for args in [&["run", "fleet.toml"][..], &["run", "fleet.toml", "--dry-run"]] {
            let stderr = world.fleet(args).expect(2).stderr;
            for part in parts {
                assert_has!(stderr, part);
            }
        }
    }
    assert!(world.server.requests().is_empty());
    assert_has!(world.fleet(&["list"]).expect(0).stdout, "No fleets yet");
    assert_has!(world.fleet(&["status", "../x"]).expect(2).stderr, "cannot name a fleet");
}

#[test]
fn rows_as_spreadsheets_save_them_give_the_same_tasks_with_no_key() {
    let world = world();
    world.write("fleet.toml", EACH);
    let prompts = |rows: &[u8]| {
        world.write("rows.csv", rows);
        let run = RunningProcess::start(&mut world.troupe_without_keys(&[
            "fleet",
            "run",
            "fleet.toml",
            "--dry-run",
            "-o",
            "json",
        ]));
        Vec::from_iter(
            run.wait()
                .expect(0)
                .json_lines()
                .iter()
                .map(|line| json!([line["task"], line["prompt"]])),
        )
    };
    let clean = prompts("crate,note\ncore,\"a, b\"\ncafé,c\n".as_bytes());
    assert_eq!(clean, [json!(["fix-core", "Fix core: a, b"]), json!(["fix-café", "Fix café: c"])]);

    let utf16 = "\u{feff}crate\tnote\r\ncore\ta, b\r\ncafé\tc\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for rows in [
        "\u{feff}crate,note\r\ncore,\"a, b\"\r\ncafé,c".as_bytes(),
        "Crate;NOTE\ncore;a, b\n;\n\ncafé;c\n;\n".as_bytes(),
        &Vec::from_iter(utf16),
    ] {
        assert_eq!(prompts(rows), clean, "{}", String::from_utf8_lossy(rows));
    }
    assert_has!(
        world.fleet(&["run", "fleet.toml", "--dry-run"]).expect(0).stdout,
        "fix-café  Fix café: c",
        "Nothing was run"
    );
}

#[test]
fn row_values_stay_text_everywhere() {
    let world = world();
    let note = "$(touch ran) `touch ran` {{crate}} '\u{1b}[2J";
    world.write("rows.csv", format!("crate,note\n=1+1,{note}\n-5,@x\n"));
    world.write("fleet.toml", EACH.to_owned() + r#"verify = 'printf "%s\n" "$ROW_note" >> seen'"#);
    world.server.respond_with(|request| Turn::text(&format!("+{}", request.prompt())));
    let run = world.fleet(&["run", "fleet.toml", "-j", "1"]).expect(0);
    assert_eq!(world.read("seen"), format!("{note}\n@x\n"));
    assert_eq!(world.server.requests()[0].prompt(), format!("Fix =1+1: {note}"));
    assert!(!world.path("ran").exists() && !(run.stdout + &run.stderr).contains('\u{1b}'));

    let csv = world.fleet(&["status", "-o", "csv"]).expect(0).stdout;
    let rows = Vec::from_iter(csv.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!([rows[0][2], rows[0][10], rows[0][11]], ["result", "row.crate", "row.note"]);
    assert_eq!(
        [rows[1][10], rows[2][2], rows[2][10], rows[2][11]],
        ["'=1+1", "'+Fix -5: @x", "-5", "'@x"]
    );
}
