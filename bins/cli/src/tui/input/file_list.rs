//! The project's files, for completing `@paths`. They are listed on another thread, and cached.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

const MAX_FILES: usize = 200_000;
const MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct FileList {
    /// Relative paths. A folder's path ends with a slash.
    paths: Vec<String>,
    listed_at: Option<Instant>,
    listing: Option<JoinHandle<Vec<String>>>,
}

impl FileList {
    pub(crate) fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Starts to list `project`, unless the list is recent or is being made.
    pub(crate) fn refresh_if_stale(&mut self, project: &Path) {
        let is_stale = self.listed_at.is_none_or(|time| time.elapsed() >= MAX_AGE);
        if is_stale && self.listing.is_none() {
            let project = project.to_owned();
            self.listing = Some(tokio::task::spawn_blocking(move || list_files(&project)));
        }
    }

    /// Waits for a new list, forever if none is being made. This is cancel-safe.
    pub(crate) async fn receive(&mut self) {
        let Some(listing) = &mut self.listing else { return std::future::pending().await };
        self.paths = listing.await.unwrap_or_default();
        self.listing = None;
        self.listed_at = Some(Instant::now());
    }
}

/// Lists the files and folders that git does not ignore.
fn list_files(project: &Path) -> Vec<String> {
    let relative_path = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(project).ok()?.to_str()?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(format!("{path}{slash}"))
    };
    let mut walk = ignore::WalkBuilder::new(project);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    // The first entry is the project itself.
    walk.build().flatten().skip(1).filter_map(relative_path).take(MAX_FILES).collect()
}
