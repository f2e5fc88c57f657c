//! Programs that change the files they are given, and do nothing else.

use troupe_core::Autonomy;

use super::{Args, Effect, needs_medium_if};
use crate::shell::Word;

const LINK_REASON: &str = "a link can lead a later write elsewhere";

pub(super) fn effects(name: &str, args: Args<'_>) -> Option<Vec<Effect>> {
    let mut effects = match name {
        "tee" => return Some(effect_on_each(Effect::Writes, &args.operands(""))),
        "mktemp" if args.operands("").is_empty() && !args.has("-p --tmpdir") => vec![],
        "mkdir" => effect_on_each(Effect::Writes, &args.operands("-m --mode")),
        "touch" => effect_on_each(Effect::Writes, &args.operands("-d -r -t --date --reference")),
        "truncate" => effect_on_each(Effect::Writes, &args.operands("-s -r --size --reference")),
        "rm" | "rmdir" | "unlink" => effect_on_each(Effect::Removes, &args.operands("")),
        "chmod" | "chown" | "chgrp" => {
            // A mode such as `-x` looks like a flag.
            let has_no_mode = args.has("--reference") || (name == "chmod" && args.has("-r -w -x"));
            let operands = args.operands("");
            let files = operands.get(usize::from(!has_no_mode)..).unwrap_or_default();
            effect_on_each(Effect::Writes, files)
        }
        "cp" | "mv" | "ln" => copy_effects(name, args),
        _ => return None,
    };
    effects.push(Effect::Needs(Autonomy::Low, "it changes files"));
    Some(effects)
}
fn effect_on_each(effect: fn(Word) -> Effect, words: &[&Word]) -> Vec<Effect> {
    words.iter().map(|&word| effect(word.clone())).collect()
}

/// The effects of `cp`, `mv` or `ln`.
fn copy_effects(name: &str, args: Args<'_>) -> Vec<Effect> {
    let mut sources = args.operands("-t -S --target-directory --suffix");
    let target_folder = args.values("-t --target-directory").pop();
    let target = target_folder.or_else(|| sources.pop().cloned());

    let makes_link = name == "ln" || args.has("-l -s --link --symbolic-link");
    let mut effects = needs_medium_if(makes_link, LINK_REASON);
    if name == "mv" {
        effects.extend(effect_on_each(Effect::Removes, &sources));
    }

    let Some(target) = target else { return effects };
    // If the target is a folder, each source lands in it under its own name.
    if let Some(folder) = target.literal() {
        for source in sources.iter().filter_map(|source| source.literal()) {
            let file_name = source.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            effects.push(Effect::Writes(Word {
                text: format!("{folder}/{file_name}"),
                ..target.clone()
            }));
        }
    }
    effects.push(Effect::Writes(target));
    effects
}
