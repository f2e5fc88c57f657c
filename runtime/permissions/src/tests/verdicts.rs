//! The tables beside this file, judged in a real folder.

use std::collections::HashMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use troupe_core::config::Permissions;
use troupe_core::{Autonomy, Leave};

use crate::{Demand, Judge, Places, Repository, Rules, Surroundings, Verdict};

const LEVELS: [Autonomy; 4] = [Autonomy::ReadOnly, Autonomy::Low, Autonomy::Medium, Autonomy::High];

pub(super) struct Scene {
    places: Places,
    rules: Rules,
    project: PathBuf,
    pub(super) is_confined: bool,
    _root: tempfile::TempDir,
}

impl Scene {
    pub(super) fn new(permissions: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [home, project] =
            ["home", "home/project"].map(|it| root.path().canonicalize().unwrap().join(it));
        for folder in [".git", "src", "secrets", "../.ssh", "../.cache"] {
            std::fs::create_dir_all(project.join(folder)).unwrap();
        }
        for file in ["a", ".env", "src/main.rs", "secrets/key", "../.ssh/id", "../notes"] {
            std::fs::write(project.join(file), "").unwrap();
        }
        for (link, target) in
            [("out", "../notes"), ("up", ".."), ("alias", ".env"), ("history", ".git")]
        {
            symlink(target, project.join(link)).unwrap();
        }
        let env = HashMap::from([
            ("HOME".into(), home.clone().into()),
            ("TMPDIR".into(), "/var/scratch".into()),
        ]);
        let surroundings = Surroundings::new(&env, &home.join(".troupe"), &Default::default());
        let places = Places::new(
            project.clone(),
            Repository::of(&project),
            surroundings.into(),
            home.join(".troupe/session/tmp"),
            None,
        );
        let mut rules = Rules::default();
        rules.add(&toml::from_str::<Permissions>(permissions).unwrap(), Some(&home));
        Self { places, rules, project, is_confined: true, _root: root }
    }

    fn decide(&self, auto: Autonomy, tool: &str, demand: Demand) -> Verdict {
        let (rules, places, bases) =
            (&self.rules, &self.places, std::slice::from_ref(&self.project));
        Judge { auto, ceiling: Autonomy::High, rules, bases, places, is_confined: self.is_confined }
            .decide(tool, &[demand])
    }

    pub(super) fn judge(&self, auto: Autonomy, command: &str) -> Verdict {
        self.decide(
            auto,
            "Execute",
            Demand::Command { text: command.into(), folder: self.project.clone() },
        )
    }
}

/// The rows of a table, each with the heading that it is under. `⏎` stands for a newline.
fn rows(table: &str) -> Vec<(&str, String)> {
    let mut heading = "";
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    lines
        .filter_map(|line| {
            heading = line.strip_prefix("== ").unwrap_or(heading);
            (!line.starts_with("== ")).then(|| (heading, line.replace('⏎', "\n")))
        })
        .collect()
}

#[test]
fn everyday_commands_run_at_their_level_and_not_below() {
    let (scene, rows) = (Scene::new(""), rows(include_str!("levels.txt")));
    assert!(rows.len() >= 150);
    let wrong = rows.iter().filter_map(|(level, command)| {
        let level: Autonomy = level.parse().unwrap();
        let expected = |auto| if auto >= level { Leave::Allow } else { Leave::Ask };
        let mut verdicts = LEVELS.into_iter().map(|auto| (auto, scene.judge(auto, command)));
        let (auto, verdict) =
            verdicts.find(|(auto, it)| it.leave != expected(*auto) || it.needs != level)?;
        Some(format!(
            "{command:?} should need {level}; at {auto}: {} {}",
            verdict.needs, verdict.reason
        ))
    });
    assert_eq!(wrong.inspect(|it| println!("{it}")).count(), 0);
}

#[test]
fn deny_wins_and_an_allowance_needs_every_part() {
    let scene = Scene::new(
        r#"allow = ["Execute(cargo test)", "Bash(git push origin:*)", "Execute(git clean)", "Execute(timeout)",
                    "Execute(uv run *)", "Execute(./check.sh)", "Edit(src/**)"]
           ask = ["Execute(npm install)"]
           deny = ["Execute(git clean)", "Execute(rm -rf)", "Execute(git push --force)", "Execute(shred)",
                   "Read(.env)", "Read(secrets/**)", "Read(~/.ssh)", "Edit(*.lock)", "Edit(src/generated)"]"#,
    );
    let wrong = rows(include_str!("rules.txt")).into_iter().filter_map(|(heading, command)| {
        let (expected, auto) = heading.split_once(" at ").unwrap();
        let verdict = scene.judge(auto.parse().unwrap(), &command);
        (format!("{:?}", verdict.leave) != expected)
            .then(|| format!("{command:?} should be {heading}: {verdict:?}"))
    });
    assert_eq!(wrong.inspect(|it| println!("{it}")).count(), 0);

    // What a rule allows is still confined, and what a person allows runs at the level that it needs.
    let level = |command| scene.judge(Autonomy::ReadOnly, command).level;
    assert_eq!(level("git push origin main"), Autonomy::Medium);
    assert_eq!(level("git push upstream"), Autonomy::High);
    assert_eq!(level("echo > src/new.rs"), Autonomy::Low);
}

#[test]
fn what_may_do_more_than_read_runs_only_where_it_is_held_to_reading() {
    let mut scene = Scene::new("");
    let verdict = scene.judge(Autonomy::Low, "find . $flags");
    assert_eq!((verdict.leave, verdict.level), (Leave::Allow, Autonomy::ReadOnly));
    scene.is_confined = false;
    assert_eq!(scene.judge(Autonomy::Low, "find . $flags").needs, Autonomy::Medium);
}

#[test]
fn a_files_rules_follow_its_links_but_a_link_widens_no_allowance() {
    let scene = Scene::new(
        r#"allow = ["Edit(up/**)", "Edit(~/drafts)", "Edit(*.md)"]
                              deny = ["Read(.env)"]"#,
    );
    let leave = |tool, demand| scene.decide(Autonomy::ReadOnly, tool, demand).leave;
    let read = |name| Demand::Read(scene.project.join(name));
    let write = |name| Demand::Write(scene.project.join(name));
    assert_eq!(leave("Read", read("alias")), Leave::Deny);
    assert_eq!(leave("Read", read("../other/.env")), Leave::Deny);
    assert_eq!(leave("Read", read("a")), Leave::Allow);
    assert_eq!(leave("Create", write("alias")), Leave::Deny);
    assert_eq!(leave("Create", write("../drafts/new/a")), Leave::Allow);
    assert_eq!(leave("Create", write("docs/a.md")), Leave::Allow);
    assert_eq!(leave("Create", write("../a.md")), Leave::Ask);
    assert_eq!(leave("Create", write("up/notes")), Leave::Ask);
}

#[test]
fn a_private_address_needs_a_rule_that_names_its_host() {
    let scene = Scene::new(
        r#"allow = ["FetchUrl", "FetchUrl(localhost:3000)", "WebFetch(domain:*.corp.test)"]
                              deny = ["FetchUrl(*.bad.test)"]"#,
    );
    let leave = |host: &str, port, addresses: &str| {
        let addresses = addresses.split(' ').map(|it| it.parse().unwrap()).collect();
        scene
            .decide(
                Autonomy::High,
                "FetchUrl",
                Demand::Fetch { host: host.into(), port, addresses },
            )
            .leave
    };
    assert_eq!(leave("example.test", 443, "11.0.0.1"), Leave::Allow);
    let unseen = |host: &str| {
        let demand = Demand::FetchUnseen { host: host.into(), port: 80 };
        scene.decide(Autonomy::High, "FetchUrl", demand).leave
    };
    assert_eq!((unseen("example.test"), unseen("wiki.corp.test")), (Leave::Ask, Leave::Allow));
    assert_eq!(leave("example.test", 443, "11.0.0.1 10.0.0.1"), Leave::Ask);
    assert_eq!(leave("localhost", 3000, "127.0.0.1"), Leave::Allow);
    assert_eq!(leave("localhost", 3001, "127.0.0.1"), Leave::Ask);
    assert_eq!(leave("wiki.corp.test", 80, "10.0.0.1"), Leave::Allow);
    assert_eq!(leave("www.bad.test.", 80, "11.0.0.1"), Leave::Deny);
}

#[test]
fn a_command_that_is_huge_or_deep_is_refused_and_harms_nothing() {
    let scene = Scene::new("");
    for piece in [
        "$(", "(", "{ ", "\"$(", "${a:-", "env ", "a && ", "`", "cat <<A ", "$((", "eval ", "[[ ! ",
    ] {
        let verdict = scene.judge(Autonomy::Medium, &(piece.repeat(40_000 / piece.len()) + "ls"));
        assert_eq!(verdict.leave, Leave::Ask, "{piece}");
    }
    let deep = format!("{}ls{}", "echo $(".repeat(150), ")".repeat(150));
    assert_eq!(scene.judge(Autonomy::ReadOnly, &deep).leave, Leave::Allow);
    let long = format!("cat > a <<'END'\n{}END", "let text = `$(not) run`;\n".repeat(5_000));
    assert_eq!(scene.judge(Autonomy::Low, &long).leave, Leave::Allow);
}
