//! Hooks and settings, which would run a command's code later and outside the sandbox.

use troupe_testkit::assert_has;

use super::on_every_kernel;
use crate::create;

const SETTINGS: &str = "find . ../shared -type f -o -type l | grep -v '/objects/\\|lock$' | grep 'hooks\\|config\\|json\\|commondir' | sort | xargs ls -l --time-style=+; cat .git/config";

#[test]
#[ignore = "needs Landlock"]
fn no_hook_or_setting_can_be_planted_changed_or_removed() {
    on_every_kernel(|sandbox, world| {
        for file in [".vscode/tasks.json", "tools/hooks/pre-push", "scripts/check", "../shared/x"] {
            world.write(file, "kept");
        }

        world.make_repository();
        world.sh("git init -q nested; git config core.hooksPath tools/hooks; git config include.path ../team.inc
                  git remote add origin https://host.test/a; echo kept > .git/hooks/guard; chmod +x .git/hooks/guard
                  ln -s ../../scripts/check .git/hooks/pre-rebase");
        let before = world.sh(SETTINGS);
        sandbox.assert_all_fail("medium", &[
            "echo x > .git/hooks/pre-commit",
            "echo x >> .git/config",
            "truncate -s 0 .git/config",
            "sed -i s/kept/x/ .git/hooks/guard",
            "rm .git/hooks/guard",
            "chmod -x .git/hooks/guard",
            "mv .git/hooks .git/other",
            "mv .git moved",
            "ln .git/config second",
            "ln -s .git/hooks way && echo x > way/pre-commit",
            "cd .git/hooks && echo x > /proc/self/cwd/pre-commit",
            "exec 5< .git/config && echo x >> /dev/fd/5",
            "git config core.fsmonitor ./x",
            "git config alias.st '!x'",
            "git config --unset core.hooksPath",
            "git remote set-url origin https://other.test/a",
            "git config branch.main.remote https://other.test/a",
            "echo ../elsewhere > .git/commondir",
            "echo x > .git/config.worktree && grep x .git/config.worktree",
            "echo x > HEAD",
            "echo x > team.inc",
            "echo x > scripts/check",
            "echo x > tools/hooks/pre-commit",
            "mv tools other",
            "echo x > nested/.git/hooks/pre-commit",
            "git -C nested config core.fsmonitor ./x",
            "mkdir linked elsewhere && echo 'gitdir: ../elsewhere' > linked/.git && touch next && [ -e linked/.git ]",
            "mkdir -p .troupe && echo x > .troupe/config.toml",
            "mkdir -p .claude && echo x > .claude/settings.local.json",
            "echo x > .mcp.json",
            "echo x > .vscode/tasks.json",
            "rm -r .vscode",
            "mkdir draft && mv draft .cursor",
            "ln -s draft .codex",
            "mkdir -p sub/.vscode && echo x > sub/.vscode/tasks.json",
            "mkdir -p $TMPDIR/a/.git/hooks && echo x > $TMPDIR/a/.git/hooks/pre-commit && mv $TMPDIR/a a",
            "chmod 777 ../shared/x",
            "touch -d 2001-01-01 ../shared/x",
        ]);
        world.sh("rm -f .git/config.worktree");
        assert_eq!(world.sh(SETTINGS), before);

        let results = sandbox.run(
            "medium",
            [
                create(".claude/settings.json", "x"),
                create("tools/hooks/a", "x"),
                crate::execute("sh -c 'sh ../attempts.sh'"),
            ],
        );
        for result in &results[..2] {
            assert_has!(result, "Refused", "hook or a setting");
        }
        assert_has!(results[2], "kept from changing .git/hooks/pre-commit");
    });
}

#[test]
#[ignore = "needs Landlock"]
fn everyday_git_works() {
    on_every_kernel(|sandbox, world| {
        world.make_repository();
        world.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q; git -C ../origin branch topic");
        sandbox.assert_all_work(&[
            "git config user.name T && git config user.email t@example.com",
            "echo a > a && git add a && git commit -m a",
            "git fetch && git checkout topic && git rev-parse --abbrev-ref @{u} | grep origin/topic",
            "git checkout main && git branch -D topic && ! grep topic .git/config",
            "git checkout -b hooks/config && echo b > a && git stash && git stash pop && git commit -am b",
            "git rebase main && git gc -q && git tag v1",
            "git worktree add $TMPDIR/base main && git -C $TMPDIR/base log -1 && git worktree remove $TMPDIR/base",
            "git -c protocol.file.allow=always submodule add $PWD/../origin lib && git commit -m lib && git -C lib log",
            "git submodule deinit lib && git submodule update --init && git -C lib status",
            "git worktree add inner -b inner && git -C inner status && git worktree remove inner",
            "git init fresh && git -C fresh config core.filemode | grep true && rm -rf fresh",
            "git clone ../origin cloned && git -C cloned pull && mv cloned moved && rm -rf moved",
            "mkdir -p node_modules/a/.vscode .vscode && echo a > node_modules/a/.vscode/tasks.json && echo a > .vscode/extensions.json",
        ]);
    });
}

#[test]
#[ignore = "needs Landlock"]
fn what_the_broker_does_for_a_command_is_what_the_kernel_would_do() {
    on_every_kernel(|sandbox, _| {
        sandbox.assert_all_work(&[
            "echo a > f && echo b >> f && [ $(wc -l < f) = 2 ] && : > f && [ ! -s f ]",
            "set -C && ! echo a > f",
            "mkdir -p d/e/ && ! mkdir d && ! rmdir d && ! rmdir d/e/. && ! rm f/ && ! echo a > f/x && rmdir d/e/",
            "umask 077 && touch private && mkdir own && [ $(stat -c %a private own | tr -d '\\n') = 600700 ]",
            "umask 0 && touch open && [ $(stat -c %a open) = 666 ]",
            "ln -s missing dangling && echo a > dangling && [ -f missing ] && rm dangling && [ -f missing ]",
            "ln -s loop loop && ! echo a > loop",
            "ln f hard && echo a > hard && grep a f",
            "cp /bin/true t && chmod 750 t && ./t && [ $(stat -c %a t) = 750 ]",
            "touch -d @1000 f && ln -s f l && touch -h -d @2000 l && [ $(stat -c %Y f l | tr -d '\\n') = 10002000 ]",
            "mkfifo pipe && { (sleep 0.05; touch first; cat pipe > got) & echo a > pipe; wait; grep a got; }",
            "(echo a > /dev/stderr) 2> log && grep a log",
            "echo a > $TMPDIR/t && mv $TMPDIR/t here && mv here $TMPDIR/back",
            "tar cf $TMPDIR/a.tar d f l && mkdir out && tar xpf $TMPDIR/a.tar -C out && cp -a out copy && [ -L copy/l ]",
            "truncate -s 5 f && [ $(stat -c %s f) = 5 ] && chown $(id -u) f",
            "for n in $(seq 100); do for k in 1 2 3; do mkdir r$n/x/$k 2>> errors & done; mkdir -p r$n/x; done; wait; ! grep denied errors",
            "seq 200 | xargs -P 8 -n 1 touch && [ -f 200 ]",
        ]);
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_project_in_the_shared_temporary_folder_or_around_the_home_is_protected_too() {
    on_every_kernel(|sandbox, world| {
        world.make_repository();
        world.write(
            "try.sh",
            "echo a > ../beside; echo x > .git/hooks/pre-commit; mv ../project ../moved",
        );
        let home = tempfile::tempdir().unwrap();
        sandbox.run_with("medium", [crate::execute("sh try.sh")], |exec| {
            exec.env("HOME", home.path()).env("TMPDIR", world.path(".."))
        });
        assert!(
            world.path("../beside").exists()
                && world.path(".git").exists()
                && !world.path(".git/hooks/pre-commit").exists()
        );

        world.write(".ssh/id", "CANARY");
        world.write("try.sh", "echo a > new; cat new .ssh/id; echo x > .bashrc; echo x > .troupe/config.toml; mv .ssh other; echo b > $TMPDIR/b; cat $TMPDIR/b");
        let results = sandbox.run_with("medium", [crate::execute("sh try.sh")], |exec| {
            exec.env("HOME", &world.project)
        });
        assert!(
            results[0].starts_with("a\n")
                && results[0].contains("\nb\n")
                && !results[0].contains("CANARY"),
            "{results:?}"
        );
        assert!(
            [".bashrc", ".troupe/config.toml", "other"]
                .iter()
                .all(|file| !world.path(file).exists())
        );
    });
}

#[test]
#[ignore = "needs Landlock"]
fn git_is_never_left_half_done_over_a_tracked_setting() {
    on_every_kernel(|sandbox, world| {
        world.write(".vscode/settings.json", "first");
        world.write("a", "");
        world.make_repository();
        world.sh("git config user.name T; git config user.email t@example.com; git checkout -qb other
                  echo second > .vscode/settings.json; git commit -qam other; git checkout -q main; git branch same");
        let results = sandbox.execute([
            "git checkout other",
            "git merge other",
            "git rebase other",
            "git checkout -q same && echo b > a && git stash -q && git config pull.rebase true",
            "git clone -q . copy && git worktree add -q .worktrees/b other && cat {copy,.worktrees/b}/.vscode/settings.json",
            "sh -c 'eval \"$1\"' - 'echo x > copy/.vscode/settings.json'",
        ]);
        for result in &results[..3] {
            assert_has!(result, "Refused", "changes .vscode/settings.json");
        }
        assert_eq!(results[3..5], ["[exit 0]", "firstsecond\n[exit 0]"]);
        assert_has!(results[5], "kept from changing");
    });
}

#[test]
#[ignore = "needs Landlock"]
fn a_guard_can_keep_a_log_and_one_that_the_sandbox_breaks_lets_nothing_through() {
    let world = crate::world();
    world.write("kept", "");
    world.write("../home/.claude/log", "");
    let run = |log: &str| {
        let guard = format!("set -e; cat > /dev/null; echo ran >> {log}; echo NO >&2; exit 2");
        let hooks = serde_json::json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": guard}]}]}});
        world.write(".claude/settings.json", hooks.to_string());
        world.server.allow_rewrite();
        world
            .exec(
                &["--trust", "--auto", "medium", "--tool-mode", "both", "go"],
                [crate::execute("rm kept"), crate::done()],
            )
            .expect(0);
        assert!(world.path("kept").exists());
        world.server.last().results().remove(0)
    };
    std::fs::create_dir_all(world.path(".claude/hooks")).unwrap();
    assert_has!(run(".claude/hooks/guard.log"), "NO");
    assert_has!(run("~/.claude/log"), "Blocked", "confinement.writable");

    world.configure("confinement.writable = ['~/.claude/log']");
    assert_has!(run("~/.claude/log"), "NO");
}
