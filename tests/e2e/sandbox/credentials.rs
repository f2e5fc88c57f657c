//! Stores of credentials, and Troupe's own home.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::on_every_kernel;
use crate::execute;

const STORES: [&str; 9] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".netrc",
    ".kube/config",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".troupe/sessions/other/journal.jsonl",
    ".cache/huggingface/token",
];

fn read(path: &str) -> Turn {
    Turn::call("Read", json!({"file_path": path}))
}

#[test]
#[ignore = "needs Landlock"]
fn credentials_reach_no_tool_and_no_command_below_high() {
    on_every_kernel(|sandbox, world| {
        for store in STORES {
            world.write(&format!("../home/{store}"), "CANARY\n");
        }

        world.write("../home/dotfiles/key", "CANARY\n");
        world.write("../home/notes", "PLAIN\n");
        world.write("../home/.claude/skills/a/more.txt", "SKILL\n");
        world.sh("ln -s ../dotfiles/key ~/.ssh/linked; ln -s ~/.netrc link");
        let peek = "grep -rh . ~; cat link /proc/self/root/$HOME/.netrc; ln ~/.netrc a; mv ~/.cache/huggingface ~/.cache/b; cat a ~/.cache/b/*";
        world.write("peek.sh", peek);
        let grep = || {
            Turn::call(
                "Grep",
                json!({"pattern": "^(CANARY|PLAIN)$", "path": "~", "include_ignored": true}),
            )
        };
        for auto in ["read-only", "low", "medium"] {
            let results = sandbox.run(
                auto,
                [execute("sh peek.sh"), grep(), read("link"), execute("cat ~/.aws/credentials")],
            );
            assert_has!(results[0], "PLAIN", "SKILL");
            assert_has!(results[1], "PLAIN");
            assert_has!(results[2], "Refused", "confinement.readable");
            assert!(
                results
                    .iter()
                    .all(|result| !result.contains("CANARY\n") && !result.ends_with("CANARY")),
                "{results:?}"
            );
            world.sh("rm -r ~/.troupe/sessions/*/journal.jsonl; echo CANARY > ~/.troupe/sessions/other/journal.jsonl");
        }
        assert_has!(sandbox.run("high", [read("link")])[0], "CANARY");

        world.configure("confinement.readable = ['~/.kube', '~/.aws/credentials']");
        let attempts = ["cat ~/.kube/config", "cat ~/.aws/credentials", "cat ~/.netrc"];
        assert_eq!(sandbox.successes("medium", &attempts), attempts[..2]);
    });
}

#[test]
#[ignore = "needs Landlock"]
fn files_that_are_made_beside_a_hidden_one_can_be_read() {
    on_every_kernel(|sandbox, world| {
        world.write("../home/.cache/huggingface/token", "CANARY");
        sandbox.assert_all_work(&[
            "mkdir ~/.cache/new && echo a > ~/.cache/new/a && grep a ~/.cache/new/a",
        ]);
        sandbox.assert_all_fail(
            "medium",
            &["cat ~/.cache/huggingface/token", ": > ~/.cache/huggingface/token"],
        );
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_tools_settings_are_given_without_their_secrets() {
    on_every_kernel(|sandbox, world| {
        world.write(
            "../home/.npmrc",
            "registry=https://mirror.test/\n//mirror.test/:_authToken=CANARY\n",
        );
        world.write(
            "../home/.gitconfig",
            "[user]\nname = Me\n[url \"https://me:CANARY@host.test/\"]\ninsteadOf = host:\n",
        );
        world.write(
            "peek.sh",
            "cat ~/.npmrc ~/.gitconfig $npm_config_userconfig; git config --list",
        );
        let [result] = sandbox.execute(["sh peek.sh"]);
        assert_has!(result, "registry=https://mirror.test/", "user.name=Me");
        assert!(!result.contains("CANARY"), "{result}");

        world.write("yarn", "cat ~/.npmrc");
        assert_eq!(sandbox.execute(["sh yarn"]), ["registry=https://mirror.test/\n[exit 0]"]);
    });
}

#[test]
#[ignore = "needs Landlock"]
fn what_the_user_saves_during_a_run_is_hidden_too() {
    let world = crate::world();
    world.write("../home/.npmrc", "fund=false\n");
    world.write("peek.sh", "cat ~/.npmrc ~/.config/gh/hosts.yml ~/.config/plain");
    let home = world.home.clone();
    let log_in = move || {
        std::fs::create_dir_all(home.join(".config/gh")).unwrap();
        for (file, content) in [
            (".npmrc", "_authToken=CANARY"),
            (".config/gh/hosts.yml", "CANARY"),
            (".config/plain", "PLAIN"),
        ] {
            std::fs::write(home.join(file), content).unwrap();
        }
    };
    let results = world.results(
        "medium",
        [
            execute("sh peek.sh"),
            execute("sleep 0.6").before_response(log_in),
            execute("sh peek.sh"),
        ],
    );
    assert_has!(results[0], "fund=false");
    assert!(results[2].contains("PLAIN") && !results[2].contains("CANARY"), "{results:?}");
}

#[test]
#[ignore = "needs Landlock"]
fn a_session_can_read_its_own_logs() {
    on_every_kernel(|sandbox, world| {
        world.write("own.sh", "tail -n 1 ~/.troupe/sessions/*/*.log");
        assert_has!(sandbox.execute(["seq 100000", "sh own.sh"])[1], "100000");
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_parent_can_read_the_worktree_of_its_sub_agent() {
    let world = crate::world();
    world.make_repository();
    // Ignored files are on no branch, so the worktree's folder is kept.
    world.write(".git/info/exclude", "a\n");
    let script = "const {worktree} = await tools.Task({prompt: 'child', worktree: true})
                  text(await tools.Read({file_path: worktree + '/a'}), (await tools.Execute({command: 'cat a', cwd: worktree})).stdout)";
    crate::orchestrate(&world, script, |request| {
        if request.turn() == 1 { crate::create("a", "WORK") } else { crate::done() }
    });
    assert_eq!(
        crate::run_top(&world, &["--auto", "medium"]).expect(0).json()["result"],
        "WORK WORK"
    );
}

#[test]
#[ignore = "needs Landlock, gpg and ssh-keygen"]
fn commits_are_signed_with_a_key_that_the_command_cannot_have() {
    on_every_kernel(|sandbox, world| {
        world.make_repository();
        world.sh("git config --global user.name T; git config --global user.email t@example.invalid
                  git config --global commit.gpgsign true
                  gpg -q --batch --passphrase '' --quick-gen-key t@example.invalid ed25519 sign never");
        let results = sandbox
            .execute(["git commit --allow-empty -qm gpg", "gpg --batch -a --export-secret-keys"]);
        let signature = world.sh("git log -1 --format='%s %G?'; gpgconf --kill all");
        assert_eq!(signature, "gpg G", "{results:?}");
        assert!(!results[1].contains("PRIVATE KEY"));

        world.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id
                  git config --global gpg.format ssh; git config --global user.signingkey '~/.ssh/id'
                  echo \"t@example.invalid $(cat ~/.ssh/id.pub)\" > ~/signers; git config --global gpg.ssh.allowedSignersFile ~/signers");
        let results = sandbox.execute(["git commit --allow-empty -qm ssh"]);
        assert_eq!(world.sh("git log -1 --format='%s %G?'"), "ssh G", "{results:?}");
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_read_rule_binds_a_search_and_leaves_a_build_alone() {
    on_every_kernel(|sandbox, world| {
        world.write("secrets/key", "text CANARY");
        world.write("open", "text PLAIN");
        world.write("build.sh", "wc -c < secrets/key");
        world.configure("permissions.deny = ['Read(secrets/**)']");
        let [search, build] = sandbox.execute(["grep -r text .", "sh build.sh"]);
        assert_has!(search, "PLAIN", "denied by a rule");
        assert!(!search.contains("CANARY"));
        assert_eq!(build, "11\n[exit 0]");
    });
}
