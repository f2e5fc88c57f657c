//! Git, whose sub-commands range from reading to publishing.

use troupe_core::Autonomy;
use troupe_process::is_harmless_git_key;

use super::{Args, Effect, is_listed, needs_medium_if, reads_unless};
use crate::shell::{Word, WordKind};

const GLOBAL_VALUE_FLAGS: &str =
    "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
const READ_ONLY_COMMANDS: &str = "annotate blame cat-file check-attr check-ignore cherry count-objects describe diff \
    diff-files diff-index diff-tree for-each-ref log ls-files ls-tree merge-base name-rev range-diff rev-list \
    rev-parse shortlog show show-branch show-ref status var version whatchanged";
/// The flags with which `branch` and `tag` only list.
const LISTING_FLAGS: &str = "-a -r -v -vv -av -avv -l -n -i --all --remotes --verbose --list --show-current --contains \
    --no-contains --merged --no-merged --points-at --sort --format --color --no-color --column --no-column";
const CHANGES_REPOSITORY: Effect = Effect::Needs(Autonomy::Medium, "it changes the repository");

/// The limits that confinement puts on git. Git does not stop at a file that it cannot write, so a
/// command that goes beyond them would be left half done.
#[derive(Clone, Copy, Default)]
pub(crate) struct GitLimits {
    /// Git can write only part of the checkout.
    pub(crate) is_limited_to_subfolder: bool,
}

impl GitLimits {
    /// Says why `command` cannot work within these limits, or returns `None` if it can.
    fn conflict(self, command: &str, args: Args<'_>) -> Option<&'static str> {
        let makes_branch =
            is_listed("checkout switch", command) && args.has("-b -B -c -C --create");
        let moves_files = match command {
            "checkout" | "switch" => {
                let is_new_here = makes_branch && args.operands("").len() == 1;
                !is_new_here && !args.0.iter().any(|word| word.is("--") || word.is("."))
            }
            "reset" => args.has("--hard --merge --keep"),
            _ => is_listed("am bisect cherry-pick merge pull rebase revert stash", command),
        };
        (self.is_limited_to_subfolder && moves_files)
            .then_some("it changes the whole checkout, of which the project is only a part")
    }
}

pub(super) fn effects(args: Args<'_>, limits: GitLimits) -> Vec<Effect> {
    let (options, rest) = args.split(GLOBAL_VALUE_FLAGS);
    let (command, args) = rest.first();
    let settings = options.values("-c --config-env");

    let is_cosmetic = |word: &Word| {
        let key = word.text.to_lowercase();
        key.starts_with("color.") || key.starts_with("core.quotepath=") || key == "core.pager=cat"
    };
    let may_be_alias = |word: &Word| {
        word.text.to_lowercase().starts_with("alias.")
            || (word.literal().is_none() && !word.text.contains('='))
    };
    if settings.iter().any(may_be_alias)
        || rest.0.first().is_some_and(|word| word.literal().is_none())
    {
        return vec![Effect::Opaque("it is not known which of git's commands it runs")];
    }

    let mut effects = subcommand_effects(command, args);
    if effects.iter().any(|effect| matches!(effect, Effect::Needs(..))) {
        effects
            .extend(limits.conflict(command, args).map(|why| Effect::Needs(Autonomy::High, why)));
        if options.values("-C --work-tree --git-dir").is_empty() {
            effects.extend(compared_revisions(command, args).map(Effect::ChecksOut));
        }
        let writes_inside = |folder: Word| {
            Effect::Writes(Word {
                kind: WordKind::Unknown,
                text: folder.text.clone() + "/",
                ..folder
            })
        };
        effects.extend(options.values("-C --work-tree").into_iter().map(writes_inside));
    }

    let sets_programs = !settings.iter().all(is_cosmetic) || options.has("--exec-path");
    effects.extend(needs_medium_if(sets_programs, "git's settings can name programs to run"));
    effects
}

/// The arguments with which `git diff-tree` lists the files that `command` would write, if they are
/// known.
fn compared_revisions(command: &str, args: Args<'_>) -> Option<Vec<String>> {
    if args.0.iter().any(|word| word.is("--")) {
        return None;
    }

    let value_flags =
        if command == "reset" { "" } else { "-b -B -c -C -m -s -X -x --message --strategy" };
    let operands = args.operands(value_flags);
    let [operand, ..] = operands[..] else { return None };
    let revision = match operand.literal()? {
        "-" => "@{-1}",
        revision if revision.starts_with('-') => return None,
        revision => revision,
    };

    let parent = format!("{revision}^");
    let compared: &[&str] = match command {
        "checkout" | "switch" if operands.len() == 1 => &["HEAD", revision],
        "reset" if args.has("--hard --merge --keep") => &["HEAD", revision],
        "rebase" => &["HEAD", revision],
        "merge" => &["--merge-base", "HEAD", revision],
        "cherry-pick" | "revert" => &[&parent, revision],
        _ => return None,
    };
    Some(compared.iter().map(|word| (*word).into()).collect())
}

fn subcommand_effects(command: &str, args: Args<'_>) -> Vec<Effect> {
    let (action, rest) = args.split("").1.first();
    let reads_if = |only_reads: bool| if only_reads { vec![] } else { vec![CHANGES_REPOSITORY] };
    match command {
        "" => vec![],
        "push" | "send-email" | "send-pack" => vec![Effect::Needs(Autonomy::High, "it publishes")],
        "lfs" if action == "push" => vec![Effect::Needs(Autonomy::High, "it publishes")],
        _ if is_listed(READ_ONLY_COMMANDS, command) => match args.values("--output").pop() {
            Some(file) => vec![Effect::Writes(file)],
            None => reads_unless(args, "--output"),
        },
        "grep" => reads_unless(args, "-O --open-files-in-pager"),
        "clean" => reads_if(args.has("-n --dry-run") && !args.has("-e --exclude --no-dry-run")),
        "rm" | "mv" => args
            .operands("")
            .into_iter()
            .filter(|word| !word.is(".") && !args.has("--cached"))
            .cloned()
            .map(Effect::Removes)
            .chain([CHANGES_REPOSITORY])
            .collect(),
        "branch" | "tag" => {
            let mut flags = args.0.iter().filter(|word| word.is_flag());
            let only_lists = flags.all(|word| {
                is_listed(LISTING_FLAGS, word.text.split('=').next().unwrap_or_default())
            });
            let value_flags =
                "--contains --no-contains --merged --no-merged --points-at --sort --format";
            reads_if(only_lists && (args.operands(value_flags).is_empty() || args.has("-l --list")))
        }
        "stash" | "notes" => {
            reads_if(is_listed("list show", args.first().0) && !rest.has("--output"))
        }
        "worktree" => reads_if(action == "list"),
        "remote" if is_listed("add set-url rename remove rm", action) => {
            vec![Effect::Needs(Autonomy::High, "it changes git's settings")]
        }
        "remote" => reads_if(args.operands("").is_empty() || action == "get-url"),
        "reflog" => {
            reads_if(!is_listed("expire delete drop write", action) && !args.may_have("--output"))
        }
        "symbolic-ref" => reads_if(args.operands("").len() == 1 && !args.has("-d --delete")),
        "config" => config(args),
        "submodule" if action == "foreach" => {
            vec![CHANGES_REPOSITORY, super::wrappers::runs_joined(rest.split("").1)]
        }
        "submodule" => reads_if(args.0.is_empty() || is_listed("status summary", action)),
        "bisect" if action == "run" => vec![CHANGES_REPOSITORY, Effect::Runs(rest.0.to_vec())],
        "rebase" => args
            .values("-x --exec")
            .into_iter()
            .map(Effect::RunsShellText)
            .chain([CHANGES_REPOSITORY])
            .collect(),
        _ => vec![CHANGES_REPOSITORY],
    }
}

/// The effects of `git config`. A setting outlasts the run, and the user's own git would run any
/// program that it names.
fn config(args: Args<'_>) -> Vec<Effect> {
    let mut operands = args.operands("-f --file --type --default");
    let action = operands.first().and_then(|word| word.literal()).unwrap_or_default();
    let changes = args.may_have(
        "-e --edit --unset --unset-all --add --replace-all --rename-section --remove-section",
    );
    let only_gets = is_listed("get list", action)
        || args.has("--get --get-all --get-regexp")
        || (operands.len() < 2 && action != "edit");
    if only_gets && !changes {
        return vec![];
    }

    operands.retain(|word| !word.is("set") && !word.is("unset"));
    let is_harmless =
        operands.first().and_then(|key| key.literal()).is_some_and(is_harmless_git_key);
    if is_harmless && !args.has("--global --system -f --file") {
        vec![CHANGES_REPOSITORY]
    } else {
        vec![Effect::Needs(Autonomy::High, "it changes git's settings")]
    }
}
