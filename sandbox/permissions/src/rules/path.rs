//! Rules about files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use troupe_core::policy::SettingsFormat;

use crate::paths::real_path;

/// A pattern as in `.gitignore`: a name at any depth, or else a path. Both match everything below.
#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The folders before the first wildcard. They may be links, so they are resolved on each use.
    start: PathBuf,
    rest: Option<GlobMatcher>,
    /// Whether the pattern matches at any depth.
    is_name: bool,
    /// Whether the pattern was written as `/path`, which other tools read from the project's root.
    has_one_slash: bool,
    written_for: SettingsFormat,
    text: String,
}

/// The folders that hold a project's settings or are the root of its repository, each with its
/// distance above the session's folder.
#[derive(Debug, Default)]
pub(super) struct ProjectRoots(Vec<(PathBuf, usize)>);

impl ProjectRoots {
    pub(super) fn new(folder: &Path, roots: &[PathBuf]) -> Self {
        let with_depth =
            |root: &PathBuf| Some((root.clone(), folder.strip_prefix(root).ok()?.iter().count()));
        Self(roots.iter().filter_map(with_depth).collect())
    }

    /// Returns a session's `own` base folders, followed by these roots and their counterparts above
    /// the first of `own`, which is the session's folder.
    pub(super) fn bases(&self, own: &[PathBuf]) -> Vec<PathBuf> {
        let counterpart = |depth: usize| own.first()?.ancestors().nth(depth);
        let roots =
            self.0.iter().flat_map(|(root, depth)| [Some(root.as_path()), counterpart(*depth)]);
        let mut bases = Vec::<PathBuf>::new();
        for base in own.iter().map(PathBuf::as_path).chain(roots.flatten()) {
            if !bases.iter().any(|known| known == base) {
                bases.push(base.into());
            }
        }
        bases
    }
}

impl PathPattern {
    pub(super) fn new(text: &str, home: Option<&Path>, written_for: SettingsFormat) -> Self {
        let has_one_slash = text.starts_with('/') && !text.starts_with("//");
        let text = match text.strip_suffix("/**") {
            Some(folder) if !folder.is_empty() => format!("{folder}/."),
            _ => text.to_owned(),
        };
        let is_name =
            (!text.trim_end_matches('/').contains('/') && text != "~") || text.starts_with("**/");
        let path = match Path::new(&text).strip_prefix("~").ok().zip(home) {
            Some((rest, home)) => home.join(rest),
            None if is_name => Path::new("**").join(&text),
            None => (&text).into(),
        };

        let is_literal =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
        let start = PathBuf::from_iter(path.iter().take_while(is_literal));
        let rest = PathBuf::from_iter(path.iter().skip_while(is_literal));
        let glob = GlobBuilder::new(&rest.to_string_lossy())
            .literal_separator(true)
            .case_insensitive(cfg!(target_os = "macos"))
            .build();
        let rest = glob.ok().filter(|_| rest != Path::new("")).map(|glob| glob.compile_matcher());
        Self { start, rest, is_name, has_one_slash, written_for, text }
    }

    /// In a rule that `restricts`, a name also matches outside the project, and a link also matches
    /// its target.
    pub(super) fn is_match(&self, path: &Path, bases: &[PathBuf], restricts: bool) -> bool {
        let matches_below = |start: &Path| {
            let Ok(inside) = path.strip_prefix(start) else { return false };
            if !restricts
                && self.written_for == SettingsFormat::Claude
                && self.skips_dot_file(inside)
            {
                return false;
            }
            let mut ancestors = inside.ancestors().filter(|ancestor| *ancestor != Path::new(""));
            self.rest.as_ref().is_none_or(|rest| ancestors.any(|ancestor| rest.is_match(ancestor)))
        };
        let is_inside = || bases.iter().any(|base| path.starts_with(base));
        self.start_folders(bases, restricts).any(|start| matches_below(&start))
            || (restricts && self.is_name && !is_inside() && matches_below("/".as_ref()))
    }

    /// Whether removing `folder` would also remove something that the pattern names.
    pub(super) fn is_inside_folder(&self, folder: &Path, bases: &[PathBuf]) -> bool {
        !self.is_name && self.start_folders(bases, true).any(|start| start.starts_with(folder))
    }

    /// Claude Code asks before it changes `.git` or its own settings, whatever a wildcard allows.
    fn skips_dot_file(&self, inside: &Path) -> bool {
        let mut names = inside.iter().map(|name| name.to_string_lossy());
        names.any(|name| name.starts_with('.') && !self.text.contains(&*name))
    }

    /// The folders that the pattern starts from. An agent can create links in the project, so an
    /// allow rule does not follow them.
    fn start_folders(&self, bases: &[PathBuf], restricts: bool) -> impl Iterator<Item = PathBuf> {
        let from_root = self.start.strip_prefix("/").ok().filter(|_| self.has_one_slash);
        let mut start_folders = Vec::new();
        let mut is_outside = self.start.is_absolute() || self.start.starts_with("..");
        match from_root {
            Some(inside) if restricts => {
                start_folders.push(self.start.clone());
                start_folders.extend(bases.iter().map(|base| base.join(inside)));
            }
            Some(inside) if self.written_for == SettingsFormat::Claude => {
                is_outside = false;
                start_folders.extend(bases.last().map(|root| root.join(inside)));
            }
            _ if self.start.is_absolute() => start_folders.push(self.start.clone()),
            _ => start_folders.extend(bases.iter().map(|base| base.join(&self.start))),
        }
        start_folders.into_iter().flat_map(move |start| {
            let real = (restricts || is_outside).then(|| real_path(&start).ok()).flatten();
            [start].into_iter().chain(real)
        })
    }
}
