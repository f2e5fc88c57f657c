//! Programs that change the files that they are given, and do nothing else.

use troupe_core::Autonomy;

use super::{Args, Effect, needs_medium_if};
use crate::shell::Word;

const LINKS: &str = "a link can lead a later write elsewhere";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let each = |effect: fn(Word) -> Effect, words: &[&Word]| {
        Vec::from_iter(words.iter().map(|&it| effect(it.clone())))
    };
    let mut effects = match name {
        "tee" => return Some(each(Effect::Writes, &args.operands(""))),
        "mktemp" if args.operands("").is_empty() && !args.has("-p --tmpdir") => vec![],
        "mkdir" => each(Effect::Writes, &args.operands("-m --mode")),
        "touch" => each(Effect::Writes, &args.operands("-d -r -t --date --reference")),
        "truncate" => each(Effect::Writes, &args.operands("-s -r --size --reference")),
        "rm" | "rmdir" | "unlink" => each(Effect::Removes, &args.operands("")),
        "chmod" | "chown" | "chgrp" => {
            // A mode such as `-x` looks like a flag.
            let has_no_mode = args.has("--reference") || name == "chmod" && args.has("-r -w -x");
            each(
                Effect::Writes,
                args.operands("").get(usize::from(!has_no_mode)..).unwrap_or_default(),
            )
        }
        "cp" | "mv" | "ln" => {
            let mut sources = args.operands("-t -S --target-directory --suffix");
            let folder = args.values("-t --target-directory").pop();
            let target = folder.or_else(|| sources.pop().cloned());
            let mut effects =
                needs_medium_if(name == "ln" || args.has("-l -s --link --symbolic-link"), LINKS);
            effects.extend(each(Effect::Removes, if name == "mv" { &sources } else { &[] }));
            if let Some(target) = target {
                // If that is a folder, each source lands in it under its own name.
                let names = sources
                    .iter()
                    .filter_map(|it| it.literal()?.trim_end_matches('/').rsplit('/').next());
                let inside = names
                    .filter(|_| target.literal().is_some())
                    .map(|name| Word { text: format!("{}/{name}", target.text), ..target.clone() });
                effects.extend(inside.chain([target.clone()]).map(Effect::Writes));
            }
            effects
        }
        _ => return None,
    };
    effects.push(Effect::Needs(Autonomy::Low, "it changes files"));
    Some(effects)
}
