//! What well-known programs do with their arguments.
//!
//! Any other program is left to the sandbox: at `medium` it can do what a build can, and below that it can
//! only read.

mod args;
mod files;
mod git;
mod outward;
mod reading;
mod wrappers;

use std::path::Path;

use troupe_core::Autonomy;

use self::args::Args;
pub(crate) use self::git::GitBounds;
use crate::shell::{Kind, Word};

/// Where a program is what its name says.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Package managers and build tools, which may download what a project depends on.
const PACKAGE_TOOLS: &str = "cargo rustup npm npx pnpm pnpx yarn corepack bun bunx deno pip pip3 pipx uv uvx poetry pipenv pdm \
    hatch tox nox conda mamba micromamba pixi go mvn mvnw gradle gradlew sbt lein dotnet nuget gem bundle composer mix \
    rebar3 cabal stack opam dune swift pod dart flutter zig conan vcpkg make gmake cmake meson ninja bazel bazelisk \
    turbo nx lerna";
const BY_FLAG: &str = "one of its arguments writes or runs something";
const COMPUTED: Effect =
    Effect::MayDoMore("an argument that is computed could make it write or run something");

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// This level, for this reason.
    Needs(Autonomy, &'static str),
    /// It runs code of which nothing is known.
    RunsCode,
    /// It does that as a package manager or a build tool, which is of no use without writes.
    Builds,
    /// It reads, unless what is known only when it runs makes it do more, for this reason.
    MayDoMore(&'static str),
    Writes(Word),
    /// A file, or a folder with all that is in it.
    Removes(Word),
    /// Another program, with its arguments.
    Runs(Vec<Word>),
    /// Text, as shell commands.
    Interprets(Word),
    Sets {
        name: String,
        exported: bool,
    },
    ChangesFolder(Word),
    /// It writes the files that differ between revisions, given as `git diff-tree` takes them.
    ChecksOut(Vec<String>),
    /// It cannot be told what it runs, for this reason.
    Hides(&'static str),
}

impl Effect {
    /// The level that a rule for its program allows.
    pub(crate) fn level(&self) -> Autonomy {
        match self {
            Self::Needs(level, _) => *level,
            Self::RunsCode | Self::Builds => Autonomy::Medium,
            Self::Writes(_) | Self::Removes(_) => Autonomy::Low,
            _ => Autonomy::ReadOnly,
        }
    }
}

/// Whether `name` is that of a package manager or a build tool, with or without a version or an extension.
pub fn is_package_tool(name: &str) -> bool {
    listed(PACKAGE_TOOLS, name.split('.').next().unwrap_or(name).trim_end_matches("-cli"))
}

/// What `program` does.
pub(crate) fn effects(program: &Word, args: &[Word], bounds: GitBounds) -> Vec<Effect> {
    let Some(name) = name(program) else {
        let is_projects = program.kind != Kind::Literal
            && program.source.trim_start_matches('"').starts_with("./");
        return vec![if is_projects {
            Effect::RunsCode
        } else {
            Effect::Hides("the name of its program is computed; write it out")
        }];
    };
    let args = Args(args);
    let mut effects = match name {
        "git" => git::effects(args, bounds),
        _ => reading::effects(name, args)
            .or_else(|| files::effects(name, args))
            .or_else(|| wrappers::effects(name, args))
            .unwrap_or(vec![Effect::RunsCode]),
    };
    effects.extend(outward::reason(name, args).map(|why| Effect::Needs(Autonomy::High, why)));
    if !is_by_name(program) {
        effects.push(Effect::RunsCode);
    }
    if is_package_tool(name) {
        effects
            .iter_mut()
            .filter(|effect| **effect == Effect::RunsCode)
            .for_each(|effect| *effect = Effect::Builds);
    }
    effects
}

/// The arguments that may name files whose content it reads.
pub(crate) fn inputs<'a>(program: &Word, args: &'a [Word]) -> Vec<&'a Word> {
    let mut inputs = Vec::from_iter(args);
    let text = match program.text.as_str() {
        "echo" | "printf" | "test" | "basename" | "dirname" => return Vec::new(),
        "git"
            if listed("check-ignore commit", Args(args).first().0)
                && !Args(args).has("-F --file") =>
        {
            return Vec::new();
        }
        "grep" | "rg" if !Args(args).has("-e -f --regexp --file") => {
            Args(args).operands("").first().copied()
        }
        _ => None,
    };
    inputs.retain(|it| {
        text.is_none_or(|text| !std::ptr::eq(*it, text) || text.kind != Kind::Literal)
    });
    inputs
}

/// The last part of its path.
pub(crate) fn name(program: &Word) -> Option<&str> {
    // As in `"$VIRTUAL_ENV/bin/python"`, whose folder does not change what it is.
    let written = || program.source.rsplit_once('/').map(|(_, name)| name.trim_end_matches('"'));
    let is_plain = |name: &&str| name.chars().all(|it| it.is_alphanumeric() || "_-.+".contains(it));
    match program.literal() {
        Some(path) => path.rsplit('/').next(),
        None => written().filter(|name| !name.is_empty()).filter(is_plain),
    }
}

/// Whether it is the system's program of that name, and not a file of the project's.
pub(crate) fn is_by_name(program: &Word) -> bool {
    let folder = program.literal().and_then(|path| Path::new(path).parent());
    folder
        .is_some_and(|it| it == Path::new("") || SYSTEM_FOLDERS.iter().any(|system| it == *system))
}

/// Whether setting it cannot change which code a program runs.
pub(crate) fn is_harmless_variable(name: &str, exported: bool) -> bool {
    const HARMLESS: &str = "LANG LANGUAGE TZ IFS NO_COLOR FORCE_COLOR CLICOLOR TERM COLUMNS LINES CI DEBUG \
                            PAGER GIT_PAGER RUST_LOG RUST_BACKTRACE NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE";
    // The shell heeds these, or has them exported already.
    const POTENT: &str = "PATH HOME PWD ENV SHELL BASH CDPATH PS4 EXECIGNORE GLOBIGNORE OPTIND RANDOM SRANDOM \
                          SECONDS HISTCMD TMPDIR LD_ DYLD_ GIT_ XDG_ RIPGREP_ EDITOR VISUAL";
    if name.starts_with("LC_") || listed(HARMLESS, name) {
        return true;
    }
    !exported && !POTENT.split_whitespace().any(|start| name.starts_with(start))
}

pub(crate) fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}

fn needs_medium_if(condition: bool, why: &'static str) -> Vec<Effect> {
    Vec::from_iter(condition.then_some(Effect::Needs(Autonomy::Medium, why)))
}

/// For a program that only reads unless it has one of `flags`.
fn reads_unless(args: Args<'_>, flags: &str) -> Vec<Effect> {
    match args.has(flags) {
        true => needs_medium_if(true, BY_FLAG),
        false => Vec::from_iter(args.may_have(flags).then_some(COMPUTED)),
    }
}
