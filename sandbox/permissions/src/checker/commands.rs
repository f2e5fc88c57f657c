//! Checks each part of a shell command, including the programs that other programs run.

use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, CommandRole};

use super::PermissionChecker;
use super::evaluation::{AllowRuleMatch, Evaluation, FileChange, PartName};
use crate::programs::{self, Effect, GitLimits};
use crate::rules::Subject;
use crate::shell::{self, ShellAction, Unparsable, Word, WordKind};

/// The deepest nesting of programs that run other programs.
const MAX_DEPTH: usize = 8;
/// The most programs in one command, including nested programs.
const MAX_PROGRAMS: usize = 10_000;
const MAX_GLOB_MATCHES: usize = 10_000;
/// The most components of a glob that may hold `*`.
const MAX_WILDCARD_DEPTH: usize = 3;
/// Writing to these paths changes no file.
const STANDARD_STREAMS: [&str; 6] =
    ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/dev/fd/63"];
/// What follows a variable's name in a statement of another language.
const ASSIGNMENTS: [&str; 5] = ["=", "+=", "-=", ":=", "=="];
/// After these programs, a change of folder stays in effect.
const IN_CURRENT_SHELL: [&str; 6] = ["cd", "pushd", "popd", "eval", "command", "builtin"];

/// Checks the shell `text`, which starts in `folder`. `allowed_by` is a rule that allows the whole
/// tool.
pub(crate) fn check<'a>(
    evaluation: &mut Evaluation<'a>,
    text: &str,
    folder: &Path,
    allowed_by: Option<AllowRuleMatch<'a>>,
) {
    check_and_follow(evaluation, text, folder, allowed_by);
}

/// Like [`check`], and returns the folder that the shell is left in, if that is known.
pub(super) fn check_and_follow<'a>(
    evaluation: &mut Evaluation<'a>,
    text: &str,
    folder: &Path,
    allowed_by: Option<AllowRuleMatch<'a>>,
) -> Option<PathBuf> {
    // The verdict on a command has a role, even if no part of the command gives one.
    evaluation.role();
    let mut shell =
        CommandChecker { evaluation, folder: Some(folder.into()), depth: 0, programs: 0 };
    shell.check_script(text, allowed_by);
    shell.folder
}

/// Follows a command as the shell would run it.
struct CommandChecker<'h, 'a> {
    evaluation: &'h mut Evaluation<'a>,
    /// The current folder, or `None` if it cannot be known before the command runs.
    folder: Option<PathBuf>,
    depth: usize,
    programs: usize,
}

impl<'a> CommandChecker<'_, 'a> {
    fn check_script(&mut self, text: &str, allowed_by: Option<AllowRuleMatch<'a>>) {
        let name = || format!("`{}`", text.trim());
        self.evaluation.check_restrictions(Subject::ShellText(text), &name);

        let checker = self.evaluation.checker;
        let known = |variable: &str| known_value(checker, text, variable);
        let parts = match shell::parse(text, &known) {
            Ok(parts) => parts,
            Err(Unparsable(why)) => return self.check_unparsable(&name, why, allowed_by),
        };

        let mut outer_folders = Vec::new();
        for part in parts {
            match part {
                ShellAction::Run(words) => self.check_program(&words, allowed_by),
                ShellAction::Set { name, exported } => {
                    self.check_assignment(&name, exported, allowed_by)
                }
                ShellAction::Read(file)
                    if file.text.starts_with("/dev/tcp/") || file.text.starts_with("/dev/udp/") =>
                {
                    self.evaluation.add_uncertain_part(
                        &|| format!("`< {file}`"),
                        "it uses the network",
                        allowed_by,
                    );
                }
                ShellAction::Read(file) => self.check_read(&file),
                ShellAction::Write(file) => {
                    // A redirect comes before its program, so a check with one stays a check.
                    if self.may_be_project_file(&file) {
                        *self.evaluation.role() = CommandRole::Edit;
                    }
                    self.check_write(&file, FileChange::ByCommand, allowed_by)
                }
                ShellAction::Evaluate(why) => {
                    self.evaluation.add_uncertain_part(&name, why, allowed_by)
                }
                ShellAction::EnterSubshell => outer_folders.push(self.folder.clone()),
                ShellAction::ExitSubshell => self.folder = outer_folders.pop().flatten(),
            }
        }
    }

    fn check_program(&mut self, words: &[Word], allowed_by: Option<AllowRuleMatch<'a>>) {
        let Some((program, args)) = words.split_first() else { return };
        let name = || format!("`{}`", Vec::from_iter(words.iter().map(Word::to_string)).join(" "));
        self.programs += 1;
        if self.depth >= MAX_DEPTH || self.programs > MAX_PROGRAMS {
            return self.check_unparsable(&name, "it is too intricate", allowed_by);
        }

        self.evaluation.check_restrictions(Subject::Command(words), &name);
        for arg in programs::inputs(program, args) {
            self.check_read(arg);
        }
        let mut effects = programs::effects(program, args, self.git_limits());
        // In a REPL, `service = 1` and `service` name a variable and not the program. If a lone
        // word is a program after all, the sandbox holds it.
        let may_be_variable = match args.first() {
            Some(word) => ASSIGNMENTS.contains(&&*word.text),
            None => self.evaluation.checker.is_confined,
        };
        if self.evaluation.may_be_other_language && may_be_variable {
            effects.retain(|effect| !matches!(effect, Effect::Needs(..)));
        }
        let writes_project = effects.iter().any(|effect| match effect {
            Effect::Writes(file) => self.may_be_project_file(file),
            _ => false,
        });
        let role = self.evaluation.role();
        *role = programs::role_after(*role, program, args, &effects, writes_project);

        // A rule for a program covers what the program runs or writes only up to the program's own
        // level. So allowing `timeout` or `find` does not allow whatever they run.
        let level = effects.iter().map(Effect::level).max().unwrap_or_default();
        let own_rule = self
            .evaluation
            .find_allow_rule(Subject::Command(words))
            .map(|rule| AllowRuleMatch { rule, level });
        let allowed_by =
            own_rule.into_iter().chain(allowed_by).max_by_key(|allowed_by| allowed_by.level);

        let previous_folder = self.folder.clone();
        self.depth += 1;
        for effect in effects {
            self.check_effect(effect, &name, allowed_by);
        }
        self.depth -= 1;

        if !IN_CURRENT_SHELL.contains(&&*program.text) {
            self.folder = previous_folder;
        }
    }

    fn git_limits(&self) -> GitLimits {
        let PermissionChecker { paths: places, is_confined, .. } = self.evaluation.checker;
        if !is_confined {
            return GitLimits::default();
        }
        places.git_limits(self.folder.as_ref().unwrap_or(&places.project))
    }

    fn check_effect(
        &mut self,
        effect: Effect,
        name: PartName<'_>,
        allowed_by: Option<AllowRuleMatch<'a>>,
    ) {
        let file_rule = allowed_by.map(|allowed_by| AllowRuleMatch {
            level: allowed_by.level.min(Autonomy::Medium),
            ..allowed_by
        });
        match effect {
            Effect::Needs(level, why) => {
                if level == Autonomy::High && allowed_by.is_none_or(|rule| rule.level < level) {
                    self.evaluation.unconfined_program.get_or_insert_with(|| (name(), why));
                }
                self.evaluation.require_level(level, name, why, allowed_by)
            }
            Effect::RunsCode => {
                self.evaluation.has_other_code = true;
                self.evaluation.add_uncertain_part(
                    name,
                    "it is not known to only read or edit",
                    allowed_by,
                );
            }
            Effect::Builds => {
                self.evaluation.has_package_tool = true;
                self.evaluation.require_level(
                    Autonomy::Medium,
                    name,
                    "it builds or installs",
                    allowed_by,
                );
            }
            Effect::MayDoMore(why) => self.evaluation.add_uncertain_part(name, why, allowed_by),
            Effect::Writes(file) => self.check_write(&file, FileChange::ByCommand, file_rule),
            Effect::Removes(file) => self.check_write(&file, FileChange::Removal, file_rule),
            Effect::Runs(words) => self.check_program(&words, allowed_by),
            Effect::RunsShellText(text) => match text.literal() {
                Some(text) => self.check_script(text, allowed_by),
                None => {
                    self.check_unparsable(name, "the text that it runs is computed", allowed_by)
                }
            },
            Effect::Sets { name, exported } => self.check_assignment(&name, exported, allowed_by),
            Effect::ChangesFolder(target) => {
                self.folder = target.literal().and_then(|target| self.to_absolute(target));
            }
            Effect::ChecksOut(revisions) => {
                if let Some(folder) = &self.folder {
                    self.evaluation.check_checkout(name, folder, &revisions);
                }
            }
            Effect::Opaque(why) => self.check_unparsable(name, why, allowed_by),
        }
    }

    /// Checks text that cannot be parsed. It could do anything, so any rule may match it. If no
    /// rule does, the sandbox contains it.
    fn check_unparsable(
        &mut self,
        name: PartName<'_>,
        why: &str,
        allowed_by: Option<AllowRuleMatch<'a>>,
    ) {
        self.evaluation.check_restrictions(Subject::AnyCommand, name);
        *self.evaluation.role() = CommandRole::Check;
        self.evaluation.has_other_code = true;
        if !self.evaluation.checker.is_confined && !self.evaluation.may_be_other_language {
            let why = format!("it cannot be judged, since {why}");
            return self.evaluation.require_level(Autonomy::High, name, &why, None);
        }
        if self.evaluation.checker.autonomy < Autonomy::High {
            self.evaluation.check_unknown_files(name);
        }
        self.evaluation.add_uncertain_part(name, "it is not known what it runs", allowed_by);
    }

    fn check_assignment(
        &mut self,
        name: &str,
        exported: bool,
        allowed_by: Option<AllowRuleMatch<'a>>,
    ) {
        if !programs::is_harmless_variable(name, exported) {
            self.evaluation.add_uncertain_part(
                &|| format!("setting {name}"),
                "it can change what programs run",
                allowed_by,
            );
        }
    }

    /// Checks `word` as a file that is read, since any argument may be one.
    fn check_read(&mut self, word: &Word) {
        // The path may follow a prefix, as in `--file=.env`, `if=.env` and `HEAD:.env`.
        let value = word.text.find(['=', ':']).map(|index| word.after(index + 1));
        for word in [word].into_iter().chain(&value) {
            for path in self.files(word).unwrap_or_default() {
                if path.symlink_metadata().is_ok() {
                    self.evaluation.check_read(&path, true);
                }
            }
        }
    }

    fn check_write(
        &mut self,
        word: &Word,
        change: FileChange,
        allowed_by: Option<AllowRuleMatch<'a>>,
    ) {
        if STANDARD_STREAMS.iter().any(|stream| word.is(stream)) {
            return;
        }

        let files = self.files(word);
        if files.is_none() {
            self.evaluation.require_level(
                Autonomy::Medium,
                &|| format!("writing {word}"),
                "which file that is depends on what runs",
                allowed_by,
            );
        }
        // Whatever a computed path turns out to be, it is in the folder that it starts with.
        let fixed_prefix = word.text.split(['*', '?', '[']).next().unwrap_or_default();
        if word.kind != WordKind::Literal
            && let Some((parent, _)) = fixed_prefix.rsplit_once('/')
            && let Some(folder) = self.to_absolute(&format!("{parent}/"))
        {
            self.evaluation.check_write(&folder, FileChange::ByCommand, allowed_by);
        }
        for file in files.iter().flatten() {
            self.evaluation.check_write(file, change, allowed_by);
        }
    }

    /// Whether `word` may name a file in the project.
    fn may_be_project_file(&self, word: &Word) -> bool {
        let project = &self.evaluation.checker.paths.project;
        match self.files(word) {
            Some(files) => files.iter().any(|file| file.starts_with(project)),
            None => !word.text.ends_with('/'),
        }
    }

    /// The files that `word` expands to, or `None` if they cannot be known before the command runs.
    fn files(&self, word: &Word) -> Option<Vec<PathBuf>> {
        let path = self.to_absolute(&word.text)?;
        match word.kind {
            WordKind::Literal => Some(vec![path]),
            WordKind::Glob => {
                let mut files = self.expand_glob(&word.text)?;
                if files.is_empty() {
                    files.push(path);
                }
                Some(files)
            }
            WordKind::Unknown | WordKind::Split => None,
        }
    }

    /// Lists the files that match `text`, or returns `None` if that would be too much work.
    fn expand_glob(&self, text: &str) -> Option<Vec<PathBuf>> {
        let folder = self.folder.as_deref().and_then(Path::to_str).map(glob::Pattern::escape);
        // Bash treats `**` like `*`.
        let pattern = Path::new(&folder.unwrap_or_default()).join(text.replace("**", "*"));
        let wildcard_depth =
            pattern.iter().filter(|part| part.to_string_lossy().contains('*')).count();
        if wildcard_depth > MAX_WILDCARD_DEPTH {
            return None;
        }

        let options = glob::MatchOptions {
            require_literal_leading_dot: !text.contains("/.") && !text.starts_with('.'),
            ..glob::MatchOptions::new()
        };
        let found = glob::glob_with(pattern.to_str()?, options).ok()?;
        let files = Vec::from_iter(found.flatten().take(MAX_GLOB_MATCHES));
        (files.len() < MAX_GLOB_MATCHES).then_some(files)
    }

    fn to_absolute(&self, path: &str) -> Option<PathBuf> {
        if path.starts_with('/') {
            Some(path.into())
        } else {
            Some(self.folder.as_ref()?.join(path))
        }
    }
}

/// The value that `variable` will have in the shell `text`, if that is known beforehand.
fn known_value(checker: PermissionChecker<'_>, text: &str, variable: &str) -> Option<String> {
    // Any mention other than an expansion may assign the variable.
    let expansions = text.matches(&format!("${variable}")).count()
        + text.matches(&format!("${{{variable}}}")).count();
    if text.matches(variable).count() > expansions {
        return None;
    }

    let path = match variable {
        "HOME" => checker.paths.environment.home.as_deref()?,
        "TMPDIR" => checker.paths.temporary(checker.autonomy.max(Autonomy::Low)),
        _ => return None,
    };
    path.to_str().map(str::to_owned)
}
