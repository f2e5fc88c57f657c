//! Starts a program that must do something between fork and exec.
//!
//! For that the standard library forks, which takes longer the more memory this process has: in a
//! fleet, longer than a whole short command. On Linux the child shares this process's memory
//! instead, as with `vfork`.

mod output;
mod reaper;
#[cfg(target_os = "linux")]
mod vfork;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{Pid, Resource};
use tokio::net::unix::pipe;
#[cfg(target_os = "linux")]
pub(crate) use vfork::NamespaceHandle;
#[cfg(target_os = "linux")]
pub(crate) use vfork::OwnedProcess;

pub use self::output::run_and_capture;
pub use self::reaper::Reaper;
use crate::confinement::WriteConfinement;
use crate::resources::FileLimit;

/// One step between fork and exec. It may make only raw system calls, and must not allocate, lock,
/// or change the parent's memory.
type PreExecStep = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

/// What a child does before it runs its program.
#[derive(Clone, Default)]
pub struct PreExec(Vec<PreExecStep>);

impl PreExec {
    /// Adds a step, which must follow the rules of a [`PreExecStep`].
    pub(crate) fn push(&mut self, step: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
        self.0.push(Arc::new(step));
    }

    /// Enters `confinement`.
    pub fn confine(&mut self, confinement: &WriteConfinement) -> io::Result<()> {
        let prepared = confinement.prepare()?;
        self.push(move || prepared.enter());
        Ok(())
    }

    /// Makes the kernel kill the child and its descendants first when memory runs out.
    pub fn raise_oom_score(&mut self) {
        use rustix::fs::{Mode, OFlags, open};
        self.push(|| {
            // Other systems have no such file, and no such setting.
            if let Ok(file) = open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty()) {
                let _ = rustix::io::write(file, b"1000");
            }
            Ok(())
        });
    }

    /// Starts a new process group, which the terminal's signals do not reach.
    pub fn start_process_group(&mut self) {
        self.push(|| Ok(rustix::process::setpgid(None, None)?));
    }

    /// Starts a new session, and registers it with `reaper`. With no controlling terminal, a
    /// password prompt fails instead of taking over the user's screen.
    pub fn start_session(&mut self, reaper: Option<&Reaper>) -> io::Result<()> {
        let handle = reaper.map(Reaper::handle).transpose()?;
        self.push(move || {
            let session = rustix::process::setsid()?;
            if let Some(handle) = &handle {
                handle.register(session);
            }
            Ok(())
        });
        Ok(())
    }

    /// Makes the child's standard input its controlling terminal. This must follow
    /// [`start_session`](Self::start_session).
    #[allow(unsafe_code, reason = "signal dispositions have no safe interface")]
    pub fn take_terminal(&mut self) {
        use nix::sys::signal::{SigHandler, Signal, signal};
        self.push(|| {
            // A shell starts its background jobs with these ignored, and Troupe may be one.
            for terminal_signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
                // SAFETY: no handler is installed, and the child has a table of handlers of its own.
                unsafe { signal(terminal_signal, SigHandler::SigDfl) }?;
            }
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        });
    }

    /// Restores the limit on open files. Programs that use select(2), or that close every
    /// descriptor, suffer under a high limit.
    pub fn limit_open_files(&mut self, limit: FileLimit) {
        self.push(move || Ok(rustix::process::setrlimit(Resource::Nofile, limit.0)?));
    }

    /// Leaves `file` open in the program, which then keeps any lock on it if this process dies.
    pub fn keep_open(&mut self, file: Arc<File>) {
        self.push(move || Ok(rustix::io::fcntl_setfd(&*file, rustix::io::FdFlags::empty())?));
    }

    /// Makes `command` run these steps between fork and exec.
    #[allow(unsafe_code, reason = "they must be taken between fork and exec")]
    pub fn attach_to(self, command: &mut tokio::process::Command) {
        // SAFETY: every step is created in this crate, and makes only raw system calls.
        unsafe { command.pre_exec(move || self.perform()) };
    }

    fn perform(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|step| step())
    }
}

/// A program that has not been started yet. A `Command` cannot be used to hold one, because it
/// replaces an argument that contains a NUL with other text instead of failing.
#[derive(Clone)]
pub struct Program {
    /// The program's path, followed by its arguments.
    words: Vec<OsString>,
    variables: BTreeMap<OsString, OsString>,
    folder: PathBuf,
    /// What the child does before it runs the program.
    pub pre_exec: PreExec,
    #[cfg(target_os = "linux")]
    pub(crate) namespaces: Option<NamespaceHandle>,
}

impl Program {
    /// The program at `path`, to run in `folder` with an empty environment.
    pub fn new(path: &Path, folder: &Path) -> Self {
        Self {
            words: vec![path.into()],
            variables: BTreeMap::new(),
            folder: folder.into(),
            pre_exec: PreExec::default(),
            #[cfg(target_os = "linux")]
            namespaces: None,
        }
    }

    /// Puts `wrapper` in front, so that this command line becomes its last arguments.
    pub(crate) fn wrap(&mut self, wrapper: impl IntoIterator<Item: Into<OsString>>) {
        self.words.splice(..0, wrapper.into_iter().map(Into::into));
    }

    /// Adds an argument.
    pub fn arg(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.args([word])
    }

    /// Adds arguments.
    pub fn args(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Removes a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.variables.remove(name.as_ref());
        self
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Sets variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.env(name, value);
        }
        self
    }

    /// Starts the program. `streams` are its stdin, stdout and stderr, and a missing stream is
    /// `/dev/null`.
    pub fn start(self, streams: [Option<OwnedFd>; 3]) -> io::Result<Child> {
        let streams = with_null_for_missing(streams)?;
        #[cfg(target_os = "linux")]
        if self.namespaces.is_some() || vfork::is_possible() {
            return vfork::start(&self, &streams).map(ChildKind::Vforked).map(Child);
        }
        self.fork(streams)
    }

    fn fork(self, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Child> {
        let mut command = tokio::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear().envs(self.variables).current_dir(self.folder);
        self.pre_exec.attach_to(&mut command);
        let child =
            command.stdin(stdin).stdout(stdout).stderr(stderr).kill_on_drop(true).spawn()?;
        Ok(Child(ChildKind::Forked(child.into())))
    }

    /// Starts the program in new namespaces of the kinds in `flags`.
    #[cfg(target_os = "linux")]
    pub(crate) fn start_in_new_namespaces(
        self,
        stdin: OwnedFd,
        flags: nix::sched::CloneFlags,
    ) -> io::Result<OwnedProcess> {
        vfork::launch(&self, &with_null_for_missing([Some(stdin), None, None])?, flags)
    }
}

fn with_null_for_missing(streams: [Option<OwnedFd>; 3]) -> io::Result<[OwnedFd; 3]> {
    let null = || Ok(File::options().read(true).write(true).open("/dev/null")?.into());
    let [stdin, stdout, stderr]: [io::Result<OwnedFd>; 3] =
        streams.map(|stream| stream.map_or_else(null, Ok));
    Ok([stdin?, stdout?, stderr?])
}

/// Finds the file `name` in the folders of `search_path`, which has the syntax of `PATH`.
pub fn find_program(search_path: &OsStr, name: &str) -> Option<PathBuf> {
    // A relative entry would let a repository supply the program.
    let folders = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// A path that starts this executable again. On Linux it works even after the file has been replaced
/// or deleted.
pub fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Opens a pipe, and returns its async reading end and the writing end for a child.
pub fn open_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}

/// A running program. Dropping the handle kills the program.
pub struct Child(ChildKind);

enum ChildKind {
    #[cfg(target_os = "linux")]
    Vforked(vfork::Child),
    Forked(Box<tokio::process::Child>),
}

impl Child {
    /// The child's pid, until it has been waited for.
    pub fn id(&self) -> Option<Pid> {
        match &self.0 {
            #[cfg(target_os = "linux")]
            ChildKind::Vforked(child) => child.id(),
            ChildKind::Forked(child) => Pid::from_raw(child.id()? as i32),
        }
    }

    /// Waits for the child to exit. This is cancel safe, and may be called again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.0 {
            #[cfg(target_os = "linux")]
            ChildKind::Vforked(child) => child.wait().await,
            ChildKind::Forked(child) => child.wait().await,
        }
    }
}

#[cfg(test)]
mod tests;
