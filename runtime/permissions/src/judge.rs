//! Deciding whether a call may do what it asks.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use troupe_core::config::NetworkMode;
use troupe_core::{Autonomy, Leave};
use troupe_process::{Destination, ProtectedPaths};

use crate::places::{Concealment, tidy};
use crate::rules::{Entry, Fit, List, Subject};
use crate::{Places, Rules, address, commands, connections, real_path};

/// Something that a call is about to do.
#[derive(Clone, Debug)]
pub enum Demand {
    /// Whatever its tool does, which needs this level.
    Level(Autonomy),
    /// Read this file, or look in this folder.
    Read(PathBuf),
    /// Write this file.
    Write(PathBuf),
    /// Run shell text.
    Command {
        /// The text.
        text: String,
        /// Where it starts.
        folder: PathBuf,
    },
    /// Connect, from a command, to what lies outside its sandbox.
    Connect {
        /// To what.
        destination: Destination,
        /// What its name stands for, once that has been looked up.
        addresses: Vec<IpAddr>,
        /// Whether a package manager or a build tool is connecting.
        is_download: bool,
    },
    /// Send a request.
    Fetch {
        /// The host's name.
        host: String,
        /// Its port.
        port: u16,
        /// What the name stands for, once that has been looked up.
        addresses: Vec<IpAddr>,
    },
    /// Send a request that could carry data out, since nothing vouches for its URL.
    FetchUnlisted {
        /// The host's name.
        host: String,
        /// Its port.
        port: u16,
    },
    /// Send a request to whatever address a proxy finds for a name.
    FetchUnseen {
        /// The host's name.
        host: String,
        /// Its port.
        port: u16,
    },
}

/// What comes of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// `Ask` is a refusal if there is nobody to ask.
    pub leave: Leave,
    /// The rule that decided.
    pub rule: String,
    /// The part of the call that it turned on.
    pub subject: String,
    /// Why it is not allowed, in a sentence.
    pub reason: String,
    /// The level that the call needs.
    pub needs: Autonomy,
    /// The level whose confinement it runs in, if it runs.
    pub level: Autonomy,
    /// Whether it may do more than read, and is allowed because the sandbox holds it to reading.
    pub is_held_to_reading: bool,
    /// Which of its processes may download packages.
    pub downloads: DownloadScope,
}

/// Which of a command's processes may download packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DownloadScope {
    /// It runs no package manager or build tool.
    None,
    /// Those that are one, or were started by one. It runs other programs too.
    PackageTools,
    /// All, since it runs no other code.
    All,
}

/// A session's rights.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    /// Its level.
    pub auto: Autonomy,
    /// The level that no rule and no approval can take a call past.
    pub ceiling: Autonomy,
    /// Its rules.
    pub rules: &'a Rules,
    /// The folders that their paths start at.
    pub bases: &'a [PathBuf],
    /// Where it may write.
    pub places: &'a Places,
    /// Whether its commands are confined.
    pub is_confined: bool,
}

impl<'a> Judge<'a> {
    /// Whether its commands may connect anywhere.
    pub(crate) fn has_open_network(&self) -> bool {
        let is_open = self.places.surroundings.network == NetworkMode::Open;
        self.auto == Autonomy::High || self.auto == Autonomy::Medium && is_open
    }

    /// Judges every part of a call of `tool`, and gives the strictest outcome.
    pub fn decide(self, tool: &str, demands: &[Demand]) -> Verdict {
        let verdict = Verdict {
            leave: Leave::Allow,
            rule: format!("auto {}", self.auto),
            subject: tool.into(),
            reason: String::new(),
            needs: Autonomy::ReadOnly,
            level: self.auto,
            is_held_to_reading: false,
            downloads: DownloadScope::None,
        };
        let mut hearing = Hearing {
            judge: self,
            verdict,
            weight: Weight::None,
            doubts: Vec::new(),
            has_package_tool: false,
            has_other_code: false,
            protected: OnceCell::new(),
        };
        hearing.restrict(Subject::Tool(tool), &|| tool.into());
        // Allowing a whole tool lets it do what it ordinarily does, and no more.
        let whole = hearing.allowance(Subject::Tool(tool));
        let cover = |level| whole.map(|rule| Cover { rule, level });
        for demand in demands {
            match demand {
                Demand::Level(level) => hearing.require(*level, &|| tool.into(), "", cover(*level)),
                Demand::Read(path) => hearing.read(path, false),
                Demand::Write(path) => hearing.write(path, Change::ByTool, cover(Autonomy::Low)),
                Demand::Command { text, folder } => {
                    commands::hear(&mut hearing, text, folder, cover(Autonomy::Medium))
                }
                Demand::Connect { destination, addresses, is_download } => {
                    connections::hear(&mut hearing, destination, addresses, *is_download)
                }
                Demand::Fetch { host, port, addresses } => hearing.fetch(host, *port, addresses),
                Demand::FetchUnlisted { host, port } => hearing.fetch_unlisted(host, *port, whole),
                Demand::FetchUnseen { host, port } => hearing.need_host_rule(
                    host,
                    *port,
                    "private address",
                    "goes through a proxy, to an address that cannot be checked",
                ),
            }
        }
        hearing.settle_doubts();
        let Hearing { mut verdict, has_package_tool, has_other_code, .. } = hearing;
        verdict.downloads = match (has_package_tool, has_other_code) {
            (false, _) => DownloadScope::None,
            (true, true) => DownloadScope::PackageTools,
            (true, false) => DownloadScope::All,
        };
        // One allowed part must not free the others from confinement. A person sees them all.
        let most = if verdict.leave == Leave::Allow { Autonomy::Medium } else { Autonomy::High };
        let least = if self.auto < Autonomy::Medium { Autonomy::ReadOnly } else { self.auto };
        verdict.level = verdict.needs.min(most).max(least);
        verdict
    }
}

/// A rule that allows what needs up to `level`.
#[derive(Clone, Copy)]
pub(crate) struct Cover<'a> {
    pub(crate) rule: &'a Entry,
    pub(crate) level: Autonomy,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    ByTool,
    ByCommand,
    Removal,
}

/// Of several findings, the weightiest is the one that is reported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Weight {
    None,
    Allowed,
    Doubt,
    Lacks(Autonomy),
    Asked,
    Denied,
    DeniedByPolicy,
}

/// Names a part of a call. Most are never reported.
pub(crate) type Name<'a> = &'a dyn Fn() -> String;

/// One call, while it is being judged.
pub(crate) struct Hearing<'a> {
    pub(crate) judge: Judge<'a>,
    verdict: Verdict,
    weight: Weight,
    /// The parts that may do more than read.
    doubts: Vec<(String, &'static str, Option<Cover<'a>>)>,
    pub(crate) has_package_tool: bool,
    /// Whether any other program runs that is not known to only read or edit.
    pub(crate) has_other_code: bool,
    /// It is worked out at the first write. `None` if git could not be asked.
    protected: OnceCell<Option<ProtectedPaths>>,
}

impl<'a> Hearing<'a> {
    pub(crate) fn find(&mut self, weight: Weight, rule: String, name: Name<'_>, complaint: &str) {
        if weight > self.weight {
            let subject = troupe_core::text::first_line(&name(), 200);
            let leave = match weight {
                Weight::None | Weight::Allowed => Leave::Allow,
                Weight::Doubt | Weight::Lacks(_) | Weight::Asked => Leave::Ask,
                Weight::Denied | Weight::DeniedByPolicy => Leave::Deny,
            };
            let reason = if leave == Leave::Allow {
                String::new()
            } else {
                format!("{subject} {complaint}")
            };
            (self.weight, self.verdict) =
                (weight, Verdict { leave, rule, subject, reason, ..self.verdict });
        }
    }

    /// Holds `subject` against the rules that deny or ask.
    pub(crate) fn restrict(&mut self, subject: Subject<'_>, name: Name<'_>) {
        for (entry, fit) in self.judge.rules.covering(subject, self.judge.bases) {
            self.note_restriction(entry, fit, name);
        }
    }

    fn note_restriction(&mut self, entry: &Entry, fit: Fit, name: Name<'_>) {
        let rule = &entry.rule;
        let doubt = || {
            format!("may turn out to be what the rule {rule} is about; write it out in plain words")
        };
        let (weight, complaint) = match (entry.list, fit) {
            (List::Allow, _) => return,
            (List::Policy, Fit::Yes) => {
                (Weight::DeniedByPolicy, format!("is denied by the organisation's rule {rule}"))
            }
            (List::Policy, _) => (Weight::DeniedByPolicy, doubt()),
            (List::Deny, Fit::Yes) => {
                (Weight::Denied, format!("is denied by the user's rule {rule}"))
            }
            (List::Ask, Fit::Yes) => {
                (Weight::Asked, format!("needs the user's leave, by the rule {rule}"))
            }
            (List::Deny | List::Ask, _) => (Weight::Doubt, doubt()),
        };
        self.find(weight, entry.name(), name, &complaint);
    }

    /// The rule that allows `subject`, if one does.
    pub(crate) fn allowance(&self, subject: Subject<'_>) -> Option<&'a Entry> {
        let mut rules = self.judge.rules.covering(subject, self.judge.bases);
        rules.find_map(|(entry, _)| (entry.list == List::Allow).then_some(entry))
    }

    /// Notes that a part needs `level`, because of `why`.
    pub(crate) fn require(
        &mut self,
        level: Autonomy,
        name: Name<'_>,
        why: &str,
        cover: Option<Cover<'_>>,
    ) {
        let Judge { auto, ceiling, .. } = self.judge;
        self.verdict.needs = self.verdict.needs.max(level);
        if level <= auto {
            return;
        }
        let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
        if level > ceiling {
            let complaint =
                format!("needs `{level}`{why}, and the organisation allows at most `{ceiling}`");
            self.find(
                Weight::DeniedByPolicy,
                format!("policy.max_auto {ceiling}"),
                name,
                &complaint,
            );
        } else if let Some(cover) = cover.filter(|it| it.level >= level) {
            self.find(Weight::Allowed, cover.rule.name(), name, "");
        } else {
            let complaint = format!("needs `--auto {level}`{why}, and this run has `{auto}`");
            self.find(Weight::Lacks(level), format!("auto {auto}"), name, &complaint);
        }
    }

    /// Notes that a part may do more than read, because of `why`.
    pub(crate) fn doubt(&mut self, name: Name<'_>, why: &'static str, cover: Option<Cover<'a>>) {
        // The first that no rule covers is the one that counts.
        if self
            .doubts
            .last()
            .is_none_or(|(_, _, cover)| cover.is_some_and(|it| it.level >= Autonomy::Medium))
        {
            self.doubts.push((name(), why, cover));
        }
    }

    /// Below `medium`, a command that needs nothing else runs with no writes and no network, so a doubt
    /// about it is harmless. One that rules allow whole is given what they allow.
    fn settle_doubts(&mut self) {
        let doubts = std::mem::take(&mut self.doubts);
        let is_covered =
            |cover: &Option<Cover<'_>>| cover.is_some_and(|cover| cover.level >= Autonomy::Medium);
        self.verdict.is_held_to_reading = self.judge.is_confined
            && self.judge.auto < Autonomy::Medium
            && self.verdict.needs == Autonomy::ReadOnly
            && !doubts.iter().all(|(_, _, cover)| is_covered(cover));
        if !self.verdict.is_held_to_reading {
            for (name, why, cover) in doubts {
                self.require(Autonomy::Medium, &|| name.clone(), why, cover);
            }
        }
    }

    /// Notes that a part could name any file, so that a rule about files may be about it.
    pub(crate) fn restrict_unknown_files(&mut self, name: Name<'_>) {
        if let Some(entry) = self.judge.rules.file_restrictions().next() {
            self.note_restriction(entry, Fit::Maybe, name);
        }
    }

    fn shown(&self, path: &Path) -> String {
        let inside =
            path.strip_prefix(&self.judge.places.project).ok().filter(|it| *it != Path::new(""));
        inside.unwrap_or(path).display().to_string()
    }

    pub(crate) fn read(&mut self, path: &Path, by_command: bool) {
        let [written, real] = spellings(path);
        for path in [&written, &real] {
            let name = format!("reading {}", self.shown(path));
            self.restrict(Subject::Read(path), &|| name.clone());
        }
        // The sandbox keeps credentials from a command, which may not even want their content.
        let is_left_to_sandbox = by_command && self.judge.is_confined;
        if !is_left_to_sandbox || self.judge.places.concealment(&real) == Some(Concealment::Listed)
        {
            self.refuse_if_hidden(&real);
        }
    }

    fn refuse_if_hidden(&mut self, real: &Path) {
        let Some(concealment) = self.judge.places.concealment(real) else { return };
        let name = self.shown(real);
        match concealment {
            Concealment::Listed => self.find(
                Weight::Denied,
                "confinement.hidden".into(),
                &|| name.clone(),
                "is hidden from agents",
            ),
            Concealment::Credentials => {
                let why = "it is hidden as a store of credentials, unless `confinement.readable` lists it";
                self.require(Autonomy::High, &|| name.clone(), why, None);
            }
        }
    }

    fn protected(&self) -> Option<&ProtectedPaths> {
        let places = self.judge.places;
        // At `high` this decides nothing, so git is not asked.
        let protected = self.protected.get_or_init(|| match self.judge.auto {
            Autonomy::High => Some(ProtectedPaths {
                projects: vec![places.project.clone()],
                ..ProtectedPaths::default()
            }),
            _ => places.protected_from_edits().ok(),
        });
        protected.as_ref()
    }

    /// Git does not stop at a file that it cannot write, so a checkout that changes a protected one would
    /// be left half done.
    pub(crate) fn check_out(&mut self, name: Name<'_>, folder: &Path, revisions: &[String]) {
        if !self.judge.is_confined || self.judge.auto == Autonomy::High {
            return;
        }
        let changed = self.judge.places.files_changed_between(folder, revisions);
        let is_protected = |file: &&PathBuf| {
            self.protected().is_some_and(|protected| protected.protection_of(file).is_some())
        };
        if let Some(file) = changed.iter().find(is_protected) {
            let why = format!(
                "it changes {}, which can run commands outside the sandbox",
                self.shown(file)
            );
            self.require(Autonomy::High, name, &why, None);
        }
    }

    pub(crate) fn write(&mut self, path: &Path, change: Change, cover: Option<Cover<'_>>) {
        let [written, mut real] = spellings(path);
        let is_removal = change == Change::Removal;
        // Removing a link leaves what it leads to.
        if let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| is_removal && path.is_symlink())
        {
            real = spellings(folder)[1].join(name);
        }
        let name =
            format!("{} {}", if is_removal { "removing" } else { "writing" }, self.shown(&real));
        self.refuse_if_hidden(&real);
        let subject = if is_removal { Subject::Remove } else { Subject::Write };
        [&written, &real]
            .into_iter()
            .for_each(|path| self.restrict(subject(path), &|| name.clone()));
        let places = self.judge.places;
        let found = self
            .protected()
            .map(|protected| places.level_of(&real, change != Change::ByTool, protected));
        let (level, why) = match found
            .unwrap_or((Autonomy::High, "git could not be asked where its hooks are; try again"))
        {
            _ if is_removal && self.judge.places.project.starts_with(&real) => {
                (Autonomy::High, "it is the whole project")
            }
            found => found,
        };
        // A rule cannot take a command out of its confinement.
        let most = if change == Change::ByTool { Autonomy::High } else { Autonomy::Medium };
        let own = self.allowance(subject(&real)).map(|rule| Cover { rule, level: most });
        self.require(level, &|| name.clone(), why, own.or(cover));
    }

    fn fetch(&mut self, host: &str, port: u16, addresses: &[IpAddr]) {
        let name = || format!("fetching from {host}:{port}");
        self.restrict(Subject::Host(host, port), &name);
        let Some(address) = addresses.iter().find(|it| !address::is_public(**it)) else { return };
        self.restrict(Subject::Host(&address.to_string(), port), &name);
        self.need_host_rule(
            host,
            port,
            "private address",
            &format!("reaches {address}, which is not a public address"),
        );
    }

    /// `whole` is a rule that allows every call of the tool.
    fn fetch_unlisted(&mut self, host: &str, port: u16, whole: Option<&Entry>) {
        let name = || format!("fetching from {host}:{port}");
        if let Some(rule) = whole {
            self.find(Weight::Allowed, rule.name(), &name, "");
        } else if !self.judge.has_open_network() {
            let why = "could carry data out, since it is no documentation site, the user did not name \
                       it, and no fetched page linked to that URL";
            self.need_host_rule(host, port, "unlisted host", why);
        }
    }

    fn need_host_rule(&mut self, host: &str, port: u16, rule: &str, why: &str) {
        let name = || format!("fetching from {host}:{port}");
        match self.allowance(Subject::Host(host, port)) {
            Some(rule) => self.find(Weight::Allowed, rule.name(), &name, ""),
            None => {
                let complaint = format!("{why}; the rule FetchUrl({host}:{port}) would allow it");
                self.find(Weight::Asked, rule.into(), &name, &complaint);
            }
        }
    }
}

/// `path` with its `..` worked out as text, and with its links resolved.
fn spellings(path: &Path) -> [PathBuf; 2] {
    let written = tidy(path);
    // A folder on the way may not have been made yet.
    let real = real_path(path).or_else(|_| real_path(&written)).unwrap_or(written.clone());
    [written, real]
}
