//! Instructions, rules and commands in the files that Claude Code reads.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::{create, done, world};

/// Runs a new session, and returns the input of its first request.
fn first_input(world: &World, args: &[&str]) -> String {
    world.server.allow_rewrite();
    world.exec(args, [done()]).expect(0);
    world.server.last().latest_input()
}

fn read(path: &str) -> Turn {
    Turn::call("Read", json!({"file_path": path}))
}

#[test]
fn imports_are_followed_from_each_file_once_and_five_deep() {
    let world = world();
    world.write("AGENTS.md", "\u{feff}@CLAUDE.md\r\n");
    world.write(
        "CLAUDE.md",
        "See @docs/style.md, (@my\\ notes.md) and **@__init__.md#top**. @AGENTS.md @1.md",
    );
    world.write("docs/style.md", "rule-style @./more.txt @../CLAUDE.md");
    let wide = "\u{feff}rule-more".encode_utf16().flat_map(u16::to_le_bytes);
    world.write("docs/more.txt", Vec::from_iter(wide));
    world.write("my notes.md", "rule-notes");
    world.write("__init__.md", "rule-init");
    for number in 1..6 {
        world.write(&format!("{number}.md"), format!("rule-{number} @{}.md", number + 1));
    }

    let news = first_input(&world, &["go"]);
    for rule in ["rule-style", "rule-more", "rule-notes", "rule-init", "rule-4"] {
        assert_eq!(news.matches(rule).count(), 1, "{rule} in {news}");
    }
    assert!(!news.contains("rule-5"));
}

#[test]
fn an_import_brings_in_no_quoted_denied_secret_or_outside_file() {
    let world = world();
    world.configure("permissions.deny = ['Read(denied.md)']");
    for name in ["quoted.md", "denied.md", ".env", "../outside.md", "../home/private.md"] {
        world.write(name, format!("classified {name}"));
    }

    world.sh("git init -q; mkdir -p .claude/rules; ln -s ../outside.md link.md; ln -s ../../../outside.md .claude/rules/a.md");
    let quoted = "`see @quoted.md` me@quoted.md\n\n~~~\n@quoted.md\n~~~\n\n    @quoted.md\n\n<!-- @quoted.md -->";
    let others = "@denied.md @.env @.git/config @../outside.md @link.md @~/private.md @missing.md";
    world.write("CLAUDE.md", format!("{quoted}\n\n{others}"));
    let news = first_input(&world, &["go"]);
    assert!(!news.contains("classified") && !news.contains("repositoryformat"), "{news}");
    assert_has!(news, "~/private.md is left out: it is outside the repository");
}

#[test]
fn the_users_files_come_first_and_the_local_one_last() {
    let world = world();
    let files = [
        ("../home/.claude/CLAUDE.md", "first @~/notes/mine.md"),
        ("../home/notes/mine.md", "second"),
        ("../home/.claude/rules/style.md", "third"),
        ("../home/.troupe/AGENTS.md", "fourth"),
        ("AGENTS.md", "fifth"),
        (".claude/CLAUDE.md", "sixth"),
        (".claude/rules/deep/tests.md", "seventh"),
        ("CLAUDE.local.md", "eighth"),
    ];
    for (path, text) in files {
        world.write(path, text);
    }

    let news = first_input(&world, &["go"]);
    assert!(files.map(|(_, text)| news.find(&format!(":\n\n{text}")).expect(text)).is_sorted());
}

#[test]
fn a_rule_with_paths_comes_once_when_a_file_of_its_is_touched() {
    let world = world();
    let rule = |paths: &str, body: &str| format!("---\r\npaths:{paths}\r\n---\r\n{body}");
    world.write(
        ".claude/rules/web.md",
        rule("\r\n  - \"src/**/*.{ts,tsx}\"\r\n  - lib", "rule-web"),
    );
    world.write(".claude/rules/top.md", rule(" [\"*.toml\", '*.[ch]']", "rule-top"));
    world.write("../home/.claude/rules/py.md", rule(" tools/*.sh, **/*.py", "rule-py"));
    world.write("app/.claude/rules/sql.md", rule(" db/*", "rule-sql"));
    for file in ["src/a/b.tsx", "src/x.toml", "lib/c", "main.c", "app/db/d"] {
        world.write(file, "");
    }

    let turns = ["src/x.toml", "src/a/b.tsx", "lib/c", "main.c", "app/db/d"].map(read);
    world.results("low", turns.into_iter().chain([create("new/e.py", "")]));
    let rules_in = |news: String| {
        Vec::from_iter(news.split("rule-").skip(1).map(|rest| rest[..2].to_owned())).join(" ")
    };
    let rules_by_request = Vec::from_iter(
        world.server.requests().iter().map(|request| rules_in(request.latest_input())),
    );
    assert_eq!(rules_by_request, ["", "", "we", "", "to", "sq", "py"]);
}

#[test]
fn a_command_is_sent_with_its_arguments() {
    let world = world();
    world.write(".claude/commands/fix.md", "Fix <$ARGUMENTS>: $1, then $2, not $3.");
    world.write(
        "../home/.claude/commands/git/Move.md",
        "\u{feff}---\r\ndescription: Moves\r\narguments: [from, to]\r\n---\r\n$0|$ARGUMENTS[1]|$to|$HOME",
    );
    world.write(".claude/skills/sum/SKILL.md", "---\ndescription: Sums\n---\nawk '$1' $ARGUMENTS");
    for (prompt, expected) in [
        ("/fix #12 \"a $1\"", "Fix <#12 \"a $1\">: #12, then a $1, not $3."),
        ("/fix it's broken", "it's, then broken"),
        ("/git:move a b", "a|b|b|$HOME"),
        ("/move a b", "a|b|b|$HOME"),
        ("/sum a.txt", "awk '$1' a.txt"),
    ] {
        assert_has!(first_input(&world, &[prompt]), expected);
    }

    let news = first_input(&world, &["/etc/hosts is wrong"]);
    assert!(!news.contains("called on") && !news.contains("- fix"), "{news}");
}
