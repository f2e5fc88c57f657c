//! Stores the files that changed since a folder's last snapshot, through git-fast-import(1).
//!
//! A cache file describes the last snapshot in NUL-terminated fields: the tree, the root folder, and then
//! one field for each file with its kind, stamp and path.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;

use super::scan::ScannedFile;
use super::store::SnapshotStore;
use super::{LINK_MODE, MAX_FILE_BYTES, StoredKind};
use crate::command::runner::{as_path, fields, to_trimmed_string};
use crate::error::Result;
use crate::folders;
use crate::lock::FileLock;

/// The cached stamp of a file that must be read again next time.
const NO_STAMP: u64 = 0;

/// Takes one snapshot of `root`.
pub(super) struct SnapshotImporter<'a> {
    pub(super) store: &'a SnapshotStore,
    pub(super) root: &'a Path,
    /// The root's name in the store.
    pub(super) name: &'a str,
    pub(super) lock: &'a FileLock,
    pub(super) max_bytes: u64,
}

/// The result of comparing a scan with the cache.
enum ScanComparison {
    Unchanged { tree: String },
    Changed { commands: File, entries: Vec<u8> },
}

impl SnapshotImporter<'_> {
    pub(super) fn cache_file(&self) -> PathBuf {
        self.store.scans_folder().join(self.name)
    }

    /// Stores `files`, and returns the snapshot's tree.
    pub(super) async fn import(&self, files: &Arc<Vec<ScannedFile>>) -> Result<String> {
        let git = &self.store.git;
        let writer = ImportWriter {
            root: self.root.into(),
            reference: format!("refs/scans/{}", self.name),
            bytes_left: self.max_bytes,
            commands: BufWriter::new(git.temporary_file().await?),
        };
        let cache_file = self.cache_file();
        let files = files.clone();
        let comparing =
            move || writer.compare(&std::fs::read(cache_file).unwrap_or_default(), &files);
        let (commands, entries) =
            match git.run_blocking("copy the project's files", comparing).await? {
                ScanComparison::Unchanged { tree } => return Ok(tree),
                ScanComparison::Changed { commands, entries } => (commands, entries),
            };

        self.store.clear_abandoned_packs();
        let repository = self.store.command().with_lock(self.lock);
        let tree = parse_tree_id(&repository.run_with_file(&FAST_IMPORT, Some(commands)).await?);

        let cache =
            [tree.as_bytes(), b"\0", self.root.as_os_str().as_encoded_bytes(), b"\0", &entries]
                .concat();
        let cache_file = self.cache_file();
        git.run_blocking("keep a snapshot", move || folders::replace(&cache_file, &cache)).await?;
        // Packing may fail harmlessly, since another process may be packing the same objects.
        let _ = self.store.pack_if_due().await;
        Ok(tree)
    }
}

pub(super) const FAST_IMPORT: [&str; 5] =
    ["fast-import", "--quiet", "--force", "--done", "--depth=0"];

/// Parses the tree id from the output of fast-import's `ls ""`.
pub(super) fn parse_tree_id(output: &[u8]) -> String {
    to_trimmed_string(output).split([' ', '\t']).nth(2).unwrap_or_default().into()
}

/// Parses the tree and the root folder at the start of a cache file.
pub(super) fn parse_cache_header(cache: &[u8]) -> Option<(String, PathBuf)> {
    let mut parts = fields(cache);
    Some((parts.next()?.to_str_lossy().into(), as_path(parts.next()?)))
}

/// Writes the fast-import commands for one snapshot.
struct ImportWriter {
    root: PathBuf,
    reference: String,
    bytes_left: u64,
    commands: BufWriter<File>,
}

impl ImportWriter {
    fn compare(mut self, cache: &[u8], files: &[ScannedFile]) -> io::Result<ScanComparison> {
        let mut known = HashMap::with_capacity(files.len());
        known.extend(
            fields(cache).skip(2).filter_map(CachedFile::parse).map(|file| (file.path, file)),
        );
        let mut entries = Vec::with_capacity(cache.len());
        let mut changed = Vec::new();
        let mut replaced = Vec::new();
        for file in files {
            match known.remove(file.path.as_os_str().as_encoded_bytes()) {
                Some(cached) if cached.stamp == file.stamp => {
                    entries.extend_from_slice(cached.entry);
                    entries.push(0);
                }
                earlier => {
                    changed.push(file);
                    replaced.extend(earlier);
                }
            }
        }

        let newly_ignored =
            Vec::from_iter(known.values().filter_map(|file| self.rescan_if_changed(file)));
        changed.extend(&newly_ignored);
        let last_tree = parse_cache_header(cache).map(|(tree, _)| tree);
        if changed.is_empty()
            && known.is_empty()
            && let Some(tree) = last_tree
        {
            return Ok(ScanComparison::Unchanged { tree });
        }

        write_commit_header(&mut self.commands, &self.reference)?;
        match last_tree {
            Some(tree) => writeln!(self.commands, "M 040000 {tree} \"\"")?,
            // Git would give no tree for a project with no files.
            None => write_file(&mut self.commands, "100644", b"format", b"1")?,
        }
        for CachedFile { folder, path, .. } in known.into_values().chain(replaced) {
            writeln!(self.commands, "D {}", quoted(&[folder, b"/", path].concat()))?;
        }

        changed.sort_by_key(|file| Reverse(file.modified));
        for file in changed {
            let folder = self.copy(file)?.folder();
            let stamp = if file.is_recent { NO_STAMP } else { file.stamp };
            write!(entries, "{folder} {stamp:x} ")?;
            entries.extend(file.path.as_os_str().as_encoded_bytes());
            entries.push(0);
        }

        writeln!(self.commands, "ls \"\"\n\ndone")?;
        let mut commands = self.commands.into_inner()?;
        commands.rewind()?;
        Ok(ScanComparison::Changed { commands, entries })
    }

    /// Rescans a cached file that the scan did not list. The file may have been changed and ignored in
    /// one step, and is then stored once more so that the change can be undone.
    fn rescan_if_changed(&self, cached: &CachedFile) -> Option<ScannedFile> {
        let path = self.root.join(as_path(cached.path));
        let metadata = path.symlink_metadata().ok()?;
        let file = ScannedFile::new(as_path(cached.path), &metadata, SystemTime::now());
        let is_file = metadata.is_file() && folders::has_no_symlink_ancestor(&path);
        (is_file && file.stamp != cached.stamp).then_some(file)
    }

    fn copy(&mut self, file: &ScannedFile) -> io::Result<StoredKind> {
        let fits = file.size <= MAX_FILE_BYTES.min(self.bytes_left);
        let read = fits.then(|| read(&self.root.join(&file.path), file.mode));
        let (kind, content) = match read {
            Some(Ok(content)) => (StoredKind::Copied(file.mode), content),
            Some(Err(error)) if troupe_process::resources::is_shortage(&error) => {
                return Err(error);
            }
            _ => (StoredKind::Uncopied, file.stamp.to_string().into_bytes()),
        };
        self.bytes_left = self.bytes_left.saturating_sub(content.len() as u64);
        let path =
            [kind.folder().as_bytes(), b"/", file.path.as_os_str().as_encoded_bytes()].concat();
        write_file(&mut self.commands, "100644", &path, &content).map(|()| kind)
    }
}

/// One file's entry in the cache.
struct CachedFile<'a> {
    /// The unparsed entry.
    entry: &'a [u8],
    /// The top-level folder of the snapshot's tree that holds the file.
    folder: &'a [u8],
    stamp: u64,
    path: &'a [u8],
}

impl<'a> CachedFile<'a> {
    fn parse(entry: &'a [u8]) -> Option<Self> {
        let (folder, rest) = entry.split_once_str(" ")?;
        let (stamp, path) = rest.split_once_str(" ")?;
        let stamp = u64::from_str_radix(str::from_utf8(stamp).ok()?, 16).ok()?;
        Some(Self { entry, folder, stamp, path })
    }
}

fn read(path: &Path, mode: u32) -> io::Result<Vec<u8>> {
    if mode == LINK_MODE {
        return Ok(path.read_link()?.into_os_string().into_encoded_bytes());
    }
    // The file may have become a link or a pipe since the scan.
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

pub(super) fn write_commit_header(commands: &mut impl Write, reference: &str) -> io::Result<()> {
    writeln!(commands, "commit {reference}\ncommitter Troupe <> 0 +0000\ndata 0")
}

pub(super) fn write_file(
    commands: &mut impl Write,
    mode: &str,
    path: &[u8],
    content: &[u8],
) -> io::Result<()> {
    writeln!(commands, "M {mode} inline {}\ndata {}", quoted(path), content.len())?;
    commands.write_all(content)?;
    writeln!(commands)
}

/// Quotes `path` in the C style that git reads.
fn quoted(path: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in path {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => text += &format!("\\{byte:03o}"),
            _ => text.push(byte.into()),
        }
    }
    text + "\""
}
