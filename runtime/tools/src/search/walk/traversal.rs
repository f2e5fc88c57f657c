//! The blocking part of a walk: reading folders, and deciding what to do with each entry.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use troupe_process::resources::retry_blocking;

use super::repository::{self, RepositorySettings};
use super::rules::IgnoreRules;
use super::skipped::{SkipReason, Skipped};
use super::{FoundFile, Query, Visitor, WalkReport, display_name, pool, strip_base};
use crate::lock;
use crate::toolbox::Context;

/// The files of a large folder are split among the threads in batches of this size.
const FILES_PER_JOB: usize = 128;
/// In rising precedence. Git knows only the first, so the second counts only outside a repository.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// The top of a tree: the start, a repository within another, or the target of a link.
pub(super) struct Root {
    /// The real path.
    pub(super) path: PathBuf,
    /// The path by which the root was reached, if that path goes through a link.
    alias: Option<PathBuf>,
}

/// A folder, and everything below it that belongs to the same repository.
pub(super) struct Tree {
    pub(super) root: Root,
    pub(super) repository: Option<RepositorySettings>,
    /// The entries that match the query but are ignored, each with whether it is a folder.
    ignored: Mutex<HashMap<PathBuf, bool>>,
}

enum Job {
    Folder(PathBuf, IgnoreRules),
    Files(Vec<PathBuf>),
}

pub(super) struct Traversal<V> {
    query: Query,
    visitor: Arc<V>,
    context: Context,
    roots: Mutex<Vec<Root>>,
    /// The links to files, each with its target.
    links: Mutex<Vec<(PathBuf, PathBuf)>>,
    skipped: Mutex<Skipped>,
    has_visited: AtomicBool,
}

impl Tree {
    pub(super) fn new(root: Root, repository: Option<RepositorySettings>) -> Self {
        Self { root, repository, ignored: Mutex::default() }
    }

    pub(super) fn has_ignored(&self) -> bool {
        !lock(&self.ignored).is_empty()
    }

    /// `path` as the search reached it, which is what patterns are matched against.
    fn shown<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let Some(alias) = &self.root.alias else { return path.into() };
        alias.join(strip_base(&self.root.path, path).unwrap_or(path)).into()
    }

    fn subtree(&self, path: PathBuf) -> Root {
        Root { alias: self.root.alias.as_ref().map(|_| self.shown(&path).into_owned()), path }
    }

    fn ignore_files(&self) -> &'static [&'static str] {
        if self.repository.is_some() { &IGNORE_FILES[..1] } else { &IGNORE_FILES }
    }
}

impl<V: Visitor> Traversal<V> {
    pub(super) fn new(query: Query, visitor: Arc<V>, context: Context) -> Self {
        Self {
            query,
            visitor,
            context,
            roots: Mutex::default(),
            links: Mutex::default(),
            skipped: Mutex::default(),
            has_visited: AtomicBool::new(false),
        }
    }

    pub(super) fn begin(&self) {
        let start = &self.query.start;
        if start.is_dir() {
            lock(&self.roots).push(Root { path: start.clone(), alias: None });
        } else if start.is_file() {
            let file = FoundFile { is_named: true, ..self.file(start, start) };
            self.visit(file, start, &mut self.visitor.for_thread());
        } else {
            self.skip(start, SkipReason::SpecialFile);
        }
    }

    pub(super) fn take_roots(&self, max_count: usize) -> Vec<Root> {
        let mut roots = lock(&self.roots);
        let kept = roots.len().saturating_sub(max_count);
        roots.split_off(kept)
    }

    pub(super) fn walk(&self, tree: &Tree) {
        self.run(tree, vec![Job::Folder(tree.root.path.clone(), self.rules_above(tree))]);
    }

    /// Git ignores nothing that it tracks. So this visits the ignored entries that are among the
    /// `tracked` paths, and counts the other ignored entries as skipped.
    pub(super) fn visit_tracked_ignored(&self, tree: &Tree, tracked: Option<&[u8]>) {
        let reason =
            if tracked.is_some() { SkipReason::Ignored } else { SkipReason::IgnoredOrTracked };
        let mut ignored = std::mem::take(&mut *lock(&tree.ignored));
        let mut tracked = Vec::from_iter(tracked.unwrap_or_default().split(|&byte| byte == 0));
        // A file with a conflict is listed once for each side.
        tracked.dedup();

        let mut jobs = Vec::new();
        for relative in tracked.into_iter().filter(|relative| !relative.is_empty()) {
            let path = tree.root.path.join(OsStr::from_bytes(relative));
            let depth = relative.split(|&byte| byte == b'/').count();
            if path.ancestors().take(depth).any(|ancestor| ignored.contains_key(ancestor)) {
                ignored.remove(&path);
                self.enter_tracked(tree, path, depth, &mut jobs);
            }
        }

        for (path, is_folder) in ignored {
            self.skip_entry(&tree.shown(&path), is_folder, reason.clone());
        }
        self.run(tree, jobs);
    }

    /// Queues a tracked file or submodule that lies `depth` levels below the tree's root.
    fn enter_tracked(&self, tree: &Tree, path: PathBuf, depth: usize, jobs: &mut Vec<Job>) {
        // The index may name any path, including one in a folder that has since become a link.
        if !has_real_parent(&path) {
            return;
        }
        let Ok(metadata) = path.symlink_metadata() else { return };
        let is_plain_folder = metadata.is_dir() && !repository::is_top(&path);
        if !self.is_wanted(tree, &path, metadata.file_type()) || is_plain_folder {
            return;
        }

        if path.ancestors().take(depth).all(|ancestor| self.may_search(tree, ancestor)) {
            self.enter(tree, path, metadata.file_type(), &IgnoreRules::default(), jobs);
        } else {
            self.skip(&path, SkipReason::Forbidden);
        }
    }

    pub(super) fn end(&self) -> WalkReport {
        let mut links = std::mem::take(&mut *lock(&self.links));
        links.sort();
        let mut visit = self.visitor.for_thread();
        for (link, target) in &links {
            let is_named = self.query.filter.names(link);
            self.visit(
                FoundFile { is_link: true, is_named, ..self.file(target, link) },
                link,
                &mut visit,
            );
        }

        let mut skipped = std::mem::take(&mut *lock(&self.skipped));
        let has_visited = self.has_visited.load(Ordering::Relaxed);
        if has_visited {
            skipped.forget(&SkipReason::Folder);
        }
        WalkReport { skipped, has_visited }
    }

    /// The ignore rules from the folders above the root, up to the repository's top. Outside a
    /// repository, up to the project.
    fn rules_above(&self, tree: &Tree) -> IgnoreRules {
        let root = &tree.root.path;
        let project = &self.context.workspace.root;
        let (top, mut rules) = match &tree.repository {
            Some(repository) => (&repository.top, repository.rules(&self.context)),
            None if root.starts_with(project) => (project, IgnoreRules::default()),
            None => (root, IgnoreRules::default()),
        };

        let mut folder = top.clone();
        for part in strip_base(top, root).into_iter().flatten() {
            for file in tree.ignore_files().iter().map(|name| folder.join(name)) {
                if !file.is_symlink() {
                    rules.add_file(&file, &folder, &self.context);
                }
            }
            folder.push(part);
            if part == ".git" || rules.is_ignored(&folder, true) {
                rules = rules.cleared();
            }
        }
        rules
    }

    fn run(&self, tree: &Tree, jobs: Vec<Job>) {
        if jobs.is_empty() {
            return;
        }
        pool::run(jobs, || {
            let mut visit = self.visitor.for_thread();
            move |job, new_jobs: &mut Vec<Job>| match job {
                _ if self.context.cancel.is_cancelled() => {}
                Job::Folder(folder, rules) => self.read_folder(tree, folder, rules, new_jobs),
                Job::Files(paths) => {
                    for path in &paths {
                        let shown = tree.shown(path);
                        self.visit(self.file(path, &shown), &shown, &mut visit);
                    }
                }
            }
        });
    }

    fn read_folder(
        &self,
        tree: &Tree,
        folder: PathBuf,
        mut rules: IgnoreRules,
        jobs: &mut Vec<Job>,
    ) {
        let entries = match retry_blocking(&self.context.cancel, || list(&folder)) {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(error) => return self.skip_entry(&tree.shown(&folder), true, error.into()),
        };

        let kind_of = |name: &str| {
            let has_name = |path: &Path| {
                strip_base(&folder, path).is_some_and(|relative| relative.as_os_str() == name)
            };
            entries.iter().find(|(path, _)| has_name(path)).map(|(_, kind)| *kind)
        };
        let has_git = kind_of(".git").is_some();
        if has_git && folder != tree.root.path && repository::is_top(&folder) {
            return lock(&self.roots).push(tree.subtree(folder));
        }
        for name in tree.ignore_files() {
            // Git does not follow a link to an ignore file.
            if kind_of(name).is_some_and(|kind| kind.is_file()) {
                rules.add_file(&folder.join(name), &folder, &self.context);
            }
        }

        let filter = &self.query.filter;
        for (path, kind) in entries {
            if !self.is_wanted(tree, &path, kind) {
                continue;
            }
            if !self.may_search(tree, &path) {
                self.skip(&path, SkipReason::Forbidden);
                continue;
            }

            let is_git = has_git && path.ends_with(".git");
            let is_ignored = !self.query.includes_ignored && rules.is_ignored(&path, kind.is_dir());
            if !is_git && !is_ignored {
                self.enter(tree, path, kind, &rules, jobs);
            } else if filter.names(&tree.shown(&path)) {
                self.enter(tree, path, kind, &rules.cleared(), jobs);
            } else if filter.leads_through(&tree.shown(&path)) {
                self.enter(tree, path, kind, &rules.ignoring_all(), jobs);
            } else if !is_git {
                lock(&tree.ignored).insert(path, kind.is_dir());
            }
        }
    }

    /// Whether the patterns allow the entry, or may allow something within it.
    fn is_wanted(&self, tree: &Tree, path: &Path, kind: FileType) -> bool {
        let filter = &self.query.filter;
        let shown = tree.shown(path);
        let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
        if !is_folder {
            return filter.allows(&shown);
        }

        // This is reported only if no file matches.
        if !self.has_visited.load(Ordering::Relaxed)
            && filter.includes(&shown)
            && self.may_search(tree, path)
        {
            self.skip_entry(&shown, true, SkipReason::Folder);
        }
        filter.may_allow_within(&shown)
    }

    /// A rule may restrict either the real path or the path by which it was reached.
    fn may_search(&self, tree: &Tree, path: &Path) -> bool {
        let allows = |path| self.context.workspace.permissions.may_search(path, &self.query.start);
        let shown = tree.shown(path);
        allows(path) && (tree.root.alias.is_none() || allows(&shown))
    }

    /// Queues the work for one entry that the search should include.
    fn enter(
        &self,
        tree: &Tree,
        path: PathBuf,
        kind: FileType,
        rules: &IgnoreRules,
        jobs: &mut Vec<Job>,
    ) {
        if kind.is_dir() {
            jobs.push(Job::Folder(path, rules.clone()));
        } else if kind.is_symlink() {
            self.follow_link(&path, tree.shown(&path).into_owned());
        } else if !kind.is_file() {
            self.skip(&tree.shown(&path), SkipReason::SpecialFile);
        } else if let Some(Job::Files(batch)) = jobs.last_mut()
            && batch.len() < FILES_PER_JOB
        {
            batch.push(path);
        } else {
            jobs.push(Job::Files(vec![path]));
        }
    }

    /// A link to a folder is followed only if a pattern names the link, so a walk cannot loop.
    fn follow_link(&self, link: &Path, shown: PathBuf) {
        let Ok(target) = link.canonicalize() else {
            return self.skip(&shown, SkipReason::BrokenLink);
        };
        if !self.context.workspace.permissions.may_search(&target, &self.query.start) {
            self.skip(&shown, SkipReason::Forbidden);
        } else if target.is_file() {
            lock(&self.links).push((shown, target));
        } else if !target.is_dir() {
            self.skip(&shown, SkipReason::SpecialFile);
        } else if self.query.filter.leads_through(&shown) {
            lock(&self.roots).push(Root { path: target, alias: Some(shown) });
        } else if target.starts_with(&self.query.start)
            && self.query.filter.may_allow_within(&target)
        {
            self.skip(&shown, SkipReason::LinkToFolder);
        } else {
            self.skip(&shown, SkipReason::LinkOutwards);
        }
    }

    fn file<'a>(&self, path: &'a Path, shown: &Path) -> FoundFile<'a> {
        FoundFile {
            path,
            name: display_name(shown, self.context.project()),
            is_named: false,
            is_link: false,
        }
    }

    fn visit(
        &self,
        file: FoundFile<'_>,
        shown: &Path,
        visit: &mut impl FnMut(FoundFile<'_>) -> Result<(), SkipReason>,
    ) {
        self.has_visited.store(true, Ordering::Relaxed);
        if let Err(reason) = visit(file) {
            self.skip(shown, reason);
        }
    }

    fn skip(&self, shown: &Path, reason: SkipReason) {
        self.skip_entry(shown, false, reason);
    }

    fn skip_entry(&self, shown: &Path, is_folder: bool, reason: SkipReason) {
        let name = display_name(shown, self.context.project()) + if is_folder { "/" } else { "" };
        lock(&self.skipped).add(name, reason);
    }
}

fn list(folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type() {
            Ok(kind) => entries.push((entry.path(), kind)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(entries)
}

fn has_real_parent(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent))
}
