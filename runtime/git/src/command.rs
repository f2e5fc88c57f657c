//! Running git.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{
    Seek, Write, {self},
};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use tokio::sync::Semaphore;
use troupe_core::text;
use troupe_journal::disk;
use troupe_process::resources::{Resources, WorkKind, retry};
use troupe_process::{Confinement, Program, Reach, output_of};

use crate::error::{Result, cannot};
use crate::lock::FileLock;
use crate::snapshot::LatestScans;
use crate::{GitError, programs};

pub(crate) const DEADLINE: Duration = Duration::from_mins(10);
pub(crate) const MAX_OUTPUT_BYTES: u64 = 1 << 30;
/// Runs of git at once.
const SLOTS: usize = 8;
const SETTINGS: [&str; 14] = [
    // Nobody is there for a hook or a passphrase, and housekeeping must not start in a hundred worktrees.
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "gc.auto=0",
    "maintenance.auto=false",
    // These would refuse work, or spread it to where it was not asked for.
    "core.safecrlf=false",
    "submodule.recurse=false",
    "core.quotePath=true",
    // The user's own git may be packing the references.
    "core.filesRefLockTimeout=10000",
    "core.packedRefsTimeout=10000",
    // A checkout is reused once its work is on a branch, so that branch must outlive a power cut.
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    // Only this version lets a commit be fetched by its id.
    "protocol.version=2",
];
/// These would point git at the repository of whatever started us, such as a hook.
const REDIRECTIONS: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
];

/// Git on this machine, for one runtime. Clones share it.
#[derive(Clone)]
pub struct Git {
    installation: Arc<Installation>,
    pub(crate) resources: Resources,
}

struct Installation {
    program: PathBuf,
    env: HashMap<OsString, OsString>,
    /// Troupe's own folder.
    home: PathBuf,
    slots: Semaphore,
    scans: LatestScans,
}

impl Git {
    /// `program` is run with `env`. Worktrees and snapshots are kept in `home`.
    pub fn new(program: PathBuf, env: HashMap<OsString, OsString>, home: PathBuf) -> Self {
        let slots = Semaphore::new(SLOTS);
        let installation = Installation { program, env, home, slots, scans: Default::default() };
        Self { installation: installation.into(), resources: Resources::default() }
    }

    /// Has its work queue with other work for descriptors and threads.
    pub fn sharing(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// What a command that only reads prints in `folder`, whether or not it succeeds.
    pub async fn read(
        &self,
        folder: &Path,
        args: &[&str],
        input: Option<&[u8]>,
        most_bytes: u64,
        time: Duration,
    ) -> Result<std::process::Output> {
        let input = self.input_file(input).await?;
        let command = self.at(folder).env("GIT_NO_LAZY_FETCH", "1");
        command.output(args, input, most_bytes, time).await
    }

    /// Git in `folder`, where it can only read.
    pub(crate) fn at(&self, folder: &Path) -> GitCommand {
        GitCommand {
            git: self.clone(),
            folder: folder.into(),
            confinement: Confinement::default(),
            variables: Vec::new(),
            lock: None,
        }
    }

    pub(crate) fn env(&self) -> &HashMap<OsString, OsString> {
        &self.installation.env
    }

    pub(crate) fn user_home(&self) -> Option<&Path> {
        self.env().get(OsStr::new("HOME")).map(Path::new)
    }

    pub(crate) fn scans(&self) -> &LatestScans {
        &self.installation.scans
    }

    /// The real path of Troupe's own folder.
    pub(crate) fn home(&self) -> PathBuf {
        self.installation.home.canonicalize().unwrap_or_else(|_| self.installation.home.clone())
    }

    /// Makes the folder called `name` in that one, and gives its real path.
    pub(crate) fn private_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.installation.home.join(name);
        let made = disk::make_private_folder(&folder).and_then(|()| folder.canonicalize());
        made.map_err(cannot("make a folder in Troupe's home"))
    }

    /// A file with no name. Other users can read a command line, and commands the temporary folder.
    pub(crate) async fn temporary_file(&self) -> Result<File> {
        let home = self.private_folder("")?;
        retry(|| tempfile::tempfile_in(&home)).await.map_err(cannot("make a temporary file"))
    }

    async fn input_file(&self, input: Option<&[u8]>) -> Result<Option<File>> {
        let Some(input) = input else { return Ok(None) };
        let mut file = self.temporary_file().await?;
        let written = file.write_all(input).and_then(|()| file.rewind());
        written.map_err(cannot("write a temporary file"))?;
        Ok(Some(file))
    }

    /// Does work on files off the async threads, once there is room for it.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        doing: &'static str,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.resources.acquire(WorkKind::FileTool).await;
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| Err(error.into())).map_err(cannot(doing))
    }
}

/// Git in one folder, with what it may write.
#[derive(Clone)]
pub(crate) struct GitCommand {
    pub(crate) git: Git,
    pub(crate) folder: PathBuf,
    confinement: Confinement,
    variables: Vec<(&'static str, OsString)>,
    lock: Option<Arc<File>>,
}

impl GitCommand {
    /// Lets it write `folder` too. A filter such as LFS's may have files to fetch, so it gets the network.
    pub(crate) fn writing(mut self, folder: &Path) -> Self {
        self.confinement.writable.push(folder.into());
        self.confinement.reach = Reach::Others;
        self
    }

    /// The same without the network.
    pub(crate) fn writing_offline(mut self, folder: &Path) -> Self {
        self.confinement.writable.push(folder.into());
        self.confinement.reach = Reach::Attributes;
        self
    }

    /// The same folder, with no right to write and none of the variables that point git elsewhere.
    pub(crate) fn reading_only(mut self) -> Self {
        self.variables.retain(|(name, _)| !REDIRECTIONS.contains(name));
        Self { confinement: Confinement::default(), ..self }
    }

    /// The same repository and index, with the files of the checkout at `top`.
    pub(crate) fn with_files_of(self, top: &Path) -> Self {
        let git_folder = self.folder.join(".git");
        Self { folder: top.into(), ..self }.env("GIT_DIR", git_folder).env("GIT_WORK_TREE", top)
    }

    pub(crate) fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// Git outlives a crash of this process, and must keep the next one out until it is done.
    pub(crate) fn holding(self, lock: &FileLock) -> Self {
        Self { lock: Some(lock.file().clone()), ..self }
    }

    /// The same in the checkout at `path` below its folder. Git does not look above that for a repository.
    pub(crate) fn inside(&self, path: &Path) -> Self {
        let folder = self.folder.join(path);
        let ceiling = folder.parent().unwrap_or(&folder).to_owned();
        Self { folder, ..self.clone() }.env("GIT_CEILING_DIRECTORIES", ceiling)
    }

    /// What it prints, less the last newline.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<String> {
        Ok(as_line(&self.bytes(args).await?))
    }

    pub(crate) async fn succeeds(&self, args: &[&str]) -> bool {
        self.bytes(args).await.is_ok()
    }

    pub(crate) async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed_file(args, None).await
    }

    /// The paths that it prints, each ended by a NUL.
    pub(crate) async fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes(args).await?).map(as_path).collect())
    }

    pub(crate) async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.feed_file(args, self.git.input_file(Some(input)).await?).await
    }

    /// Gives it `paths`, each ended by a NUL. With none, it is not run.
    pub(crate) async fn feed_paths(&self, args: &[&str], paths: &[PathBuf]) -> Result<()> {
        let input = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
        if !paths.is_empty() {
            self.feed(args, &bstr::concat(input)).await?;
        }
        Ok(())
    }

    pub(crate) async fn feed_file(&self, args: &[&str], input: Option<File>) -> Result<Vec<u8>> {
        let output = self.output(args, input, MAX_OUTPUT_BYTES, DEADLINE).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = text::clip(text::decode(&[output.stderr, output.stdout].concat()).trim(), 1000);
        let command = args.iter().find(|word| !word.starts_with('-') && !word.contains('='));
        Err(GitError::Failed { command: command.copied().unwrap_or_default().into(), said })
    }

    async fn output(
        &self,
        args: &[&str],
        input: Option<File>,
        most_bytes: u64,
        time: Duration,
    ) -> Result<std::process::Output> {
        let _slot = self.git.installation.slots.acquire().await;
        let _permit = self.git.resources.acquire(WorkKind::Git).await;
        let running = async {
            let mut program = self.program();
            if Confinement::is_supported() {
                retry(|| program.pre_exec.confine(&self.confinement)).await?;
            } else {
                let writes = !self.confinement.writable.is_empty();
                programs::turn_off(&mut program, self.program(), writes).await?;
            }
            program.args(args);
            output_of(program, input, most_bytes, time).await
        };
        running.await.map_err(|error| match self.folder.exists() {
            true => cannot("run git")(error),
            false => {
                let why = format!("{} is no longer there", self.folder.display());
                cannot("run git")(io::Error::new(error.kind(), why))
            }
        })
    }

    fn program(&self) -> Program {
        let mut program = Program::new(&self.git.installation.program, &self.folder);
        program.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let is_redirection = |name: &OsStr| REDIRECTIONS.iter().any(|listed| name == *listed);
        program.envs(self.git.env().iter().filter(|(name, _)| !is_redirection(name)));
        // Its messages are read for a shortage, so they must not be translated.
        program.env("GIT_TERMINAL_PROMPT", "0").env("LANGUAGE", "en");
        program.envs(self.variables.iter().cloned());
        // So Ctrl-C does not cut it off in the middle of keeping someone's work.
        program.pre_exec.leave_group();
        if let Some(lock) = &self.lock {
            program.pre_exec.keep_open(lock.clone());
        }
        program
    }
}

/// Whether each of Troupe's own git commands gives `key` a value, which hides the user's.
pub(crate) fn is_forced_setting(key: &str) -> bool {
    SETTINGS
        .iter()
        .filter_map(|setting| setting.split_once('='))
        .any(|(forced, _)| forced.eq_ignore_ascii_case(key))
}

/// The parts of what git prints with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|field| !field.is_empty())
}

pub(crate) fn as_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(crate) fn as_line(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').into()
}
