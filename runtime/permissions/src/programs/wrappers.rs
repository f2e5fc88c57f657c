//! Programs that run other programs.

use troupe_core::Autonomy;

use super::{Args, Effect, listed};
use crate::shell::{Kind, Word};

const SHELLS: &str = "sh bash dash zsh ksh";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let after = |valued| args.split(valued).1;
    let (action, rest) = after("").first();
    Some(match name {
        "command" if args.split("").0.has("-v -V") => vec![],
        "command" | "builtin" | "nohup" | "busybox" => vec![runs(after(""))],
        "exec" => vec![runs(after("-a"))],
        "nice" | "ionice" => vec![runs(after("-n -c --adjustment"))],
        "stdbuf" => vec![runs(after("-i -o -e"))],
        "timeout" => vec![runs(after("-k -s --kill-after --signal").first().1)],
        "time" => {
            let (flags, command) = args.split("-o -f --output --format");
            let written = flags.values("-o --output").into_iter().map(Effect::Writes);
            written.chain(with_variables(command)).collect()
        }
        "env" => match args.split("-u -C --unset --chdir") {
            (flags, _) if flags.has("-S --split-string") => {
                vec![Effect::Hides("`env -S` splits its own words")]
            }
            (flags, command) => {
                let folders = flags.values("-C --chdir").into_iter().map(Effect::ChangesFolder);
                folders.chain(with_variables(command)).collect()
            }
        },
        "xargs" => xargs(args),
        "sudo" | "doas" => with_variables(after("-u -g -C -D -h -p -R -T -U --user --group")),
        // What these start outlives the run.
        "setsid" => vec![Effect::RunsCode, runs(after(""))],
        "watch" => vec![Effect::RunsCode, joined(after("-n --interval"))],
        "flock" => match after("-w -E").first().1 {
            command if command.first().0 == "-c" => {
                vec![Effect::RunsCode, joined(command.first().1)]
            }
            command => vec![Effect::RunsCode, runs(command)],
        },
        "eval" => vec![joined(args)],
        "trap" => Vec::from_iter(
            args.operands("")
                .first()
                .filter(|it| !it.is("-"))
                .map(|&it| Effect::Interprets(it.clone())),
        ),
        "alias" | "enable" | "parallel" => vec![Effect::Hides("it makes commands out of text")],
        "hash" if args.has("-p") => vec![Effect::Hides("it renames a program")],
        "source" | "." => vec![script_file(args.0.first())],
        _ if listed(SHELLS, name) => shell(args),
        "npx" | "bunx" | "uvx" | "pnpx" => {
            vec![Effect::RunsCode, runs(after("-p --package --from --with"))]
        }
        "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "conda" if action == "run" => {
            vec![
                Effect::RunsCode,
                runs(rest.split("-n -p --with --python --extra --group --package --project").1),
            ]
        }
        "npm" | "pnpm" | "yarn" | "bundle" if listed("exec dlx", action) => {
            vec![Effect::RunsCode, runs(rest.split("").1)]
        }
        "python" | "python3" if args.first().0 == "-m" => {
            vec![Effect::RunsCode, runs(args.first().1)]
        }
        _ => return None,
    })
}

fn runs(command: Args<'_>) -> Effect {
    Effect::Runs(command.0.to_vec())
}

/// The words as one line of shell, as `eval` takes them.
pub(super) fn joined(words: Args<'_>) -> Effect {
    let texts: Option<Vec<_>> = words.0.iter().map(Word::literal).collect();
    Effect::Interprets(
        texts.map_or(Word::supplied("", Kind::Split), |texts| Word::new(&texts.join(" "))),
    )
}

/// A command that may begin with `NAME=value`.
fn with_variables(command: Args<'_>) -> Vec<Effect> {
    let words = command.0.strip_prefix(&[Word::new("-")]).unwrap_or(command.0);
    let names = words
        .iter()
        .map_while(|it| Some(it.text.split_once('=').filter(|_| it.kind < Kind::Split)?.0));
    let mut effects =
        Vec::from_iter(names.map(|name| Effect::Sets { name: name.into(), exported: true }));
    effects.push(Effect::Runs(words[effects.len()..].to_vec()));
    effects
}

fn xargs(args: Args<'_>) -> Vec<Effect> {
    let (flags, command) =
        args.split("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs");
    let mark = flags
        .values("-I")
        .pop()
        .map(|it| it.text)
        .or(flags.has("-i --replace").then(|| "{}".into()));
    let mut words = command.0.to_vec();
    match mark {
        _ if words.is_empty() => {}
        None => words.push(Word::supplied("", Kind::Split)),
        Some(mark) => {
            for word in &mut words {
                if let Some((start, _)) = word.text.split_once(&mark) {
                    *word = Word {
                        source: word.source.clone(),
                        ..Word::supplied(start, Kind::Unknown)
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
        return vec![script_file(rest.0.first().filter(|_| !flags.has("-s")))];
    }
    let reads_profile = flags.has("-l -i -O --login --rcfile --init-file");
    let more = reads_profile.then_some(Effect::Needs(Autonomy::Medium, "it runs a profile"));
    rest.0.first().cloned().map(Effect::Interprets).into_iter().chain(more).collect()
}

fn script_file(file: Option<&Word>) -> Effect {
    let is_stream = |file: &&Word| {
        file.is("-") || file.text.starts_with("/dev/") || file.text.starts_with("/proc/")
    };
    match file.filter(|file| !is_stream(file)) {
        Some(_) => Effect::RunsCode,
        None => Effect::Hides("it runs shell commands from a stream"),
    }
}
