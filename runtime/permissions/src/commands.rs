//! Judging each part of a shell command, down through the programs that run other programs.

use std::path::{Path, PathBuf};

use troupe_core::Autonomy;

use crate::judge::{Change, Cover, Hearing, Judge, Name};
use crate::programs::{self, Effect};
use crate::rules::Subject;
use crate::shell::{self, Kind, Part, Unreadable, Word};

/// Programs that run programs, one inside the other.
const DEEPEST: usize = 8;
/// Programs in one command, counting those that others run.
const MOST_PROGRAMS: usize = 10_000;
const MOST_MATCHES: usize = 10_000;
/// A write to one of these is no write.
const STREAMS: [&str; 6] =
    ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/dev/fd/63"];

pub(crate) fn hear<'a>(
    hearing: &mut Hearing<'a>,
    text: &str,
    folder: &Path,
    cover: Option<Cover<'a>>,
) {
    Shell { hearing, folder: Some(folder.into()), depth: 0, programs: 0 }.script(text, cover);
}

struct Shell<'h, 'a> {
    hearing: &'h mut Hearing<'a>,
    /// Where it is, unless that is not known.
    folder: Option<PathBuf>,
    depth: usize,
    programs: usize,
}

impl<'a> Shell<'_, 'a> {
    fn script(&mut self, text: &str, cover: Option<Cover<'a>>) {
        self.hearing.restrict(Subject::ShellText(text), &|| format!("`{}`", text.trim()));
        let judge = self.hearing.judge;
        let known = |name: &str| {
            let path = match name {
                // Neither may be what it was, once it is mentioned in another way.
                _ if text.matches(name).count()
                    > text.matches(&format!("${name}")).count()
                        + text.matches(&format!("${{{name}}}")).count() =>
                {
                    None
                }
                "HOME" => judge.places.surroundings.home.as_deref(),
                "TMPDIR" => Some(judge.places.temporary(judge.auto.max(Autonomy::Low))),
                _ => None,
            };
            path?.to_str().map(str::to_owned)
        };
        let parts = match shell::parse(text, &known) {
            Ok(parts) => parts,
            Err(Unreadable(why)) => {
                return self.unreadable(&|| format!("`{}`", text.trim()), why, cover);
            }
        };
        let mut outer = Vec::new();
        for part in parts {
            match part {
                Part::Run(words) => self.run(&words, cover),
                Part::Set { name, exported } => self.set(&name, exported, cover),
                Part::Read(file)
                    if file.text.starts_with("/dev/tcp/") || file.text.starts_with("/dev/udp/") =>
                {
                    self.hearing.doubt(&|| format!("`< {file}`"), "it uses the network", cover);
                }
                Part::Read(file) => self.read(&file),
                Part::Write(file) => self.write(&file, Change::ByCommand, cover),
                Part::Evaluate(why) => {
                    self.hearing.doubt(&|| format!("`{}`", text.trim()), why, cover)
                }
                Part::Enter => outer.push(self.folder.clone()),
                Part::Leave => self.folder = outer.pop().flatten(),
            }
        }
    }

    fn run(&mut self, words: &[Word], cover: Option<Cover<'a>>) {
        let Some((program, args)) = words.split_first() else { return };
        let name = || format!("`{}`", Vec::from_iter(words.iter().map(Word::to_string)).join(" "));
        self.programs += 1;
        if self.depth >= DEEPEST || self.programs > MOST_PROGRAMS {
            return self.unreadable(&name, "it is too intricate", cover);
        }
        self.hearing.restrict(Subject::Command(words), &name);
        programs::inputs(program, args).into_iter().for_each(|arg| self.read(arg));
        let Judge { places, is_confined, .. } = self.hearing.judge;
        let bounds =
            is_confined.then(|| places.git_bounds(self.folder.as_ref().unwrap_or(&places.project)));
        let effects = programs::effects(program, args, bounds.unwrap_or_default());

        // A rule for a program covers what that runs or writes only as far as its own level goes, so
        // allowing `timeout` or `find` allows no more than they.
        let level = effects.iter().map(Effect::level).max().unwrap_or_default();
        let own = self.hearing.allowance(Subject::Command(words)).map(|rule| Cover { rule, level });
        let cover = own.into_iter().chain(cover).max_by_key(|it| it.level);
        let for_files = cover.map(|it| Cover { level: it.level.min(Autonomy::Medium), ..it });

        let (before, stays) = (
            self.folder.clone(),
            ["cd", "pushd", "popd", "eval", "command", "builtin"].contains(&&*program.text),
        );
        self.depth += 1;
        for effect in effects {
            match effect {
                Effect::Needs(level, why) => self.hearing.require(level, &name, why, cover),
                Effect::RunsCode => {
                    self.hearing.has_other_code = true;
                    self.hearing.doubt(&name, "it is not known to only read or edit", cover);
                }
                Effect::Builds => {
                    self.hearing.has_package_tool = true;
                    self.hearing.require(Autonomy::Medium, &name, "it builds or installs", cover);
                }
                Effect::MayDoMore(why) => self.hearing.doubt(&name, why, cover),
                Effect::Writes(file) => self.write(&file, Change::ByCommand, for_files),
                Effect::Removes(file) => self.write(&file, Change::Removal, for_files),
                Effect::Runs(words) => self.run(&words, cover),
                Effect::Interprets(text) => match text.literal() {
                    Some(text) => self.script(text, cover),
                    None => self.unreadable(&name, "the text that it runs is computed", cover),
                },
                Effect::Sets { name, exported } => self.set(&name, exported, cover),
                Effect::ChangesFolder(to) => {
                    self.folder = to.literal().and_then(|to| self.locate(to))
                }
                Effect::ChecksOut(revisions) => {
                    if let Some(folder) = &self.folder {
                        self.hearing.check_out(&name, folder, &revisions);
                    }
                }
                Effect::Hides(why) => self.unreadable(&name, why, cover),
            }
        }
        self.depth -= 1;
        if !stays {
            self.folder = before;
        }
    }

    /// What cannot be read could be anything, so any rule may be about it. The sandbox holds the rest.
    fn unreadable(&mut self, name: Name<'_>, why: &str, cover: Option<Cover<'a>>) {
        self.hearing.restrict(Subject::AnyCommand, name);
        self.hearing.has_other_code = true;
        if !self.hearing.judge.is_confined {
            let why = format!("it cannot be judged, since {why}");
            return self.hearing.require(Autonomy::High, name, &why, None);
        } else if self.hearing.judge.auto < Autonomy::High {
            self.hearing.restrict_unknown_files(name);
        }
        self.hearing.doubt(name, "it cannot be told what it runs", cover);
    }

    fn set(&mut self, name: &str, exported: bool, cover: Option<Cover<'a>>) {
        if !programs::is_harmless_variable(name, exported) {
            self.hearing.doubt(
                &|| format!("setting {name}"),
                "it can change what programs run",
                cover,
            );
        }
    }

    /// Any argument may be a file.
    fn read(&mut self, word: &Word) {
        // As in `--file=.env`, `if=.env` and `HEAD:.env`.
        let value = word.text.find(['=', ':']).map(|index| word.after(index + 1));
        let paths = Vec::from_iter(
            [word].into_iter().chain(&value).flat_map(|word| self.files(word)).flatten(),
        );
        for path in paths.iter().filter(|path| path.symlink_metadata().is_ok()) {
            self.hearing.read(path, true);
        }
    }

    fn write(&mut self, word: &Word, change: Change, cover: Option<Cover<'a>>) {
        if STREAMS.iter().any(|it| word.is(it)) {
            return;
        }
        let files = self.files(word);
        if files.is_none() {
            self.hearing.require(
                Autonomy::Medium,
                &|| format!("writing {word}"),
                "which file that is depends on what runs",
                cover,
            );
        }
        // Whatever it turns out to be, it is in the folder that it starts with.
        let start =
            word.text.split(['*', '?', '[']).next().and_then(|it| Some(it.rsplit_once('/')?.0));
        let folder = start
            .filter(|_| word.kind != Kind::Literal)
            .and_then(|it| self.locate(&format!("{it}/")));
        folder.iter().for_each(|folder| self.hearing.write(folder, Change::ByCommand, cover));
        files.iter().flatten().for_each(|file| self.hearing.write(file, change, cover));
    }

    /// The files that `word` stands for, if that can be told.
    fn files(&self, word: &Word) -> Option<Vec<PathBuf>> {
        let path = self.locate(&word.text)?;
        match word.kind {
            Kind::Literal => Some(vec![path]),
            Kind::Glob => {
                let folder =
                    self.folder.as_ref().and_then(|it| it.to_str()).map(glob::Pattern::escape);
                // To bash, two stars are one.
                let pattern =
                    Path::new(&folder.unwrap_or_default()).join(word.text.replace("**", "*"));
                let options = glob::MatchOptions {
                    require_literal_leading_dot: !word.text.contains("/.")
                        && !word.text.starts_with('.'),
                    ..glob::MatchOptions::new()
                };
                let is_shallow =
                    pattern.iter().filter(|it| it.to_string_lossy().contains('*')).count() <= 3;
                let found =
                    glob::glob_with(pattern.to_str().filter(|_| is_shallow)?, options).ok()?;
                let mut files = Vec::from_iter(found.flatten().take(MOST_MATCHES));
                files.extend(files.is_empty().then_some(path));
                (files.len() < MOST_MATCHES).then_some(files)
            }
            Kind::Unknown | Kind::Split => None,
        }
    }

    fn locate(&self, path: &str) -> Option<PathBuf> {
        if path.starts_with('/') {
            Some(path.into())
        } else {
            Some(self.folder.as_ref()?.join(path))
        }
    }
}
