//! What well-known programs do with their arguments.
//!
//! Any other program is left to the sandbox: at `medium` it can do what a build can, and below that
//! it can only read.

mod args;
mod files;
mod git;
mod read_only;
mod role;
mod unconfined;
mod wrappers;

use std::path::Path;

use troupe_core::Autonomy;

use self::args::Args;
pub(crate) use self::git::GitLimits;
pub(crate) use self::role::role_after;
use crate::shell::{Word, WordKind};

/// The folders in which a program can be trusted to be what its name says.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Package managers and build tools, which may download what a project depends on.
const PACKAGE_TOOLS: &str = "cargo rustup npm npx pnpm pnpx yarn corepack bun bunx deno pip pip3 pipx uv uvx poetry pipenv pdm \
    hatch tox nox conda mamba micromamba pixi go mvn mvnw gradle gradlew sbt lein dotnet nuget gem bundle composer mix \
    rebar3 cabal stack opam dune swift pod dart flutter zig conan vcpkg make gmake cmake meson ninja bazel bazelisk \
    turbo nx lerna";
const ARGUMENT_WRITES_OR_RUNS: &str = "one of its arguments writes or runs something";
const COMPUTED_ARGUMENT: Effect =
    Effect::MayDoMore("an argument that is computed could make it write or run something");

/// One thing that running a program does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// The program needs this level, for this reason.
    Needs(Autonomy, &'static str),
    /// The program runs unknown code.
    RunsCode,
    /// The program is a package manager or build tool. It runs unknown code, and is useless without
    /// writes.
    Builds,
    /// The program only reads, unless something computed at run time makes it do more. Holds the
    /// reason.
    MayDoMore(&'static str),
    Writes(Word),
    /// The program removes a file, or a folder with its contents.
    Removes(Word),
    /// The program runs another program, with these arguments.
    Runs(Vec<Word>),
    /// The program runs this text as shell commands.
    RunsShellText(Word),
    Sets {
        name: String,
        exported: bool,
    },
    ChangesFolder(Word),
    /// The program writes the files that differ between revisions, given as arguments of
    /// `git diff-tree`.
    ChecksOut(Vec<String>),
    /// What the program runs cannot be determined, for this reason.
    Opaque(&'static str),
}

impl Effect {
    /// The level that an allow rule for the program grants because of this effect.
    pub(crate) fn level(&self) -> Autonomy {
        match self {
            Self::Needs(level, _) => *level,
            Self::RunsCode | Self::Builds => Autonomy::Medium,
            Self::Writes(_) | Self::Removes(_) => Autonomy::Low,
            _ => Autonomy::ReadOnly,
        }
    }
}

/// Whether `name` is a package manager or build tool, with or without a version or an extension.
pub fn is_package_tool(name: &str) -> bool {
    is_listed(PACKAGE_TOOLS, name.split('.').next().unwrap_or(name).trim_end_matches("-cli"))
}

/// Lists what `program` does with `args`.
pub(crate) fn effects(program: &Word, args: &[Word], limits: GitLimits) -> Vec<Effect> {
    let Some(name) = name(program) else {
        let is_in_project = program.kind != WordKind::Literal
            && program.source.trim_start_matches('"').starts_with("./");
        return vec![if is_in_project {
            Effect::RunsCode
        } else {
            Effect::Opaque("the name of its program is computed; write it out")
        }];
    };

    let args = Args(args);
    let mut effects = match name {
        "git" => git::effects(args, limits),
        _ => read_only::effects(name, args)
            .or_else(|| files::effects(name, args))
            .or_else(|| wrappers::effects(name, args))
            .unwrap_or(vec![Effect::RunsCode]),
    };

    effects.extend(
        unconfined::reason_for_high(name, args).map(|why| Effect::Needs(Autonomy::High, why)),
    );
    if !is_system_program(program) {
        effects.push(Effect::RunsCode);
    }
    if is_package_tool(name) {
        for effect in &mut effects {
            if *effect == Effect::RunsCode {
                *effect = Effect::Builds;
            }
        }
    }
    effects
}

/// The arguments that may name files whose content `program` reads.
pub(crate) fn inputs<'a>(program: &Word, args: &'a [Word]) -> Vec<&'a Word> {
    let search_pattern = match program.text.as_str() {
        "echo" | "printf" | "test" | "basename" | "dirname" => return Vec::new(),
        "git"
            if is_listed("check-ignore commit", Args(args).first().0)
                && !Args(args).has("-F --file") =>
        {
            return Vec::new();
        }
        "grep" | "rg" if !Args(args).has("-e -f --regexp --file") => {
            Args(args).operands("").first().copied()
        }
        _ => None,
    };
    let is_literal_pattern = |arg: &Word| {
        search_pattern
            .is_some_and(|pattern| std::ptr::eq(arg, pattern) && pattern.kind == WordKind::Literal)
    };
    args.iter().filter(|arg| !is_literal_pattern(arg)).collect()
}

/// The file name of `program`, if it is known.
pub(crate) fn name(program: &Word) -> Option<&str> {
    if let Some(path) = program.literal() {
        return path.rsplit('/').next();
    }

    // In `"$VIRTUAL_ENV/bin/python"`, the folder is computed but the name is not.
    let (_, name) = program.source.rsplit_once('/')?;
    let name = name.trim_end_matches('"');
    let is_plain =
        name.chars().all(|character| character.is_alphanumeric() || "_-.+".contains(character));
    (is_plain && !name.is_empty()).then_some(name)
}

/// Whether `program` is the system's program of that name, rather than a file in the project.
pub(crate) fn is_system_program(program: &Word) -> bool {
    let folder = program.literal().and_then(|path| Path::new(path).parent());
    folder.is_some_and(|folder| {
        folder == Path::new("") || SYSTEM_FOLDERS.iter().any(|system| folder == *system)
    })
}

/// Whether setting the variable `name` cannot change which code a program runs.
pub(crate) fn is_harmless_variable(name: &str, exported: bool) -> bool {
    const HARMLESS: &str = "LANG LANGUAGE TZ IFS NO_COLOR FORCE_COLOR CLICOLOR TERM COLUMNS LINES CI DEBUG \
                            PAGER GIT_PAGER RUST_LOG RUST_BACKTRACE NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE";
    // The shell itself uses the variables with these prefixes, or they are already exported.
    const SENSITIVE_PREFIXES: &str = "PATH HOME PWD ENV SHELL BASH CDPATH PS4 EXECIGNORE GLOBIGNORE OPTIND RANDOM SRANDOM \
                          SECONDS HISTCMD TMPDIR LD_ DYLD_ GIT_ XDG_ RIPGREP_ EDITOR VISUAL";
    if name.starts_with("LC_") || is_listed(HARMLESS, name) {
        return true;
    }
    !exported && !SENSITIVE_PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix))
}

/// Whether `name` is in the space-separated `list`.
pub(crate) fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

fn needs_medium_if(condition: bool, why: &'static str) -> Vec<Effect> {
    Vec::from_iter(condition.then_some(Effect::Needs(Autonomy::Medium, why)))
}

/// The effects of a program that only reads unless it is given one of `flags`.
fn reads_unless(args: Args<'_>, flags: &str) -> Vec<Effect> {
    if args.has(flags) {
        vec![Effect::Needs(Autonomy::Medium, ARGUMENT_WRITES_OR_RUNS)]
    } else if args.may_have(flags) {
        vec![COMPUTED_ARGUMENT]
    } else {
        vec![]
    }
}
