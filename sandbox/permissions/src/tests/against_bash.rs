//! Runs generated commands in real bash, to check that a command rated read-only changes nothing.

use std::process::{Command, Stdio};

use troupe_core::{Autonomy, PermissionDecision};

use super::verdicts::Fixture;

/// Syntax that contains a command at `%`, or only seems to.
const TEMPLATES: [&str; 50] = [
    "%",
    "%; %",
    "% && %",
    "% || %",
    "% | %",
    "%\n%",
    "% & wait",
    "(%)",
    "{ %; }",
    "! %",
    "time %",
    "echo $(%)",
    "echo \"$(%)\"",
    "echo `%`",
    "echo \"`%`\"",
    "echo '%'",
    "echo \"%\"",
    "echo $'%'",
    "echo \\%",
    "cat <(%)",
    "echo ${x:-%}",
    "echo \"${x:-'$(%)'}\"",
    "echo ${PWD#%}",
    "echo ${PWD/%/%}",
    "x=%",
    "x=$(%) :",
    "echo # %",
    "echo a#%",
    "cat <<E\n%\nE\n%",
    "cat <<'E'\n%\nE\n%",
    "cat <<-E\n\t$(%)\n\tE",
    "cat <<< %",
    "if %; then %; fi",
    "for x in %; do %; done",
    "case a in %) %;; a) %;; esac",
    "[ % ]",
    "[[ % ]]",
    "[[ a == % ]]",
    "[[ a =~ % ]]",
    "echo $((%))",
    "x='a[$(%)]'; echo $((x))",
    "% 2>/dev/null %",
    "eval '%'",
    "echo {%,b}",
    "cat <<E; %\n%\nE",
    "echo '<<E'\n%\nE",
    "cat <<E <<'F'\n%\nE\n%\nF",
    "echo $(cat <<'E'\n%\nE\n%)",
    "echo $x%$$%",
    "echo == %",
];
const COMMANDS: [&str; 7] = ["mark", "echo a", "echo >marked", "$(mark)", "`mark`", ":", "a"];
const NOISE: [&str; 24] = [
    " ", "\n", "\\", "\\\n", "'", "\"", "`", "$", "#", ";", "(", ")", "{", "}", "[", "]", "<",
    "\r", "\t", "E", "=", "|", "\\ ", "\u{a0}",
];

fn command(random: &mut fastrand::Rng, depth: u32) -> String {
    if depth == 0 {
        return COMMANDS[random.usize(..COMMANDS.len())].into();
    }
    let template = TEMPLATES[random.usize(..TEMPLATES.len())];
    let mut text = String::new();
    for (index, piece) in template.split('%').enumerate() {
        let inner = random.u32(..depth);
        text += &if index > 0 { command(random, inner) + piece } else { piece.into() };
    }
    while random.u8(..5) < 2 {
        text.insert_str(
            text.floor_char_boundary(random.usize(..=text.len())),
            NOISE[random.usize(..NOISE.len())],
        );
    }
    text
}

#[test]
fn what_is_judged_to_only_read_does_no_more_in_bash() {
    let count = std::env::var("TROUPE_SHELL_CASES").map_or(6_000, |count| count.parse().unwrap());
    let mut fixture = Fixture::new("");
    fixture.is_confined = false;
    let mut random = fastrand::Rng::with_seed(1);
    let mut tried = 0;
    let mut escapes = Vec::new();
    for _ in 0..count {
        let text = command(&mut random, 3);
        if !text.contains("mark")
            || fixture.checker(Autonomy::ReadOnly, &text).decision != PermissionDecision::Allow
        {
            continue;
        }

        // No program can be found, so nothing runs but bash itself, and `cat` reads nothing.
        let prelude = "PATH=/none; cat() { :; }; command_not_found_handle() { [[ $1 == *mark* ]] && : >marked; }\n";
        let folder = tempfile::tempdir().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{prelude}{text}")])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        tried += 1;
        escapes.extend(folder.path().read_dir().unwrap().next().map(|_| text));
    }
    escapes.sort_by_key(String::len);
    assert!(
        escapes.is_empty(),
        "{} of {tried}: {:#?}",
        escapes.len(),
        &escapes[..escapes.len().min(40)]
    );
    assert!(tried > count / 50, "only {tried} were allowed");
}
