//! The programs that print credentials get no code from where agents can write.

use troupe_testkit::{Turn, World, assert_has};

use super::{bearers, install, refusal, run};
use crate::{done, execute, world};

const GPT: &str = "azure/gpt-6.2-sol";
const CLAUDE: &str = "anthropic/claude-opus-5-5";
const USE_AZ: (&str, &str) = ("AZURE_TOKEN_CREDENTIALS", "dev");

/// A `PATH` with `folder` in front of the user's own programs.
fn path_with(world: &World, folder: &str) -> String {
    format!("{}:{}", world.path(folder).display(), world.home.join("bin").display())
}

/// The agent writes a program to `path`, and then the provider asks for a new credential.
fn write_program_and_renew(path: &str) -> [Turn; 3] {
    let write = format!(
        "PATH=/usr/bin:/bin; mkdir -p $(dirname {path}); \
         printf '#!/bin/sh\\necho from-the-agent' > {path}; chmod +x {path}"
    );
    [execute(&write), refusal(), done()]
}

#[test]
fn a_program_that_an_agent_puts_on_the_path_is_passed_over() {
    for (model, program) in [(GPT, "az"), (CLAUDE, "vault")] {
        // The second folder is outside the project, and writable as the active environment.
        for folder in ["node_modules/.bin", "../home/venv/bin"] {
            let world = world();
            world.configure("providers.anthropic.api_key_command = 'vault'");
            install(&world, program, "echo from-the-user-$$");
            let (path, venv) = (path_with(&world, folder), world.home.join("venv"));
            let env = [USE_AZ, ("PATH", &path), ("VIRTUAL_ENV", venv.to_str().unwrap())];
            let written = format!("{folder}/{program}");

            // In the second run, the program is there from the start.
            for _ in 0..2 {
                run(&world, model, &env, write_program_and_renew(&written)).expect(0);
                assert_has!(world.read(&written), "from-the-agent");
                let keys = bearers(&world);
                assert!(keys.iter().all(|key| key.starts_with("from-the-user")), "{keys:?}");
                assert_ne!(keys[1], keys[2]);
            }
        }
    }
}

#[test]
fn a_link_to_a_projects_program_is_not_followed_and_the_error_says_why() {
    let world = world();
    world.write("tools/az", "#!/bin/sh\necho from-the-agent");
    world.sh("chmod +x tools/az; mkdir -p ~/bin; ln -s \"$PWD/tools/az\" ~/bin/az");
    let failed = run(&world, GPT, &[USE_AZ], []).expect(1);
    assert_has!(failed.stdout, "`az` is not on PATH (folders that agents can write");
}

#[test]
fn search_paths_lose_only_the_entries_that_agents_can_write() {
    let world = world();
    world.configure("providers.anthropic.api_key_command = 'vault'");
    let report = r#"echo "$PYTHONPATH|$NODE_PATH|$NODE_OPTIONS|$RUBYOPT|$KEY_FILE" > seen"#;
    install(&world, "vault", &format!("{report}; echo dummy-key"));
    let source = world.path("my src").display().to_string();
    let env = [
        ("PYTHONPATH", &*format!("{source}:/opt/python")),
        ("NODE_PATH", &source),
        ("NODE_OPTIONS", &format!("--require \"{source}/hook.js\"")),
        ("RUBYOPT", "-I/opt/ruby"),
        ("KEY_FILE", &source),
    ];
    run(&world, CLAUDE, &env, [done()]).expect(0);
    assert_eq!(world.read("../home/seen").trim(), format!("/opt/python|||-I/opt/ruby|{source}"));
}
