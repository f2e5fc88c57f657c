//! Programs that only read, unless a flag makes them do more.

use super::{
    ARGUMENT_WRITES_OR_RUNS, Args, COMPUTED_ARGUMENT, Effect, is_listed, needs_medium_if,
    reads_unless,
};
use crate::shell::{Word, WordKind};

/// No argument makes these programs write or run anything.
const HARMLESS: &str = ": arch b2sum base32 base64 basename bc break cal cat cksum cmp column comm continue cut \
    df diff diff3 dirname du echo egrep exit expand expr factor false fgrep fmt fold free getconf grep groups \
    head hexdump id join jq locale ls lsof md5sum nl nproc numfmt od paste pgrep printenv ps pwd readlink \
    realpath return rev seq sha1sum sha256sum sha512sum shasum shift shopt sleep stat strings sw_vers tac tail tr \
    true tsort tty type ulimit umask uname unexpand uptime wc whereis which whoami yes zcat";
/// These programs print their version without running any of the project's code.
const HAVE_VERSION_FLAG: &str =
    "bash cargo cc clang cmake gcc go java make node npm python python3 ruby rustc";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let unless = |flags| reads_unless(args, flags);
    let writing = |flags| args.values(flags).into_iter().map(Effect::Writes);
    Some(match name {
        _ if is_listed(HARMLESS, name) => vec![],
        _ if is_listed(HAVE_VERSION_FLAG, name) && only_prints_version(name, args) => vec![],
        "rg" => unless("--pre --hostname-bin"),
        "date" => needs_medium_if(args.may_have("-s --set"), ARGUMENT_WRITES_OR_RUNS),
        "iconv" => unless("-o --output"),
        "gzip" | "gunzip" | "xz" | "zstd" if args.has("-c --stdout") => vec![COMPUTED_ARGUMENT],
        "mapfile" | "readarray" => vec![COMPUTED_ARGUMENT],
        "file" => unless("-C --compile"),
        "hostname" => needs_medium_if(
            !args.operands("").is_empty() || args.has("-F"),
            ARGUMENT_WRITES_OR_RUNS,
        ),
        "set" => unless("-k"),
        "printf" => needs_medium_if(
            Args(&args.0[..args.0.len().min(1)]).may_have("-v"),
            ARGUMENT_WRITES_OR_RUNS,
        ),
        "test" => needs_medium_if(
            args.0.iter().any(|word| word.is("-v") || word.is("-R")),
            ARGUMENT_WRITES_OR_RUNS,
        ),
        "wait" => needs_medium_if(args.has("-p"), ARGUMENT_WRITES_OR_RUNS),
        "read" => {
            let set = |name: &Word| match name.literal().filter(|name| !name.contains('[')) {
                Some(name) => Effect::Sets { name: name.into(), exported: false },
                None => Effect::RunsCode,
            };
            args.operands("-d -i -n -N -p -t -u").into_iter().map(set).collect()
        }
        "cd" | "pushd" | "popd" => {
            let folder = args.operands("").first().copied().filter(|word| !word.is("-")).cloned();
            vec![Effect::ChangesFolder(folder.unwrap_or(Word::placeholder("", WordKind::Unknown)))]
        }
        "sort" => unless("--compress-program").into_iter().chain(writing("-o --output")).collect(),
        "tree" => unless("-R").into_iter().chain(writing("-o")).collect(),
        "uniq" | "xxd" => {
            let files =
                args.operands(if name == "uniq" { "-f -s -w" } else { "-c -g -l -n -o -s" });
            let may_be_two = files
                .first()
                .is_some_and(|word| matches!(word.kind, WordKind::Glob | WordKind::Split));
            let written = files.iter().skip(usize::from(!may_be_two));
            written.map(|&file| Effect::Writes(file.clone())).collect()
        }
        "awk" | "gawk" | "mawk" => awk(args),
        "sed" => sed(args),
        "find" => find(args),
        "fd" | "fdfind" => {
            let runs_command = |word: &Word| is_listed("-x -X --exec --exec-batch", &word.text);
            match args.0.iter().position(runs_command).map(|index| &args.0[index + 1..]) {
                Some(command) => {
                    vec![Effect::Runs(
                        [command, &[Word::placeholder("./", WordKind::Unknown)]].concat(),
                    )]
                }
                None => unless("-x -X --exec-batch"),
            }
        }
        _ => return None,
    })
}

fn only_prints_version(name: &str, args: Args<'_>) -> bool {
    let [flag] = args.0 else { return false };
    is_listed("--version -version -V", &flag.text) || (name == "node" && flag.is("-v"))
}

fn awk(args: Args<'_>) -> Vec<Effect> {
    let (flags, rest) = args.split("-F -v");
    let has_only_plain_flags = flags.0.iter().all(|word| {
        !word.is_flag()
            || word.text.starts_with("-F")
            || word.text.starts_with("-v")
            || word.is("--")
    });
    let program = rest.0.first().and_then(Word::literal);
    let calls_system = program.is_some_and(|program| program.contains("system"));

    let mut effects =
        needs_medium_if(!has_only_plain_flags || calls_system, ARGUMENT_WRITES_OR_RUNS);
    if !program.is_some_and(awk_only_prints) {
        effects.push(Effect::MayDoMore("its program could write or run something"));
    }
    effects
}

fn awk_only_prints(program: &str) -> bool {
    let redirects = program.split_once("print").is_some_and(|(_, rest)| rest.contains('>'));
    !redirects
        && !["getline", "|", "@"].iter().any(|token| program.replace("||", "").contains(token))
}

fn sed(args: Args<'_>) -> Vec<Effect> {
    let mut scripts = args.values("-e --expression");
    let mut files = args.operands("-e --expression -l");
    // BSD's `-i ''` has an empty suffix as a word of its own.
    files.retain(|file| !file.is(""));
    if scripts.is_empty() && !files.is_empty() {
        scripts.push(files.remove(0).clone());
    }

    let mut effects = reads_unless(args, "-f --file");
    for script in &scripts {
        match script.literal() {
            Some(text) => effects
                .extend(needs_medium_if(sed_only_prints(text).is_none(), ARGUMENT_WRITES_OR_RUNS)),
            None => effects.push(COMPUTED_ARGUMENT),
        }
    }
    if args.has("-i --in-place") {
        effects.extend(files.into_iter().cloned().map(Effect::Writes));
    }
    effects
}

/// Returns `Some` if `script` has no command that writes a file or runs a program.
fn sed_only_prints(mut script: &str) -> Option<()> {
    // Returns the text after the next unescaped `delimiter`.
    fn skip_past(text: &str, delimiter: char) -> Option<&str> {
        let mut is_escaped = false;
        let (part, rest) = text.split_once(|character| {
            let ends = character == delimiter && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            ends
        })?;
        // A delimiter inside a bracket expression may be an ordinary character.
        let part = part.replace("\\[", "");
        (part.rfind('[') <= part.rfind(']')).then_some(rest)
    }

    loop {
        script = script.trim_start_matches(|character: char| {
            character.is_ascii_digit() || " \t\n;,$+~!{}Ipdq=nNgGhHxlDP".contains(character)
        });
        let mut characters = script.chars();
        script = match characters.next() {
            None => return Some(()),
            Some('/') => skip_past(characters.as_str(), '/')?,
            Some('a' | 'i' | 'c') => script.split_once('\n').map_or("", |(_, rest)| rest),
            Some('s' | 'y') => {
                let delimiter = characters.next()?;
                let flags = skip_past(skip_past(characters.as_str(), delimiter)?, delimiter)?;
                flags.trim_start_matches(|character: char| {
                    character.is_ascii_digit() || "gpiImM".contains(character)
                })
            }
            Some(_) => return None,
        };
    }
}

fn find(args: Args<'_>) -> Vec<Effect> {
    let roots = args.0.iter().skip_while(|word| is_listed("-H -L -P", &word.text));
    let mut roots =
        Vec::from_iter(roots.take_while(|word| !word.is_flag() && !word.is("(") && !word.is("!")));
    let here = Word::new(".");
    if roots.is_empty() {
        roots.push(&here);
    }
    let found = |root: &Word| match root.literal() {
        Some(root) => Word::placeholder(&format!("{root}/"), WordKind::Unknown),
        None => Word::placeholder("./", WordKind::Unknown),
    };

    let mut effects = Vec::new();
    let mut words = args.0.iter();
    while let Some(word) = words.next() {
        match word.literal() {
            Some("-delete") => {
                effects.extend(roots.iter().map(|root| Effect::Removes(found(root))))
            }
            Some("-fprint" | "-fprint0" | "-fprintf" | "-fls") => {
                effects.extend(words.next().cloned().map(Effect::Writes));
            }
            Some("-exec" | "-execdir" | "-ok" | "-okdir") => {
                let command = Vec::from_iter(
                    words.by_ref().take_while(|word| !word.is(";") && !word.is("+")),
                );
                for root in &roots {
                    let filled = command
                        .iter()
                        .map(|&word| if word.is("{}") { found(root) } else { word.clone() });
                    effects.push(Effect::Runs(filled.collect()));
                }
            }
            Some("-name" | "-iname" | "-path" | "-newer")
                if words.clone().next().is_some_and(|word| word.kind < WordKind::Split) =>
            {
                words.next();
            }
            _ if word.may_be_any_flag() => effects.push(COMPUTED_ARGUMENT),
            _ => {}
        }
    }
    effects
}
