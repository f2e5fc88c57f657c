//! Programs that only read, unless a flag makes them do more.

use super::{Args, BY_FLAG, COMPUTED, Effect, listed, needs_medium_if, reads_unless};
use crate::shell::{Kind, Word};

/// No argument makes one of these write or run anything.
const HARMLESS: &str = ": arch b2sum base32 base64 basename bc break cal cat cksum cmp column comm continue cut \
    df diff diff3 dirname du echo egrep exit expand expr factor false fgrep fmt fold free getconf grep groups \
    head hexdump id join jq locale ls lsof md5sum nl nproc numfmt od paste pgrep printenv ps pwd readlink \
    realpath return rev seq sha1sum sha256sum sha512sum shasum shift shopt sleep stat strings sw_vers tac tail tr \
    true tsort tty type ulimit umask uname unexpand uptime wc whereis which whoami yes zcat";
/// These say their version without running anything of the project's.
const VERSIONED: &str =
    "bash cargo cc clang cmake gcc go java make node npm python python3 ruby rustc";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let unless = |flags| reads_unless(args, flags);
    let writing = |flags| args.values(flags).into_iter().map(Effect::Writes);
    Some(match name {
        _ if listed(HARMLESS, name) => vec![],
        _ if listed(VERSIONED, name)
            && matches!(args.0, [only] if listed("--version -version -V", &only.text) || name == "node" && only.is("-v")) =>
        {
            vec![]
        }
        "rg" => unless("--pre --hostname-bin"),
        "date" => needs_medium_if(args.may_have("-s --set"), BY_FLAG),
        "iconv" => unless("-o --output"),
        "gzip" | "gunzip" | "xz" | "zstd" if args.has("-c --stdout") => vec![COMPUTED],
        "mapfile" | "readarray" => vec![COMPUTED],
        "file" => unless("-C --compile"),
        "hostname" => needs_medium_if(!args.operands("").is_empty() || args.has("-F"), BY_FLAG),
        "set" => unless("-k"),
        "printf" => needs_medium_if(Args(&args.0[..args.0.len().min(1)]).may_have("-v"), BY_FLAG),
        "test" => needs_medium_if(args.0.iter().any(|it| it.is("-v") || it.is("-R")), BY_FLAG),
        "wait" => needs_medium_if(args.has("-p"), BY_FLAG),
        "read" => {
            let set = |name: &Word| match name.literal().filter(|it| !it.contains('[')) {
                Some(name) => Effect::Sets { name: name.into(), exported: false },
                None => Effect::RunsCode,
            };
            args.operands("-d -i -n -N -p -t -u").into_iter().map(set).collect()
        }
        "cd" | "pushd" | "popd" => {
            let folder = args.operands("").first().copied().filter(|it| !it.is("-")).cloned();
            vec![Effect::ChangesFolder(folder.unwrap_or(Word::supplied("", Kind::Unknown)))]
        }
        "sort" => unless("--compress-program").into_iter().chain(writing("-o --output")).collect(),
        "tree" => unless("-R").into_iter().chain(writing("-o")).collect(),
        "uniq" | "xxd" => {
            let files =
                args.operands(if name == "uniq" { "-f -s -w" } else { "-c -g -l -n -o -s" });
            let may_be_two =
                files.first().is_some_and(|it| matches!(it.kind, Kind::Glob | Kind::Split));
            let written = files.iter().skip(usize::from(!may_be_two));
            written.map(|&it| Effect::Writes(it.clone())).collect()
        }
        "awk" | "gawk" | "mawk" => {
            let (flags, rest) = args.split("-F -v");
            let is_plain = flags.0.iter().all(|it| {
                !it.is_flag()
                    || it.text.starts_with("-F")
                    || it.text.starts_with("-v")
                    || it.is("--")
            });
            let program = rest.0.first().and_then(Word::literal);
            let mut effects = needs_medium_if(
                !is_plain || program.is_some_and(|it| it.contains("system")),
                BY_FLAG,
            );
            effects.extend(
                (!program.is_some_and(awk_only_prints))
                    .then_some(Effect::MayDoMore("its program could write or run something")),
            );
            effects
        }
        "sed" => sed(args),
        "find" => find(args),
        "fd" | "fdfind" => {
            let runs = |it: &Word| listed("-x -X --exec --exec-batch", &it.text);
            match args.0.iter().position(runs).map(|index| &args.0[index + 1..]) {
                Some(command) => {
                    vec![Effect::Runs([command, &[Word::supplied("./", Kind::Unknown)]].concat())]
                }
                None => unless("-x -X --exec-batch"),
            }
        }
        _ => return None,
    })
}

fn awk_only_prints(program: &str) -> bool {
    let redirects = program.split_once("print").is_some_and(|(_, rest)| rest.contains('>'));
    !redirects && !["getline", "|", "@"].iter().any(|it| program.replace("||", "").contains(it))
}

fn sed(args: Args<'_>) -> Vec<Effect> {
    let (mut scripts, mut files) =
        (args.values("-e --expression"), args.operands("-e --expression -l"));
    // BSD's `-i ''` has an empty suffix as a word of its own.
    files.retain(|it| !it.is(""));
    if scripts.is_empty() && !files.is_empty() {
        scripts.push(files.remove(0).clone());
    }
    let mut effects = reads_unless(args, "-f --file");
    for script in &scripts {
        effects.extend(
            script.literal().map_or(vec![COMPUTED], |it| {
                needs_medium_if(sed_only_prints(it).is_none(), BY_FLAG)
            }),
        );
    }
    if args.has("-i --in-place") {
        effects.extend(files.into_iter().cloned().map(Effect::Writes));
    }
    effects
}

/// Succeeds if `script` has no command that writes a file or runs a program.
fn sed_only_prints(mut script: &str) -> Option<()> {
    // Gives what follows the next `delimiter` that is not escaped.
    fn past(text: &str, delimiter: char) -> Option<&str> {
        let mut is_escaped = false;
        let (part, rest) = text.split_once(|it| {
            let ends = it == delimiter && !is_escaped;
            is_escaped = it == '\\' && !is_escaped;
            ends
        })?;
        // Inside brackets a delimiter may not be one.
        let part = part.replace("\\[", "");
        (part.rfind('[') <= part.rfind(']')).then_some(rest)
    }
    loop {
        script = script.trim_start_matches(|it: char| {
            it.is_ascii_digit() || " \t\n;,$+~!{}Ipdq=nNgGhHxlDP".contains(it)
        });
        let mut characters = script.chars();
        script = match characters.next() {
            None => return Some(()),
            Some('/') => past(characters.as_str(), '/')?,
            Some('a' | 'i' | 'c') => script.split_once('\n').map_or("", |(_, rest)| rest),
            Some('s' | 'y') => {
                let delimiter = characters.next()?;
                let flags = past(past(characters.as_str(), delimiter)?, delimiter)?;
                flags.trim_start_matches(|it: char| it.is_ascii_digit() || "gpiImM".contains(it))
            }
            Some(_) => return None,
        };
    }
}

fn find(args: Args<'_>) -> Vec<Effect> {
    let roots = args.0.iter().skip_while(|it| listed("-H -L -P", &it.text));
    let mut roots =
        Vec::from_iter(roots.take_while(|it| !it.is_flag() && !it.is("(") && !it.is("!")));
    let here = Word::new(".");
    roots.extend(roots.is_empty().then_some(&here));
    let found = |root: &Word| match root.literal() {
        Some(root) => Word::supplied(&format!("{root}/"), Kind::Unknown),
        None => Word::supplied("./", Kind::Unknown),
    };
    let (mut effects, mut words) = (Vec::new(), args.0.iter());
    while let Some(word) = words.next() {
        match word.literal() {
            Some("-delete") => {
                effects.extend(roots.iter().map(|root| Effect::Removes(found(root))))
            }
            Some("-fprint" | "-fprint0" | "-fprintf" | "-fls") => {
                effects.extend(words.next().cloned().map(Effect::Writes));
            }
            Some("-exec" | "-execdir" | "-ok" | "-okdir") => {
                let command =
                    Vec::from_iter(words.by_ref().take_while(|it| !it.is(";") && !it.is("+")));
                for root in &roots {
                    let filled = command
                        .iter()
                        .map(|&it| if it.is("{}") { found(root) } else { it.clone() });
                    effects.push(Effect::Runs(filled.collect()));
                }
            }
            Some("-name" | "-iname" | "-path" | "-newer")
                if words.clone().next().is_some_and(|it| it.kind < Kind::Split) =>
            {
                words.next();
            }
            _ => effects.extend(word.may_be_any_flag().then_some(COMPUTED)),
        }
    }
    effects
}
