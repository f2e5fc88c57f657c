//! The repository that holds one project's snapshots.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use super::StoredKind;
use super::import::parse_cache_header;
use crate::command::diff::{TreeChange, TreeEntry};
use crate::command::git::Git;
use crate::command::runner::GitCommand;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::lock::FileLock;
use crate::repository::layout;

const STORES_FOLDER: &str = "snapshots";
const MAX_LOOSE_BYTES: u64 = 4 << 20;
const ABANDONED_AFTER: Duration = Duration::from_mins(1);

/// One project's snapshots.
pub struct SnapshotStore {
    /// The store's name in the journal.
    pub name: String,
    pub(super) folder: PathBuf,
    pub(super) git: Git,
}

/// A file in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredFile {
    /// How the file is stored.
    pub kind: StoredKind,
    /// The id of the stored blob.
    pub id: String,
}

/// A file that differs between two snapshots.
#[derive(Clone, Debug, Default)]
pub struct SnapshotChange {
    /// `None` if the file was added.
    pub before: Option<StoredFile>,
    /// `None` if the file was removed.
    pub after: Option<StoredFile>,
}

impl SnapshotStore {
    /// Returns the store called `name`, which need not exist yet.
    pub fn open(git: &Git, name: &str) -> Result<Self> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(failed_to("find a snapshot")(io::ErrorKind::InvalidInput.into()));
        }
        let folder = git.private_folder(STORES_FOLDER)?.join(name);
        Ok(Self { name: name.into(), folder, git: git.clone() })
    }

    /// Lists every store.
    pub fn all(git: &Git) -> Vec<Self> {
        let folders = folders::entries(&git.home().join(STORES_FOLDER));
        folders
            .iter()
            .filter_map(|folder| Self::open(git, folder.file_name()?.to_str()?).ok())
            .collect()
    }

    /// The store's size on disk.
    pub fn size(&self) -> u64 {
        folders::disk_usage(&self.folder)
    }

    /// When a snapshot was last added.
    pub fn last_used(&self) -> SystemTime {
        let modified = self.scans_folder().metadata().and_then(|folder| folder.modified());
        modified.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(super) fn create(&self) -> Result<()> {
        let made = layout::write_bare(&self.folder)
            .and_then(|()| std::fs::create_dir_all(self.scans_folder()));
        made.map_err(failed_to("make a store of snapshots"))
    }

    /// Removes the temporary packs of imports that were killed. A live import writes constantly, so its
    /// pack is never old.
    pub(super) fn clear_abandoned_packs(&self) {
        for file in folders::entries(&self.folder.join("objects/pack")) {
            let is_draft =
                file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_"));
            let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if is_draft && age().is_some_and(|age| age > ABANDONED_AFTER) {
                let _ = folders::remove(&file);
            }
        }
    }

    /// Packs the loose objects once they are large. A loose object is a whole copy, while a pack stores deltas.
    pub(super) async fn pack_if_due(&self) -> Result<()> {
        let objects = self.folder.join("objects");
        let listing = move || {
            let mut ids = String::new();
            let mut bytes = 0;
            for entry in folders::walk(&objects).min_depth(2).into_iter().flatten() {
                let path = entry.path().strip_prefix(&objects).unwrap_or(entry.path());
                let id = path.to_string_lossy().replace('/', "");
                if id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    ids.extend([&id, "\n"]);
                    bytes += entry.metadata().map_or(0, |file| file.blocks() * 512);
                }
            }
            Ok((bytes > MAX_LOOSE_BYTES).then_some(ids))
        };

        if let Some(ids) = self.git.run_blocking("look through the snapshots", listing).await? {
            self.command()
                .run_with_input(&["pack-objects", "--quiet", "objects/pack/pack"], ids.as_bytes())
                .await?;
            self.command().run(&["prune-packed"]).await?;
        }
        Ok(())
    }

    pub(super) fn scans_folder(&self) -> PathBuf {
        self.folder.join("scans")
    }

    pub(super) fn command(&self) -> GitCommand {
        self.git.command_in(&self.folder).allow_writes(&self.folder).env("GIT_DIR", &self.folder)
    }

    /// Lists the files that differ between two snapshots, by path relative to the root.
    pub async fn changes(
        &self,
        before: &str,
        after: &str,
    ) -> Result<BTreeMap<PathBuf, SnapshotChange>> {
        let mut changes = BTreeMap::<_, SnapshotChange>::new();
        if before == after {
            return Ok(changes);
        }

        for TreeChange { path, before, after } in self.command().changes(before, after).await? {
            let mut names = path.iter();
            let Some(kind) = names
                .next()
                .and_then(|folder| StoredKind::from_folder_name(folder.as_encoded_bytes()))
            else {
                continue;
            };
            // A file whose kind has changed is removed from one folder, and added to another.
            let change = changes.entry(names.as_path().to_owned()).or_default();
            let stored =
                |entry: Option<TreeEntry>| entry.map(|entry| StoredFile { kind, id: entry.id });
            change.before = stored(before).or(change.before.take());
            change.after = stored(after).or(change.after.take());
        }
        Ok(changes)
    }

    /// Reads the blobs with these `ids`.
    pub async fn read_blobs(&self, ids: BTreeSet<&str>) -> Result<HashMap<String, Vec<u8>>> {
        let mut contents = HashMap::new();
        if ids.is_empty() {
            return Ok(contents);
        }

        let asked = String::from_iter(ids.iter().flat_map(|id| [*id, "\n"]));
        let output = self
            .command()
            .run_with_input(&["cat-file", "--batch=%(objectsize)"], asked.as_bytes())
            .await?;
        let mut rest = &output[..];
        for id in ids {
            let (content, after) = split_blob(rest)
                .ok_or_else(|| failed_to("read a snapshot")(io::ErrorKind::NotFound.into()))?;
            contents.insert(id.into(), content.to_vec());
            rest = after;
        }
        Ok(contents)
    }

    /// Removes every snapshot except those in `kept` and the latest of each folder that still exists. If
    /// `kept` is empty, removes the whole store. Does nothing while a snapshot is being taken.
    pub async fn keep_only(&self, mut kept: BTreeSet<String>) -> Result<()> {
        let mut locks = Vec::new();
        let mut caches = folders::entries(&self.scans_folder());
        let is_lock =
            |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "lock");
        for file in caches.iter().filter(is_lock) {
            let Some(lock) = FileLock::try_acquire(file).await? else { return Ok(()) };
            locks.push(lock);
        }

        let folder = self.folder.clone();
        if kept.is_empty() {
            return self
                .git
                .run_blocking("remove snapshots", move || folders::remove(&folder))
                .await;
        }

        caches.retain(|file| file.extension().is_none());
        for file in caches {
            match parse_cache_header(&std::fs::read(&file).unwrap_or_default()) {
                Some((tree, root)) if root.exists() => {
                    kept.insert(tree);
                }
                _ => folders::remove(&file).map_err(failed_to("remove snapshots"))?,
            }
        }

        let asked = String::from_iter(kept.iter().flat_map(|tree| [tree, "\n"]));
        let found = self
            .command()
            .run_with_input(&["cat-file", "--batch-check=%(objectname)"], asked.as_bytes())
            .await?;
        // The line for a missing tree has a second word.
        let trees = found.lines().filter(|line| !line.contains(&b' ')).map(ByteSlice::to_str_lossy);
        let references = String::from_iter(trees.map(|tree| format!("{tree} refs/kept/{tree}\n")));
        let written = folders::replace(&folder.join("packed-refs"), references.as_bytes())
            .and_then(|()| folders::remove(&folder.join("refs/scans")));
        written.map_err(failed_to("remove snapshots"))?;

        self.command().run(&["repack", "-a", "-d", "-q", "-n", "--no-write-bitmap-index"]).await?;
        self.command().run(&["prune"]).await.map(drop)
    }
}

/// Splits the first blob off the output of `git cat-file --batch`, which is a size line and then the content.
fn split_blob(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = output.split_once_str("\n")?;
    let size = size.to_str().ok()?.parse().ok()?;
    let (content, rest) = rest.split_at_checked(size)?;
    Some((content, rest.get(1..)?))
}
