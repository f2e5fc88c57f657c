//! Which files Grep and Glob search, checked against real git, and how they report the files they
//! skip.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};
use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use crate::{done, world};

const FOLDERS: [&str; 6] = ["a", "b", "Build", ".hidden", "x y", "{a,b}"];
const FILES: [&str; 12] =
    ["f", "f.rs", "G.RS", "g.log", ".env", "7.txt", "#c", "!d", "é.rs", "e ", "[k]", "build"];
const PATTERN_PARTS: [&str; 28] = [
    "*",
    "**",
    "a",
    "b",
    "build",
    "Build",
    ".*",
    "x y",
    "{a,b}",
    "f",
    "f*",
    "*.rs",
    "*.{rs,log}",
    "?",
    "?.rs",
    "[a-f]",
    "[!a]",
    "[[:digit:]].txt",
    r"\#c",
    "#c",
    r"\!d",
    r"e\ ",
    "e ",
    r"\[k]",
    "[k",
    "é*",
    "a**",
    "*.log",
];

/// Runs git in a folder of the project, with no settings but the world's.
fn git(world: &World, folder: &str, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(args);
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &world.home);
    let output = git.current_dir(world.path(folder)).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the files in `folder` that git does not ignore, including those of nested repositories.
fn files_by_git(world: &World, folder: &str) -> BTreeSet<String> {
    let listed =
        git(world, folder, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let mut files = BTreeSet::new();
    for name in listed.split_terminator('\0') {
        let path = format!("{folder}/{}", name.trim_end_matches('/'));
        if world.path(&path).is_file() {
            files.insert(path);
        } else if world.path(&path).join(".git").exists() {
            files.extend(files_by_git(world, &path));
        }
    }

    files
}

fn random_patterns(rng: &mut Rng) -> String {
    let mut lines = String::new();
    for _ in 0..rng.usize(1..5) {
        let depth = [1, 1, 1, 2, 2, 3][rng.usize(..6)];
        let parts =
            Vec::from_iter((0..depth).map(|_| PATTERN_PARTS[rng.usize(..PATTERN_PARTS.len())]));
        let start = ["", "", "", "/", "!", "!", "!/"][rng.usize(..7)];
        let end = ["\n", "\n", "\n", "/\n", "\r\n", "  \n"][rng.usize(..6)];
        lines += &format!("{start}{}{end}", parts.join("/"));
    }

    lines
}

/// Fills `top` with files, links and ignore files, and returns the names of the ordinary files.
fn write_random_files(world: &World, top: &str, rng: &mut Rng) -> Vec<String> {
    let mut files = Vec::new();
    for _ in 0..25 {
        let folder = String::from_iter(
            (0..rng.usize(..4)).map(|_| format!("{}/", FOLDERS[rng.usize(..FOLDERS.len())])),
        );
        // On a case-insensitive disk, the file `build` would collide with the folder `Build`.
        let name = Some(FILES[rng.usize(..FILES.len())])
            .filter(|&name| name != "build" || cfg!(target_os = "linux"));
        let file = format!("{folder}{}", name.unwrap_or("f"));
        world.write(&format!("{top}/{file}"), "needle\n");
        files.push(file);
        match rng.usize(..12) {
            0 | 1 => world.write(&format!("{top}/{folder}.gitignore"), random_patterns(rng)),
            2 => world.write(&format!("{top}/{folder}.ignore"), "*\n"),
            3 => drop(std::os::unix::fs::symlink(
                name.unwrap_or("f"),
                world.path(&format!("{top}/{folder}link.rs")),
            )),
            _ => {}
        }
    }

    world.write(&format!("{top}/.gitignore"), random_patterns(rng));
    files
}

/// Makes a repository or a linked worktree at `top`, where some files are tracked whatever the patterns.
fn make_random_repository(world: &World, top: &str, rng: &mut Rng) {
    let is_worktree = rng.usize(..4) == 0;
    let main = if is_worktree { format!("mains/{}", rng.u64(..)) } else { top.into() };
    git(world, ".", &["init", "-q", &main]);
    if is_worktree {
        git(world, &main, &["commit", "-qm", "start", "--allow-empty"]);
        git(world, &main, &["worktree", "add", "-q", world.path(top).to_str().unwrap()]);
    }
    let files = write_random_files(world, top, rng);
    let tracked = files.iter().map(String::as_str).filter(|_| rng.usize(..5) == 0);
    git(
        world,
        top,
        &Vec::from_iter(["--literal-pathspecs", "add", "-f", "--"].into_iter().chain(tracked)),
    );
    if rng.bool() {
        world.write(&format!("{main}/.git/info/exclude"), random_patterns(rng));
    }
    if rng.usize(..3) == 0 {
        let name = format!("excludes-{}", rng.u64(..));
        world.write(&format!("../home/{name}"), random_patterns(rng));
        git(world, top, &["config", "core.excludesFile", &format!("~/{name}")]);
    }
    if rng.usize(..4) == 0 {
        git(world, top, &["config", "core.ignoreCase", "true"]);
    }
}

#[test]
fn grep_and_glob_agree_with_git_on_random_repositories() {
    let cases = std::env::var("TROUPE_SEARCH_CASES").map_or(40, |count| count.parse().unwrap());
    let world = world();
    git(&world, ".", &["init", "-q"]);
    world.write(".gitignore", "*\n");
    world.write("../home/.config/git/ignore", "7.txt\n");
    let mut starts = Vec::new();
    for seed in 0..cases {
        let mut rng = Rng::with_seed(seed);
        let top = format!("case-{seed}");
        make_random_repository(&world, &top, &mut rng);
        if rng.usize(..3) == 0 {
            make_random_repository(&world, &format!("{top}/b/nested"), &mut rng);
        }
        // An ignored folder is searched if it is named. Git has no equivalent to compare that with.
        let mut check = Command::new("git");
        check
            .args(["check-ignore", "-q", "--no-index", "a"])
            .env("HOME", &world.home)
            .env_remove("XDG_CONFIG_HOME");
        if world.path(&top).join("a").is_dir()
            && !check.current_dir(world.path(&top)).status().unwrap().success()
        {
            starts.push(format!("{top}/a"));
        }
        starts.push(top);
    }

    world.script(&format!(
        "const found = {{}}
         for (const folder of {}) {{
           const {{matches}} = await tools.Grep({{pattern: 'needle', path: folder}})
           found[folder] = [await tools.Glob({{patterns: ['**'], folder}}), matches.map(hit => hit.path)]
         }}
         await tools.Create({{file_path: 'found.json', content: JSON.stringify(found)}})",
        json!(starts)
    ));
    let found: Value = serde_json::from_str(&world.read("found.json")).unwrap();
    for start in &starts {
        let [globbed, grepped]: [Vec<String>; 2] =
            serde_json::from_value(found[start].clone()).unwrap();
        let expected = files_by_git(&world, start);
        assert_eq!(globbed, Vec::from_iter(expected.iter().cloned()), "Glob in {start}");

        // Grep reports a file once, whether it reached the file by name or through a link.
        let real = |name: &String| world.path(name).canonicalize().unwrap();
        let sorted =
            |paths: &mut dyn Iterator<Item = _>| Vec::from_iter(BTreeSet::from_iter(paths));
        let with_needle = expected.iter().filter(|name| world.read(name) == "needle\n");
        let expected = sorted(&mut with_needle.map(real));
        assert_eq!(sorted(&mut grepped.iter().map(real)), expected, "Grep in {start}");
        assert_eq!(grepped.len(), expected.len(), "Grep in {start}");
    }
}

fn glob(patterns: Value) -> Turn {
    Turn::call("Glob", json!({"patterns": patterns}))
}

fn grep(mut input: Value) -> Turn {
    input["pattern"] = json!("needle");
    Turn::call("Grep", input)
}

#[test]
fn what_is_ignored_is_searched_if_it_is_named_and_is_mentioned_if_nothing_is_found() {
    let world = world();
    world.write(".gitignore", "vendor/\n*.log\n");
    world.write("main.js", "");
    world.make_repository();
    for name in ["vendor/one/a.js", "vendor/one/a.log", "vendor/two/b.js", "run.log"] {
        world.write(name, "needle\n");
    }

    let results = world.results(
        "low",
        [
            grep(json!({})),
            glob(json!(["*.log"])),
            glob(json!(["vendor/one/*", "run.log", "**/*.js"])),
            grep(json!({"path": "vendor/one"})),
            grep(json!({"glob": "*.log", "include_ignored": true})),
            glob(json!(["*.js"])),
            glob(json!(["**/*.py", "!vendor/"])),
            Turn::script("for (const n of [1, 2]) text(await tools.Glob({patterns: ['**/b.js']}))"),
        ],
    );
    let advice = "ignored; name it, or set `include_ignored`]\n";
    assert_eq!(results[0], format!("No matches.\n[Not searched: run.log, vendor/: {advice}"));
    assert_eq!(results[1], format!("No files match.\n[Not searched: run.log: {advice}"));
    assert_eq!(results[2], "main.js\nrun.log\nvendor/one/a.js\nvendor/one/a.log");
    assert_eq!(results[3], "vendor/one/a.js\n1:needle\nvendor/one/a.log\n1:needle\n");
    assert_eq!(results[4], "run.log\n1:needle\nvendor/one/a.log\n1:needle\n");
    assert_eq!(results[5..7], ["main.js", "No files match."]);
    assert!(results[7].starts_with("[]\n[]\nCall 1 "), "{}", results[7]);
    assert_eq!(results[7].matches("[Not searched: vendor/: ignored").count(), 1);
}

#[test]
fn a_project_that_an_outer_repository_ignores_keeps_only_its_own_patterns() {
    let world = world();
    git(&world, "..", &["init", "-q"]);
    world.write("../.gitignore", "*\n");
    world.write(".gitignore", "out/\n");
    for name in ["src/a.py", "out/b.py"] {
        world.write(name, "");
    }
    assert_eq!(world.call("Glob", json!({"patterns": ["**/*.py"]})), "src/a.py");

    std::fs::remove_dir_all(world.path("../.git")).unwrap();
    assert_eq!(world.call("Glob", json!({"patterns": ["**/*.py"]})), "src/a.py");
}

#[test]
fn the_excludes_file_is_the_clients_and_not_the_daemons() {
    let world = world();
    world.make_repository();
    for name in ["a.py", "b.py"] {
        world.write(name, "");
    }

    world.write("../config/git/ignore", "b.py\n");
    let _daemon = world.start_daemon(&[]);
    world.server.enqueue([glob(json!(["*.py"])), done()]);
    let mut exec = world.exec_command(&["--daemon", "--tool-mode", "direct", "go"]);
    RunningProcess::start(exec.env("XDG_CONFIG_HOME", world.path("../config"))).wait().expect(0);
    assert_eq!(world.server.last().results(), ["a.py"]);
}

#[test]
fn links_are_followed_or_mentioned_and_lead_to_nothing_that_is_forbidden() {
    let world = world();
    world.configure("permissions.deny = ['Read(**/secret.py)']");
    for name in ["common/util.py", "common/secret.py", "../outside/far.py"] {
        world.write(name, "needle\n");
    }

    world.sh(
        "mkdir app; cd app; ln -s ../common shared; ln -s ../common/util.py near.py; ln -s .. up
         ln -s ../common/secret.py peek.py; ln -s ../../outside/far.py far.py; ln -s gone broken.txt",
    );
    let results = world.results(
        "low",
        [
            glob(json!(["app/*.py", "app/shared/*.py"])),
            grep(json!({})),
            grep(json!({"glob": "app/far.py, app/near.py, app/peek.py"})),
            glob(json!(["**/shared/*.py"])),
            glob(json!(["app/*.txt"])),
            glob(json!(["app/up/**/util.py"])),
            glob(json!(["common/s*"])),
        ],
    );
    assert_eq!(results[0], "app/far.py\napp/near.py\napp/shared/util.py");

    let far = "[Not searched: app/far.py: a link that leads elsewhere; name it to search it]\n";
    assert_eq!(results[1], format!("common/util.py\n1:needle\n{far}"));
    assert_eq!(results[2], "app/far.py\n1:needle\napp/near.py\n1:needle\n");
    assert_has!(results[3], "No files match.", "app/shared, app/up: a link to a folder");
    assert_has!(results[4], "app/broken.txt: a broken link");
    assert!(results[5].starts_with("app/up/common/util.py\n"), "{}", results[5]);
    assert_has!(results[6], "1 path: the user's settings keep agents out");
    assert!(results.iter().all(|result| !result.contains("secret")), "{results:?}");
}

#[test]
fn a_tracked_file_is_not_reached_through_a_folder_that_has_become_a_link() {
    let world = world();
    world.write("out/key", "");
    world.make_repository();
    world.write("../outside/key", "needle\n");
    world.sh("rm -r out; ln -s ../outside out; echo out > .gitignore");
    assert_has!(world.call("Grep", json!({"pattern": "needle"})), "No matches.", "out: ignored");
}

#[test]
fn binary_special_and_unreadable_files_and_patterns_that_fit_no_file_are_mentioned() {
    let world = world();
    world.write("src/odd.c", "one\0\nneedle\0\n");
    world.write("src/plain.bin", "\0other\n");
    world.write("../notes.txt", "needle\n");
    std::fs::File::create(world.path("disk.img")).unwrap().set_len(17 << 20).unwrap();
    world.sh("mkfifo pipe; mkdir locked");
    let set_mode =
        |path: &Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode));
    set_mode(&world.path("locked"), 0o000).unwrap();
    // Root can read the folder despite its mode.
    let is_locked = world.path("locked").read_dir().is_err();
    let results = world.results(
        "low",
        [
            grep(json!({})),
            grep(json!({"path": "src/odd.c"})),
            grep(json!({"path": "pipe"})),
            grep(json!({"path": "../notes.txt", "glob": "*.txt"})),
            grep(json!({"glob": "src/*.go"})),
            glob(json!(["src"])),
            grep(json!({"glob": "/src/*.c"})),
        ],
    );
    set_mode(&world.path("locked"), 0o700).unwrap();
    assert_has!(
        results[0],
        "[Not searched: src/odd.c: binary, but it matches",
        "disk.img: large and binary"
    );
    assert_eq!(results[0].contains("locked/: Permission denied"), is_locked);
    assert_eq!(results[1], "src/odd.c\n2:needle\u{fffd}\n");
    assert_has!(results[2], "pipe: not a regular file");
    assert_has!(results[3], "notes.txt\n1:needle");
    assert_has!(results[4], "none is there or fits `glob`");
    assert_has!(results[5], "src/: a folder, and patterns match files");
    assert_has!(results[6], "must be relative");
}

#[test]
fn a_search_says_so_when_git_cannot_tell_which_ignored_files_it_tracks() {
    let world = world();
    world.sh("echo NEEDLE | tee plain .env > tracked.log; printf '*.log\\n.env' > .gitignore");
    world.sh("git init -q; git add -f tracked.log");
    let named = world.call("Grep", json!({"pattern": "NEEDLE", "glob": ".env"}));
    assert_has!(named, ".env\n1:NEEDLE");

    world.write(".git/index", "damaged");
    let found = world.call("Grep", json!({"pattern": "NEEDLE"}));
    assert_has!(found, "plain\n1:NEEDLE", "tracked.log: ignored, but git failed");
}
