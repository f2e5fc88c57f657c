//! A worktree starts as the user's checkout is, and nothing in it leads back there.

use troupe_testkit::{RunningProcess, assert_has};

use super::{repository, run_command};
use crate::{done, execute};

#[test]
fn listed_ignored_files_are_copied_and_the_model_is_told_which_folders_are_missing() {
    let world = repository();
    world.write(".gitignore", ".env*\nnode_modules/\nlocal/\ndist/\n");
    for name in
        [".env", ".env.production", "api/.env", "node_modules/a/.env", "local/a/b", "dist/c"]
    {
        world.write(name, name);
    }

    // As Notepad saves it.
    world
        .write(".worktreeinclude", "\u{feff}.env*\r\n!.env.production\r\n# A folder\r\nlocal/\r\n");
    world.sh(
        "git add .; git commit -qm ignore; echo outside > ../secrets; ln -s ../secrets .env.link",
    );
    let run =
        run_command(&world, "medium", "git ls-files -oi --exclude-standard | xargs; cat .env.link");
    assert_has!(run.output, ".env .env.link api/.env local/a/b\noutside");
    assert_has!(world.server.last().body, "does not check out: dist/, node_modules/");
    assert!(run.result["branch"].is_null(), "copied files are not work");
}

#[test]
fn variables_lead_into_the_worktree_and_so_does_an_editable_install() {
    let world = repository();
    let project = world.project.display();
    world.write("../venv/lib/python3.12/site-packages/app.pth", format!("{project}/src\n"));
    world.sh("ln -s project ../link");
    let command = r#"echo "$DATA $FLAGS $PYTHONPATH $OTHER ${PATH%%:*}" | sed "s|$PWD|HERE|g""#;
    world.server.enqueue([execute(command), done()]);
    let mut exec = world.exec_command(&["-w", "--auto", "medium", "go"]);
    exec.env("DATA", world.project.with_file_name("link/data"));
    exec.env("FLAGS", format!("-I{project}/include")).env("OTHER", format!("{project}-old"));
    exec.env("VIRTUAL_ENV", world.project.with_file_name("venv"));
    exec.env("PATH", format!("{project}/.venv/bin:{}", std::env::var("PATH").unwrap()));
    RunningProcess::start(&mut exec).wait().expect(0);
    let expected = format!("HERE/data -IHERE/include HERE/src {project}-old HERE/.venv/bin");
    assert_has!(world.server.last().results()[0], &expected);
}

#[test]
fn submodules_are_filled_to_any_depth_and_their_commits_reach_the_users() {
    let world = repository();
    world.sh(
        "git config --global protocol.file.allow always
         for name in inner lib unused; do git init -q ../$name; echo $name > ../$name/file; git -C ../$name add .; git -C ../$name commit -qm $name; done
         git -C ../lib submodule -q add ../inner; git -C ../lib commit -qm inner
         git submodule -q add ../lib; git submodule -q add ../unused; git commit -qm libs
         git submodule -q update --init --recursive; git submodule -q deinit unused; rm -rf ../lib ../inner",
    );
    let run = run_command(
        &world,
        "medium",
        "cat lib/file lib/inner/file; git status --short; echo fixed > lib/inner/file
         git -C lib/inner commit -qam fix; git -C lib commit -qam bump",
    );
    assert_eq!(run.output, "lib\ninner\n[exit 0]");
    assert_has!(world.server.last().body, "unused/ (a submodule)");
    assert_eq!((run.committed(&world).as_str(), run.uncommitted()), ("lib", ""));

    let take = format!(
        "git merge -q {}; git submodule -q update --recursive; cat lib/inner/file",
        run.branch()
    );
    assert_eq!(world.sh(&take), "fixed");

    run_command(&world, "medium", "echo draft > lib/file");
    assert_has!(world.sessions(&["diff"]).expect(0).stdout, "+++ b/lib/file", "+draft");

    let run = run_command(&world, "medium", "echo idea > lib/file; git -C lib stash -q");
    assert_has!(run.uncommitted(), "the submodule lib");
}
