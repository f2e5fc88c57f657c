//! Checks the commands in the tables beside this file, in a real folder.

use std::collections::HashMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use troupe_core::policy::Permissions;
use troupe_core::{Autonomy, PermissionDecision};
use troupe_process::Destination;

use crate::checker::{DownloadScope, PermissionChecker, PermissionRequest, PermissionVerdict};
use crate::places::{Repository, SessionPaths, UserEnvironment};
use crate::rules::Rules;

const LEVELS: [Autonomy; 4] = [Autonomy::ReadOnly, Autonomy::Low, Autonomy::Medium, Autonomy::High];

pub(super) struct Fixture {
    places: SessionPaths,
    rules: Rules,
    project: PathBuf,
    pub(super) is_confined: bool,
    _root: tempfile::TempDir,
}

impl Fixture {
    pub(super) fn new(permissions: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [home, project] =
            ["home", "home/project"].map(|name| root.path().canonicalize().unwrap().join(name));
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
        let user_environment =
            UserEnvironment::new(&env, &home.join(".troupe"), &Default::default());
        let places = SessionPaths::new(
            project.clone(),
            Repository::discover(&project),
            user_environment.into(),
            home.join(".troupe/session/tmp"),
            None,
        );
        let mut rules = Rules::default();
        rules.add(&toml::from_str::<Permissions>(permissions).unwrap(), Some(&home));
        Self { places, rules, project, is_confined: true, _root: root }
    }

    fn decide(
        &self,
        auto: Autonomy,
        tool: &str,
        permission_request: PermissionRequest,
    ) -> PermissionVerdict {
        let rules = &self.rules;
        let places = &self.places;
        let bases = std::slice::from_ref(&self.project);
        PermissionChecker {
            autonomy: auto,
            max_autonomy: Autonomy::High,
            rules,
            base_folders: bases,
            paths: places,
            is_confined: self.is_confined,
        }
        .decide(tool, &[permission_request])
    }

    pub(super) fn checker(&self, auto: Autonomy, command: &str) -> PermissionVerdict {
        self.decide(
            auto,
            "Execute",
            PermissionRequest::Command { text: command.into(), folder: self.project.clone() },
        )
    }
}

/// The rows of a table, each with the heading that it is under. `⏎` stands for a newline.
fn rows(table: &str) -> Vec<(&str, String)> {
    let mut heading = "";
    let mut rows = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")) {
        match line.strip_prefix("== ") {
            Some(next_heading) => heading = next_heading,
            None => rows.push((heading, line.replace('⏎', "\n"))),
        }
    }
    rows
}

#[test]
fn everyday_commands_run_at_their_level_and_not_below() {
    let fixture = Fixture::new("");
    let rows = rows(include_str!("levels.txt"));
    assert!(rows.len() >= 150);
    let wrong = rows.iter().filter_map(|(level, command)| {
        let expected = |auto| match level.parse::<Autonomy>() {
            Ok(level) => (
                if auto >= level { PermissionDecision::Allow } else { PermissionDecision::Ask },
                level,
                false,
            ),
            Err(_) if auto < Autonomy::Medium => {
                (PermissionDecision::Allow, Autonomy::ReadOnly, true)
            }
            Err(_) => (PermissionDecision::Allow, Autonomy::Medium, false),
        };
        let mut verdicts = LEVELS.into_iter().map(|auto| (auto, fixture.checker(auto, command)));
        let (auto, verdict) = verdicts.find(|(auto, verdict)| {
            (verdict.decision, verdict.required_level, verdict.is_forced_read_only)
                != expected(*auto)
        })?;
        Some(format!(
            "{command:?} should need {level}; at {auto}: {} {}",
            verdict.required_level, verdict.reason
        ))
    });
    assert_eq!(wrong.inspect(|mismatch| println!("{mismatch}")).count(), 0);
}

#[test]
fn deny_wins_and_every_part_must_be_allowed() {
    let fixture = Fixture::new(
        r#"allow = ["Execute(cargo test)", "Bash(git push origin:*)", "Execute(git clean)", "Execute(timeout)",
                    "Execute(uv run *)", "Execute(./check.sh)", "Edit(src/**)"]
           ask = ["Execute(npm install)"]
           deny = ["Execute(git clean)", "Execute(rm -rf)", "Execute(git push --force)", "Execute(shred)",
                   "Read(.env)", "Read(secrets/**)", "Read(~/.ssh)", "Edit(*.lock)", "Edit(src/generated)"]"#,
    );
    let wrong = rows(include_str!("rules.txt")).into_iter().filter_map(|(heading, command)| {
        let (expected, auto) = heading.split_once(" at ").unwrap();
        let verdict = fixture.checker(auto.parse().unwrap(), &command);
        (format!("{:?}", verdict.decision) != expected)
            .then(|| format!("{command:?} should be {heading}: {verdict:?}"))
    });
    assert_eq!(wrong.inspect(|mismatch| println!("{mismatch}")).count(), 0);

    // What a rule allows is still confined, and what a person allows runs at the level that it
    // needs.
    let level = |command| fixture.checker(Autonomy::ReadOnly, command).confinement_level;
    assert_eq!(level("git push origin main"), Autonomy::Medium);
    assert_eq!(level("git push upstream"), Autonomy::High);
    assert_eq!(level("echo > src/new.rs"), Autonomy::Low);
}

#[test]
fn a_command_that_may_do_more_than_read_runs_only_in_a_read_only_sandbox() {
    let mut fixture = Fixture::new("");
    let verdict = fixture.checker(Autonomy::Low, "find . $flags");
    assert_eq!(
        (verdict.decision, verdict.confinement_level),
        (PermissionDecision::Allow, Autonomy::ReadOnly)
    );
    fixture.is_confined = false;
    assert_eq!(fixture.checker(Autonomy::Low, "find . $flags").required_level, Autonomy::Medium);
}

#[test]
fn deny_rules_follow_links_but_allow_rules_do_not() {
    let fixture = Fixture::new(
        r#"allow = ["Edit(up/**)", "Edit(~/drafts)", "Edit(*.md)"]
                              deny = ["Read(.env)"]"#,
    );
    let decision = |tool, permission_request| {
        fixture.decide(Autonomy::ReadOnly, tool, permission_request).decision
    };
    let read = |name| PermissionRequest::Read(fixture.project.join(name));
    let write = |name| PermissionRequest::Write(fixture.project.join(name));
    assert_eq!(decision("Read", read("alias")), PermissionDecision::Deny);
    assert_eq!(decision("Read", read("../other/.env")), PermissionDecision::Deny);
    assert_eq!(decision("Read", read("a")), PermissionDecision::Allow);
    assert_eq!(decision("Create", write("alias")), PermissionDecision::Deny);
    assert_eq!(decision("Create", write("../drafts/new/a")), PermissionDecision::Allow);
    assert_eq!(decision("Create", write("docs/a.md")), PermissionDecision::Allow);
    assert_eq!(decision("Create", write("../a.md")), PermissionDecision::Ask);
    assert_eq!(decision("Create", write("up/notes")), PermissionDecision::Ask);
}

#[test]
fn a_private_address_needs_a_rule_that_names_its_host() {
    let fixture = Fixture::new(
        r#"allow = ["FetchUrl", "FetchUrl(localhost:3000)", "WebFetch(domain:*.corp.test)"]
                              deny = ["FetchUrl(*.bad.test)"]"#,
    );
    let decision = |host: &str, port, addresses: &str| {
        let addresses = addresses.split(' ').map(|address| address.parse().unwrap()).collect();
        fixture
            .decide(
                Autonomy::High,
                "FetchUrl",
                PermissionRequest::Fetch { host: host.into(), port, addresses },
            )
            .decision
    };
    assert_eq!(decision("example.test", 443, "11.0.0.1"), PermissionDecision::Allow);
    let unseen = |host: &str| {
        let permission_request = PermissionRequest::FetchViaProxy { host: host.into(), port: 80 };
        fixture.decide(Autonomy::High, "FetchUrl", permission_request).decision
    };
    assert_eq!(
        (unseen("example.test"), unseen("wiki.corp.test")),
        (PermissionDecision::Ask, PermissionDecision::Allow)
    );
    assert_eq!(decision("example.test", 443, "11.0.0.1 10.0.0.1"), PermissionDecision::Ask);
    assert_eq!(decision("localhost", 3000, "127.0.0.1"), PermissionDecision::Allow);
    assert_eq!(decision("localhost", 3001, "127.0.0.1"), PermissionDecision::Ask);
    assert_eq!(decision("wiki.corp.test", 80, "10.0.0.1"), PermissionDecision::Allow);
    assert_eq!(decision("www.bad.test.", 80, "11.0.0.1"), PermissionDecision::Deny);
}

#[test]
fn only_package_tools_download_and_only_from_public_hosts() {
    let fixture =
        Fixture::new("allow = ['Network(*.corp.test:5432)']\ndeny = ['Network(11.0.0.9)']");
    let scope = |command| fixture.checker(Autonomy::Medium, command).downloads;
    assert_eq!(scope("cd src && timeout 9 ./gradlew test | tail"), DownloadScope::All);
    assert_eq!(scope("python3 -m pip install a; python3 a.py"), DownloadScope::PackageTools);
    assert_eq!(scope("cargo --version; curl example.test"), DownloadScope::None);

    let decision = |host: &str, port, address: &str, is_download| {
        let destination = Destination::Host { host: host.into(), port };
        let permission_request = PermissionRequest::Connect {
            destination,
            addresses: vec![address.parse().unwrap()],
            is_download,
        };
        fixture.decide(Autonomy::Medium, "Network", permission_request).decision
    };
    assert_eq!(decision("example.test", 443, "11.0.0.1", true), PermissionDecision::Allow);
    assert_eq!(decision("example.test", 443, "198.18.0.7", true), PermissionDecision::Allow);
    assert_eq!(decision("example.test", 443, "11.0.0.1", false), PermissionDecision::Ask);
    assert_eq!(decision("example.test", 22, "11.0.0.1", true), PermissionDecision::Ask);
    assert_eq!(decision("example.test", 443, "11.0.0.9", true), PermissionDecision::Deny);
    for private in ["127.0.0.1", "10.0.0.1", "169.254.0.1", "::1"] {
        assert_eq!(
            decision("example.test", 80, private, true),
            PermissionDecision::Ask,
            "{private}"
        );
    }
    assert_eq!(decision("198.18.0.7", 443, "198.18.0.7", true), PermissionDecision::Ask);
    assert_eq!(decision("db.corp.test", 5432, "10.0.0.1", false), PermissionDecision::Allow);
    assert_eq!(decision("db.corp.test", 5433, "10.0.0.1", false), PermissionDecision::Ask);
}

#[test]
fn a_command_that_is_huge_or_deep_is_refused_and_harms_nothing() {
    let fixture = Fixture::new("deny = ['Execute(git push)']");
    for piece in [
        "$(", "(", "{ ", "\"$(", "${a:-", "env ", "a && ", "`", "cat <<A ", "$((", "eval ", "[[ ! ",
    ] {
        let verdict =
            fixture.checker(Autonomy::Medium, &(piece.repeat(40_000 / piece.len()) + "ls"));
        assert_eq!(verdict.decision, PermissionDecision::Ask, "{piece}");
    }
    let deep = format!("{}ls{}", "echo $(".repeat(150), ")".repeat(150));
    assert_eq!(fixture.checker(Autonomy::ReadOnly, &deep).decision, PermissionDecision::Allow);
    let long = format!("cat > a <<'END'\n{}END", "let text = `$(not) run`;\n".repeat(5_000));
    assert_eq!(fixture.checker(Autonomy::Low, &long).decision, PermissionDecision::Allow);
}
