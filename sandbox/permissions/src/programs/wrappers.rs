//! Programs that run other programs.

use troupe_core::Autonomy;

use super::{Args, Effect, is_listed};
use crate::shell::{Word, WordKind};

const SHELLS: &str = "sh bash dash zsh ksh";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let after_flags = |value_flags| args.split(value_flags).1;
    let (action, rest) = after_flags("").first();
    Some(match name {
        "command" if args.split("").0.has("-v -V") => vec![],
        "command" | "builtin" | "nohup" | "busybox" => vec![runs_command(after_flags(""))],
        "exec" => vec![runs_command(after_flags("-a"))],
        "nice" | "ionice" => vec![runs_command(after_flags("-n -c --adjustment"))],
        "stdbuf" => vec![runs_command(after_flags("-i -o -e"))],
        "timeout" => vec![runs_command(after_flags("-k -s --kill-after --signal").first().1)],
        "time" => {
            let (flags, command) = args.split("-o -f --output --format");
            let written = flags.values("-o --output").into_iter().map(Effect::Writes);
            written.chain(with_variables(command)).collect()
        }
        "env" => match args.split("-u -C --unset --chdir") {
            (flags, _) if flags.has("-S --split-string") => {
                vec![Effect::Opaque("`env -S` splits its own words")]
            }
            (flags, command) => {
                let folders = flags.values("-C --chdir").into_iter().map(Effect::ChangesFolder);
                folders.chain(with_variables(command)).collect()
            }
        },
        "xargs" => xargs(args),
        "sudo" | "doas" => with_variables(after_flags("-u -g -C -D -h -p -R -T -U --user --group")),
        // What these programs start outlives the run.
        "setsid" => vec![Effect::RunsCode, runs_command(after_flags(""))],
        "watch" => vec![Effect::RunsCode, runs_joined(after_flags("-n --interval"))],
        "flock" => match after_flags("-w -E").first().1 {
            command if command.first().0 == "-c" => {
                vec![Effect::RunsCode, runs_joined(command.first().1)]
            }
            command => vec![Effect::RunsCode, runs_command(command)],
        },
        "eval" => vec![runs_joined(args)],
        "trap" => Vec::from_iter(
            args.operands("")
                .first()
                .filter(|action| !action.is("-"))
                .map(|&action| Effect::RunsShellText(action.clone())),
        ),
        "alias" | "enable" | "parallel" => vec![Effect::Opaque("it makes commands out of text")],
        "hash" if args.has("-p") => vec![Effect::Opaque("it renames a program")],
        "source" | "." => vec![script_file_effect(args.0.first())],
        _ if is_listed(SHELLS, name) => shell(args),
        "npx" | "bunx" | "uvx" | "pnpx" => {
            vec![Effect::RunsCode, runs_command(after_flags("-p --package --from --with"))]
        }
        "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "conda" if action == "run" => {
            vec![
                Effect::RunsCode,
                runs_command(
                    rest.split("-n -p --with --python --extra --group --package --project").1,
                ),
            ]
        }
        "npm" | "pnpm" | "yarn" | "bundle" if is_listed("exec dlx", action) => {
            vec![Effect::RunsCode, runs_command(rest.split("").1)]
        }
        "python" | "python3" if args.first().0 == "-m" => {
            vec![Effect::RunsCode, runs_command(args.first().1)]
        }
        _ => return None,
    })
}

fn runs_command(command: Args<'_>) -> Effect {
    Effect::Runs(command.0.to_vec())
}

/// Joins `words` into one line of shell, as `eval` does.
pub(super) fn runs_joined(words: Args<'_>) -> Effect {
    let texts: Option<Vec<_>> = words.0.iter().map(Word::literal).collect();
    Effect::RunsShellText(match texts {
        Some(texts) => Word::new(&texts.join(" ")),
        None => Word::placeholder("", WordKind::Split),
    })
}

/// The effects of a command that may begin with `NAME=value` assignments.
fn with_variables(command: Args<'_>) -> Vec<Effect> {
    let words = command.0.strip_prefix(&[Word::new("-")]).unwrap_or(command.0);
    let mut effects = Vec::new();
    for word in words {
        match word.text.split_once('=') {
            Some((name, _)) if word.kind < WordKind::Split => {
                effects.push(Effect::Sets { name: name.into(), exported: true });
            }
            _ => break,
        }
    }
    effects.push(Effect::Runs(words[effects.len()..].to_vec()));
    effects
}

fn xargs(args: Args<'_>) -> Vec<Effect> {
    let (flags, command) =
        args.split("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs");
    let placeholder = flags
        .values("-I")
        .pop()
        .map(|value| value.text)
        .or(flags.has("-i --replace").then(|| "{}".into()));

    let mut words = command.0.to_vec();
    match placeholder {
        _ if words.is_empty() => {}
        None => words.push(Word::placeholder("", WordKind::Split)),
        Some(placeholder) => {
            for word in &mut words {
                if let Some((start, _)) = word.text.split_once(&placeholder) {
                    *word = Word {
                        source: word.source.clone(),
                        ..Word::placeholder(start, WordKind::Unknown)
                    };
                }
            }
        }
    }
    vec![Effect::Runs(words)]
}

fn shell(args: Args<'_>) -> Vec<Effect> {
    let (flags, rest) = args.split("-o -O --rcfile --init-file");
    if !flags.has("-c") {
        return vec![script_file_effect(rest.0.first().filter(|_| !flags.has("-s")))];
    }

    let reads_profile = flags.has("-l -i -O --login --rcfile --init-file");
    let profile_effect =
        reads_profile.then_some(Effect::Needs(Autonomy::Medium, "it runs a profile"));
    rest.0.first().cloned().map(Effect::RunsShellText).into_iter().chain(profile_effect).collect()
}

fn script_file_effect(file: Option<&Word>) -> Effect {
    let is_stream = |file: &&Word| {
        file.is("-") || file.text.starts_with("/dev/") || file.text.starts_with("/proc/")
    };
    match file.filter(|file| !is_stream(file)) {
        Some(_) => Effect::RunsCode,
        None => Effect::Opaque("it runs shell commands from a stream"),
    }
}
