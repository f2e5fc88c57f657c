//! Trying out what tools need of the machine. Each gives what it found, or what is wrong.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use troupe_core::text;

use crate::Machine;
use crate::deadline::timeout;

const DEADLINE: Duration = Duration::from_secs(20);

impl Machine {
    /// The shell that runs commands, with its version if it is bash.
    pub async fn try_shell(&self) -> io::Result<(&Path, Option<String>)> {
        let version = self.first_line_of(&self.shell, &["-c", "echo $BASH_VERSION"]).await?;
        Ok((&self.shell, Some(version).filter(|it| !it.is_empty())))
    }

    /// What git says its version is.
    pub async fn try_git(&self) -> io::Result<String> {
        let git = self.find_program("git").unwrap_or("/usr/bin/git".into());
        self.first_line_of(&git, &["--version"]).await
    }

    /// Makes and removes a file in Troupe's folder, or where that would be made.
    pub fn try_home(&self) -> io::Result<()> {
        let nearest = self.home.ancestors().find(|folder| folder.exists());
        tempfile::tempfile_in(nearest.unwrap_or(&self.home)).map(drop)
    }

    async fn first_line_of(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(DEADLINE, command.output()).await??;
        let line = |bytes| text::first_line(&text::decode(bytes), 200);
        match output.status.success() {
            true => Ok(line(&output.stdout)),
            false => Err(io::Error::other(format!("{}: {}", output.status, line(&output.stderr)))),
        }
    }
}
