//! Rules about files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::real_path;

/// As in `.gitignore`: a name at any depth, or else a path. Either covers all that is below it.
#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The folders before any wildcard. They may be links, so they are resolved on each use.
    start: PathBuf,
    rest: Option<GlobMatcher>,
    is_name: bool,
}

impl PathPattern {
    pub(super) fn new(text: &str, home: Option<&Path>) -> Self {
        let text = text
            .strip_suffix("/**")
            .filter(|it| !it.is_empty())
            .map_or(text.into(), |it| format!("{it}/."));
        let is_name =
            !text.trim_end_matches('/').contains('/') && text != "~" || text.starts_with("**/");
        let path = match Path::new(&text).strip_prefix("~").ok().zip(home) {
            Some((rest, home)) => home.join(rest),
            None if is_name => Path::new("**").join(&text),
            None => text.into(),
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
        Self { start, rest, is_name }
    }

    /// A pattern that `restricts` also covers its name outside the project, and where its links lead.
    pub(super) fn covers(&self, path: &Path, bases: &[PathBuf], restricts: bool) -> bool {
        let below = |start: &Path| {
            let Ok(inside) = path.strip_prefix(start) else { return false };
            let mut places = inside.ancestors().filter(|it| *it != Path::new(""));
            self.rest.as_ref().is_none_or(|rest| places.any(|it| rest.is_match(it)))
        };
        let is_inside = || bases.iter().any(|base| path.starts_with(base));
        self.starts(bases, restricts).any(|start| below(&start))
            || restricts && self.is_name && !is_inside() && below("/".as_ref())
    }

    /// Whether removing `folder` would take along something that it names.
    pub(super) fn lies_in(&self, folder: &Path, bases: &[PathBuf]) -> bool {
        !self.is_name && self.starts(bases, true).any(|start| start.starts_with(folder))
    }

    /// An agent can make links in the project, so one there must not widen what is allowed.
    fn starts(&self, bases: &[PathBuf], restricts: bool) -> impl Iterator<Item = PathBuf> {
        let is_outside = self.start.is_absolute() || self.start.starts_with("..");
        let starts = bases.iter().map(|base| base.join(&self.start));
        starts.flat_map(move |start| {
            let real = (restricts || is_outside).then(|| real_path(&start).ok()).flatten();
            [start].into_iter().chain(real)
        })
    }
}
