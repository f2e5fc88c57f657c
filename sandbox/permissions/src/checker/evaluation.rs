//! The findings about one tool call, gathered while its parts are checked.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, CommandRole, PermissionDecision};
use troupe_process::ProtectedPaths;

use super::{DownloadScope, PermissionChecker, PermissionVerdict, TypingState, address};
use crate::paths::{normalize_lexically, real_path};
use crate::places::HiddenReason;
use crate::rules::{CompiledRule, RuleList, RuleMatch, Subject};

/// An allow rule that matched, and the highest level that it grants.
#[derive(Clone, Copy)]
pub(crate) struct AllowRuleMatch<'a> {
    pub(crate) rule: &'a CompiledRule,
    pub(crate) level: Autonomy,
}

/// How a file is changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileChange {
    ByTool,
    ByCommand,
    Removal,
}

/// Ranks findings. The first of the most severe findings decides the call.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Severity {
    None,
    Allowed,
    /// A deny or ask rule may match, depending on what the command computes.
    MayMatch,
    /// The session's level is below this one.
    NeedsLevel(Autonomy),
    Asked,
    Denied,
    DeniedByPolicy,
}

/// Describes a part of a call. It is a closure because most parts are never reported.
pub(crate) type PartName<'a> = &'a dyn Fn() -> String;

/// A part of a command that might do more than read.
struct UncertainPart<'a> {
    name: String,
    why: &'static str,
    allowed_by: Option<AllowRuleMatch<'a>>,
}

impl UncertainPart<'_> {
    fn is_allowed_by_rule(&self) -> bool {
        self.allowed_by.is_some_and(|allowed_by| allowed_by.level >= Autonomy::Medium)
    }
}

/// The state of one call's permission check.
pub(crate) struct Evaluation<'a> {
    pub(crate) checker: PermissionChecker<'a>,
    verdict: PermissionVerdict,
    typing: Option<Box<TypingState>>,
    severity: Severity,
    uncertain_parts: Vec<UncertainPart<'a>>,
    pub(crate) has_package_tool: bool,
    /// Whether any other program runs that is not known to only read or edit.
    pub(crate) has_other_code: bool,
    /// The first program that needs `high` and that no rule allows, and why it needs that.
    pub(crate) unconfined_program: Option<(String, &'static str)>,
    /// Whether the text may be no shell command at all. Only what is sure then counts.
    pub(crate) may_be_other_language: bool,
    /// Computed at the first write. `None` if git could not be asked.
    protected: OnceCell<Option<ProtectedPaths>>,
}

impl<'a> Evaluation<'a> {
    pub(crate) fn new(checker: PermissionChecker<'a>, tool: &str) -> Self {
        let verdict = PermissionVerdict {
            decision: PermissionDecision::Allow,
            rule: format!("auto {}", checker.autonomy),
            subject: tool.into(),
            reason: String::new(),
            required_level: Autonomy::ReadOnly,
            confinement_level: checker.autonomy,
            is_forced_read_only: false,
            downloads: DownloadScope::None,
            role: None,
            typing: None,
        };
        Self {
            checker,
            verdict,
            typing: None,
            severity: Severity::None,
            uncertain_parts: Vec::new(),
            has_package_tool: false,
            has_other_code: false,
            unconfined_program: None,
            may_be_other_language: false,
            protected: OnceCell::new(),
        }
    }

    /// Finishes the check, after every part has been seen.
    pub(crate) fn into_verdict(mut self) -> PermissionVerdict {
        self.resolve_uncertain_parts();
        let mut verdict = PermissionVerdict { typing: self.typing, ..self.verdict };
        verdict.downloads = match (self.has_package_tool, self.has_other_code) {
            (false, _) => DownloadScope::None,
            (true, true) => DownloadScope::PackageTools,
            (true, false) => DownloadScope::All,
        };

        // A rule that allows one part must not free the other parts from confinement. An approval
        // may, because the user sees the whole call.
        let auto = self.checker.autonomy;
        let highest = if verdict.decision == PermissionDecision::Allow {
            Autonomy::Medium
        } else {
            Autonomy::High
        };
        let lowest = if auto < Autonomy::Medium { Autonomy::ReadOnly } else { auto };
        verdict.confinement_level = verdict.required_level.min(highest).max(lowest);
        verdict
    }

    /// The command's role so far.
    pub(crate) fn role(&mut self) -> &mut CommandRole {
        self.verdict.role.get_or_insert(CommandRole::Other)
    }

    /// Records a finding, if it is more severe than every finding so far.
    pub(crate) fn record(
        &mut self,
        severity: Severity,
        rule: String,
        name: PartName<'_>,
        explanation: &str,
    ) {
        if severity <= self.severity {
            return;
        }

        let subject = troupe_core::text::first_line(&name(), 200);
        let decision = match severity {
            Severity::None | Severity::Allowed => PermissionDecision::Allow,
            Severity::MayMatch | Severity::NeedsLevel(_) | Severity::Asked => {
                PermissionDecision::Ask
            }
            Severity::Denied | Severity::DeniedByPolicy => PermissionDecision::Deny,
        };
        let reason = if decision == PermissionDecision::Allow {
            String::new()
        } else {
            format!("{subject} {explanation}")
        };
        self.severity = severity;
        self.verdict =
            PermissionVerdict { decision, rule, subject, reason, typing: None, ..self.verdict };
    }

    /// Records what the call's input leaves for the next input to its terminal.
    pub(crate) fn set_typing(&mut self, typing: TypingState) {
        self.typing = Some(typing.into());
    }

    /// Takes over the level that `other` needs, if that is higher.
    pub(crate) fn merge_level(&mut self, other: &Self) {
        self.verdict.required_level = self.verdict.required_level.max(other.verdict.required_level);
    }

    /// Takes over the finding of `other`, if that is more severe than every finding so far.
    pub(crate) fn merge_finding(&mut self, other: Self) {
        if other.severity > self.severity {
            let PermissionVerdict { decision, rule, subject, reason, .. } = other.verdict;
            self.severity = other.severity;
            self.verdict =
                PermissionVerdict { decision, rule, subject, reason, typing: None, ..self.verdict };
        }
    }

    /// Checks `subject` against the deny and ask rules.
    pub(crate) fn check_restrictions(&mut self, subject: Subject<'_>, name: PartName<'_>) {
        for (entry, rule_match) in self.checker.rules.matching(subject, self.checker.base_folders) {
            self.record_restriction(entry, rule_match, name);
        }
    }

    fn record_restriction(
        &mut self,
        entry: &CompiledRule,
        rule_match: RuleMatch,
        name: PartName<'_>,
    ) {
        let rule = &entry.rule;
        let may_match = || {
            format!("may turn out to be what the rule {rule} is about; write it out in plain words")
        };
        let (severity, explanation) = match (entry.list, rule_match) {
            (RuleList::Allow, _) => return,
            (_, RuleMatch::Maybe) if self.may_be_other_language => return,
            (RuleList::Policy, RuleMatch::Yes) => {
                (Severity::DeniedByPolicy, format!("is denied by the organisation's rule {rule}"))
            }
            (RuleList::Policy, _) => (Severity::DeniedByPolicy, may_match()),
            (RuleList::Deny, RuleMatch::Yes) => {
                (Severity::Denied, format!("is denied by the user's rule {rule}"))
            }
            (RuleList::Ask, RuleMatch::Yes) => {
                (Severity::Asked, format!("needs the user's permission, by the rule {rule}"))
            }
            (RuleList::Deny | RuleList::Ask, _) => (Severity::MayMatch, may_match()),
        };
        self.record(severity, entry.name(), name, &explanation);
    }

    /// The rule that allows `subject`, if one does.
    pub(crate) fn find_allow_rule(&self, subject: Subject<'_>) -> Option<&'a CompiledRule> {
        let mut rules = self.checker.rules.matching(subject, self.checker.base_folders);
        rules.find_map(|(entry, _)| (entry.list == RuleList::Allow).then_some(entry))
    }

    /// Records that a part needs `level`, for the reason `why`.
    pub(crate) fn require_level(
        &mut self,
        level: Autonomy,
        name: PartName<'_>,
        why: &str,
        allowed_by: Option<AllowRuleMatch<'_>>,
    ) {
        let PermissionChecker { autonomy: auto, max_autonomy: ceiling, .. } = self.checker;
        self.verdict.required_level = self.verdict.required_level.max(level);
        if level <= auto {
            return;
        }

        let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
        if level > ceiling {
            let explanation =
                format!("needs `{level}`{why}, and the organisation allows at most `{ceiling}`");
            self.record(
                Severity::DeniedByPolicy,
                format!("policy.max_auto {ceiling}"),
                name,
                &explanation,
            );
        } else if let Some(allowed_by) = allowed_by.filter(|allowed_by| allowed_by.level >= level) {
            self.record(Severity::Allowed, allowed_by.rule.name(), name, "");
        } else {
            let explanation = format!("needs `--auto {level}`{why}, and this run has `{auto}`");
            self.record(Severity::NeedsLevel(level), format!("auto {auto}"), name, &explanation);
        }
    }

    /// Records that a part might do more than read, for the reason `why`.
    pub(crate) fn add_uncertain_part(
        &mut self,
        name: PartName<'_>,
        why: &'static str,
        allowed_by: Option<AllowRuleMatch<'a>>,
    ) {
        // Only the first part that no rule allows is ever reported.
        if self.uncertain_parts.last().is_none_or(UncertainPart::is_allowed_by_rule) {
            self.uncertain_parts.push(UncertainPart { name: name(), why, allowed_by });
        }
    }

    /// Below `medium`, a confined command that needs nothing else runs without writes or network,
    /// so its uncertain parts are harmless. If rules allow all of them, it gets what the rules
    /// grant.
    fn resolve_uncertain_parts(&mut self) {
        let uncertain_parts = std::mem::take(&mut self.uncertain_parts);
        self.verdict.is_forced_read_only = self.checker.is_confined
            && self.checker.autonomy < Autonomy::Medium
            && self.verdict.required_level == Autonomy::ReadOnly
            && !uncertain_parts.iter().all(UncertainPart::is_allowed_by_rule);
        if !self.verdict.is_forced_read_only {
            for UncertainPart { name, why, allowed_by } in uncertain_parts {
                self.require_level(Autonomy::Medium, &|| name.clone(), why, allowed_by);
            }
        }
    }

    /// Records that a part could name any file, so that any rule about files may match it.
    pub(crate) fn check_unknown_files(&mut self, name: PartName<'_>) {
        if let Some(entry) = self.checker.rules.file_restrictions().next() {
            self.record_restriction(entry, RuleMatch::Maybe, name);
        }
    }

    fn display_path(&self, path: &Path) -> String {
        let inside = path
            .strip_prefix(&self.checker.paths.project)
            .ok()
            .filter(|inside| *inside != Path::new(""));
        inside.unwrap_or(path).display().to_string()
    }

    pub(crate) fn check_read(&mut self, path: &Path, by_command: bool) {
        let [lexical, real] = lexical_and_real_path(path);
        for path in [&lexical, &real] {
            let name = format!("reading {}", self.display_path(path));
            self.check_restrictions(Subject::Read(path), &|| name.clone());
        }

        // The sandbox hides credentials from a command, which may not even read their content.
        let is_left_to_sandbox = by_command && self.checker.is_confined;
        if !is_left_to_sandbox
            || self.checker.paths.hidden_reason(&real) == Some(HiddenReason::Listed)
        {
            self.refuse_if_hidden(&real);
        }
    }

    fn refuse_if_hidden(&mut self, real: &Path) {
        let Some(hidden_reason) = self.checker.paths.hidden_reason(real) else { return };
        let name = self.display_path(real);
        match hidden_reason {
            HiddenReason::Listed => self.record(
                Severity::Denied,
                "confinement.hidden".into(),
                &|| name.clone(),
                "is hidden from agents",
            ),
            HiddenReason::Credentials => {
                let why = "it is hidden as a store of credentials, unless `confinement.readable` lists it";
                self.require_level(Autonomy::High, &|| name.clone(), why, None);
            }
        }
    }

    fn protected_paths(&self) -> Option<&ProtectedPaths> {
        let places = self.checker.paths;
        // At `high` the answer changes no decision, so git is not asked.
        let protected = self.protected.get_or_init(|| match self.checker.autonomy {
            Autonomy::High => Some(ProtectedPaths {
                projects: vec![places.project.clone()],
                ..ProtectedPaths::default()
            }),
            _ => places.protected_from_edits().ok(),
        });
        protected.as_ref()
    }

    /// Checks a git checkout. Git does not stop at a file that it cannot write, so a checkout that
    /// changes a protected file would be left half done.
    pub(crate) fn check_checkout(
        &mut self,
        name: PartName<'_>,
        folder: &Path,
        revisions: &[String],
    ) {
        if !self.checker.is_confined || self.checker.autonomy == Autonomy::High {
            return;
        }

        let changed = self.checker.paths.files_changed_between(folder, revisions);
        let is_protected = |file: &&PathBuf| {
            self.protected_paths().is_some_and(|protected| protected.protection_of(file).is_some())
        };
        if let Some(file) = changed.iter().find(is_protected) {
            let why = format!(
                "it changes {}, which can run commands outside the sandbox",
                self.display_path(file)
            );
            self.require_level(Autonomy::High, name, &why, None);
        }
    }

    pub(crate) fn check_write(
        &mut self,
        path: &Path,
        change: FileChange,
        allowed_by: Option<AllowRuleMatch<'_>>,
    ) {
        let [lexical, mut real] = lexical_and_real_path(path);
        let is_removal = change == FileChange::Removal;
        // Removing a link does not touch its target.
        if is_removal
            && path.is_symlink()
            && let Some(folder) = path.parent()
            && let Some(file_name) = path.file_name()
        {
            let [_, real_folder] = lexical_and_real_path(folder);
            real = real_folder.join(file_name);
        }
        let verb = if is_removal { "removing" } else { "writing" };
        let name = format!("{verb} {}", self.display_path(&real));

        self.refuse_if_hidden(&real);
        let subject = if is_removal { Subject::Remove } else { Subject::Write };
        for path in [&lexical, &real] {
            self.check_restrictions(subject(path), &|| name.clone());
        }

        let (level, why) = self.level_to_change(&real, change);
        // A rule cannot take a command out of its confinement.
        let highest = if change == FileChange::ByTool { Autonomy::High } else { Autonomy::Medium };
        let own_rule = self
            .find_allow_rule(subject(&real))
            .map(|rule| AllowRuleMatch { rule, level: highest });
        self.require_level(level, &|| name.clone(), why, own_rule.or(allowed_by));
    }

    /// The level needed to change the resolved path `real`, and the reason.
    fn level_to_change(&self, real: &Path, change: FileChange) -> (Autonomy, &'static str) {
        let places = self.checker.paths;
        if change == FileChange::Removal && places.project.starts_with(real) {
            return (Autonomy::High, "it is the whole project");
        }
        match self.protected_paths() {
            Some(protected) => places.level_to_write(real, change != FileChange::ByTool, protected),
            None => (Autonomy::High, "git could not be asked where its hooks are; try again"),
        }
    }

    pub(crate) fn check_fetch(&mut self, host: &str, port: u16, addresses: &[IpAddr]) {
        let name = || format!("fetching from {host}:{port}");
        self.check_restrictions(Subject::Host(host, port), &name);
        let Some(address) = addresses.iter().find(|address| !address::is_public(**address)) else {
            return;
        };
        self.check_restrictions(Subject::Host(&address.to_string(), port), &name);
        self.require_host_rule(
            host,
            port,
            "private address",
            &format!("reaches {address}, which is not a public address"),
        );
    }

    /// `tool_rule` is a rule that allows every call of the tool.
    pub(crate) fn check_unlisted_fetch(
        &mut self,
        host: &str,
        port: u16,
        tool_rule: Option<&CompiledRule>,
    ) {
        let name = || format!("fetching from {host}:{port}");
        if let Some(rule) = tool_rule {
            self.record(Severity::Allowed, rule.name(), &name, "");
        } else if !self.checker.has_open_network() {
            let why = "could carry data out, since it is no documentation site, the user did not name \
                       it, and no fetched page linked to that URL";
            self.require_host_rule(host, port, "unlisted host", why);
        }
    }

    /// Asks for approval unless a rule allows the host. `rule` names the check in the journal.
    pub(crate) fn require_host_rule(&mut self, host: &str, port: u16, rule: &str, why: &str) {
        let name = || format!("fetching from {host}:{port}");
        match self.find_allow_rule(Subject::Host(host, port)) {
            Some(rule) => self.record(Severity::Allowed, rule.name(), &name, ""),
            None => {
                let explanation = format!("{why}; the rule FetchUrl({host}:{port}) would allow it");
                self.record(Severity::Asked, rule.into(), &name, &explanation);
            }
        }
    }
}

/// Returns `path` with `..` removed as text, and `path` with its links resolved.
fn lexical_and_real_path(path: &Path) -> [PathBuf; 2] {
    let lexical = normalize_lexically(path);
    // A parent folder may not exist yet.
    let real = real_path(path).or_else(|_| real_path(&lexical)).unwrap_or(lexical.clone());
    [lexical, real]
}
