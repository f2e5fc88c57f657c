//! Creates a checkout's repository from its source's settings, references and objects.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use crate::error::Result;
use crate::folders;
use crate::repository::layout;
use crate::repository::settings::SourceSettings;
use crate::repository::source::SourceCheckout;

/// The files that affect checkouts, commits or history. The last two hold the keys of git-crypt and transcrypt.
const COPIED_FILES: [&str; 6] =
    ["info/exclude", "info/attributes", "info/grafts", "shallow", "git-crypt", "crypt"];
const SPARSE_PATTERNS: &str = "info/sparse-checkout";
const ALTERNATES: &str = "objects/info/alternates";

/// The data needed to write a copy of a source repository.
pub(crate) struct RepositoryCopy {
    source: SourceCheckout,
    pub(crate) settings: SourceSettings,
    /// The source's references, a commit and a name to a line.
    pub(crate) references: String,
    symbolic_references: Vec<(String, String)>,
}

impl RepositoryCopy {
    pub(crate) async fn read(source: &SourceCheckout) -> Result<Self> {
        let (settings, (references, symbolic_references)) =
            tokio::try_join!(SourceSettings::read(source), source.references())?;
        Ok(Self { source: source.clone(), settings, references, symbolic_references })
    }

    /// Writes the repository at `git_folder`, with `head` as its HEAD. Of an earlier repository there, only
    /// the entries in `kept` stay. `borrowed` is the folder for its hard links, which no agent can write.
    pub(crate) fn write(
        &self,
        git_folder: &Path,
        head: &str,
        borrowed: &Path,
        kept: &[&str],
    ) -> io::Result<()> {
        if !git_folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            folders::remove(git_folder)?;
        }
        for path in folders::entries(git_folder) {
            if path.is_symlink() || !kept.iter().any(|name| path.ends_with(name)) {
                folders::remove(&path)?;
            }
        }

        folders::remove(&git_folder.join("objects/info"))?;
        layout::write(git_folder, head, &self.settings.copied)?;
        fs::write(git_folder.join("packed-refs"), &self.references)?;
        for (name, target) in &self.symbolic_references {
            layout::write_reference(git_folder, name, &format!("ref: {target}"))?;
        }

        let SourceCheckout { common_folder, git_folder: own_folder, .. } = &self.source;
        for name in COPIED_FILES {
            copy_or_link(&common_folder.join(name), &git_folder.join(name))?;
        }
        copy_or_link(&own_folder.join(SPARSE_PATTERNS), &git_folder.join(SPARSE_PATTERNS))?;

        link_hooks(common_folder, git_folder)?;
        borrow_objects(common_folder, git_folder, borrowed)
    }
}

/// Links each of the source's hooks, except git's samples.
fn link_hooks(common_folder: &Path, git_folder: &Path) -> io::Result<()> {
    fs::create_dir(git_folder.join("hooks"))?;
    for hook in folders::entries(&common_folder.join("hooks")) {
        if hook.extension().is_none_or(|extension| extension != "sample") {
            symlink(&hook, git_folder.join("hooks").join(hook.file_name().unwrap_or_default()))?;
        }
    }
    Ok(())
}

/// Makes the source's objects available to the repository at `git_folder`, through alternates.
fn borrow_objects(common_folder: &Path, git_folder: &Path, borrowed: &Path) -> io::Result<()> {
    link_objects(&common_folder.join("objects"), borrowed, true)?;
    // Git follows alternates only five deep, so those of the source are named here too.
    let inherited = fs::read_to_string(common_folder.join(ALTERNATES)).unwrap_or_default();
    let inherited = inherited.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut alternates =
        Vec::from_iter(inherited.map(|line| common_folder.join("objects").join(line)));
    alternates.extend([common_folder.join("objects"), borrowed.to_owned()]);
    let lines = alternates.iter().map(|folder| format!("{}\n", folder.display()));
    fs::write(git_folder.join(ALTERNATES), String::from_iter(lines))
}

/// Copies a file, or links to it if it is a link: the target may be hidden from the agent that made the link.
pub(crate) fn copy_or_link(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() { symlink(from, to) } else { folders::copy(from, to) }
}

/// Hard-links the source's `objects` into `borrowed`, so that the user's `git gc` cannot remove an object
/// that the agent builds on. Across file systems linking fails, and only the branch protects the objects.
pub(crate) fn link_objects(objects: &Path, borrowed: &Path, removes_stale: bool) -> io::Result<()> {
    let is_hexadecimal = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut subfolders = names_in(objects, |name| name.len() == 2 && is_hexadecimal(name));
    subfolders.extend(names_in(borrowed, |name| name.len() == 2));
    fs::create_dir_all(borrowed)?;
    // Packs come last, so an object that is being packed just now is found in one place or the other.
    for subfolder in subfolders.into_iter().chain(["pack".into()]) {
        let from = objects.join(&subfolder);
        let to = borrowed.join(&subfolder);
        let wanted = names_in(&from, |name| {
            is_hexadecimal(name) || name.starts_with("pack-") && !name.ends_with(".keep")
        });
        let linked = names_in(&to, |_| true);
        if removes_stale {
            for name in linked.difference(&wanted) {
                fs::remove_file(to.join(name))?;
            }
        }
        if linked.is_empty() {
            fs::create_dir_all(&to)?;
        }
        for name in wanted.difference(&linked) {
            let linking = fs::hard_link(from.join(name), to.join(name));
            if linking.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn names_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> HashSet<OsString> {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_str().is_some_and(&is_wanted)).collect()
}
