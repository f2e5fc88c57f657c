//! From the verdict on a command to the limits that it runs under.

mod commit_signer;
mod network_gate;
mod report;
mod trial;

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

pub(crate) use commit_signer::CommitSigner;
pub(crate) use network_gate::CallLink;
pub(crate) use report::SandboxReport;
pub use trial::SandboxTrial;
use troupe_core::Autonomy;
use troupe_core::config::{ConfinementMode, NetworkMode};
use troupe_permissions::Verdict;
use troupe_process::{CommandPolicy, NetworkPolicy, PathCallback, Sandbox};

use self::network_gate::NetworkGate;
use crate::{Machine, Rights, Workspace, lock};

/// What holds one command.
#[derive(Default)]
pub(crate) struct CommandLimits {
    /// The most memory that it may use, in bytes.
    pub(crate) memory: Option<u64>,
    pub(crate) confined: Option<ConfinedCommand>,
}

/// What a command needs to start in a sandbox.
pub(crate) struct ConfinedCommand {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) policy: CommandPolicy,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) signer: Option<CommitSigner>,
}

/// A command that has been allowed.
pub(crate) struct AllowedCommand<'a> {
    pub(crate) text: &'a str,
    pub(crate) verdict: &'a Verdict,
    /// Takes what the sandbox has kept it from.
    pub(crate) report: &'a Arc<SandboxReport>,
    /// The call that runs it, if one does.
    pub(crate) call: Option<&'a CallLink>,
}

impl Rights {
    /// Makes what `command` needs to run at its level. A failure leaves nothing running.
    pub(crate) fn limits_for(
        &self,
        machine: &Machine,
        command: &AllowedCommand<'_>,
    ) -> io::Result<CommandLimits> {
        let is_wanted = command.verdict.level < Autonomy::High;
        if let Some(why) = Sandbox::obstacle()
            .filter(|_| is_wanted && self.guard.mode == ConfinementMode::Required)
        {
            return Err(io::Error::other(format!(
                "confinement is required, and this system has none ({why})"
            )));
        }
        let confined = (is_wanted && self.is_confined())
            .then(|| self.confine(machine, command))
            .transpose()?;
        Ok(CommandLimits { memory: self.guard.surroundings.memory, confined })
    }

    fn confine(
        &self,
        machine: &Machine,
        command: &AllowedCommand<'_>,
    ) -> io::Result<ConfinedCommand> {
        let level = command.verdict.level;
        let paths = self.places.prepare(level, command.text)?;
        let mut variables =
            Vec::from_iter(paths.into_iter().map(|(name, path)| (name.into(), path.into())));
        let mut signer = None;
        if level >= Autonomy::Medium
            && let Some(signing) = self.places.commit_signing()?
        {
            let started = signer.insert(CommitSigner::start(machine, signing)?);
            variables.extend(started.variables(machine, &self.guard.surroundings)?);
        }
        let network = match level {
            Autonomy::ReadOnly | Autonomy::Low => NetworkPolicy::Closed,
            _ if self.has_open_network() => NetworkPolicy::Open,
            _ => {
                let signer_port = signer.as_ref().map(CommitSigner::port);
                NetworkPolicy::Gated(Arc::new(NetworkGate::new(
                    self,
                    machine,
                    command,
                    signer_port,
                )))
            }
        };
        let report = command.report.clone();
        let project = self.places.project().to_owned();
        let policy = CommandPolicy {
            files: self.places.file_policy(level, command.text)?,
            network,
            is_unreadable: self.denied_files(command),
            on_protected_write: Box::new(move |path| {
                report.add_protected(path.strip_prefix(&project).unwrap_or(path))
            }),
        };
        Ok(ConfinedCommand { sandbox: self.sandbox(machine)?, policy, variables, signer })
    }

    /// `Read` rules also bind searches such as `grep -r`. They leave a build alone, which may need its `.env`.
    fn denied_files(&self, command: &AllowedCommand<'_>) -> Option<PathCallback<bool>> {
        if command.call.is_none()
            || command.verdict.needs > Autonomy::Low
            || !self.guard.rules.deny_any_reading()
        {
            return None;
        }
        let guard = self.guard.clone();
        let bases = self.bases.clone();
        let report = command.report.clone();
        Some(Box::new(move |path| {
            let is_denied = guard.rules.deny_reading(path, &bases) && path.is_file();
            if is_denied {
                report.add_refusal(&format!("reading {} is denied by a rule", path.display()));
            }
            is_denied
        }))
    }

    /// A rule that denies or asks can hold only if each connection passes the gate.
    fn has_open_network(&self) -> bool {
        self.guard.surroundings.network == NetworkMode::Open && !self.guard.rules.restrict_network()
    }

    fn sandbox(&self, machine: &Machine) -> io::Result<Arc<Sandbox>> {
        let mut current = lock(&self.sandbox);
        if let Some(sandbox) = current.upgrade() {
            return Ok(sandbox);
        }
        let sandbox = Arc::new(machine.new_sandbox(self.has_open_network())?);
        *current = Arc::downgrade(&sandbox);
        Ok(sandbox)
    }
}

impl Workspace {
    /// The limits of one of the project's hooks, which the user has trusted.
    pub(crate) fn limits_for_hook(
        &self,
        command: &str,
        report: &Arc<SandboxReport>,
    ) -> io::Result<CommandLimits> {
        let verdict = self.rights.judge_users_command(command, &self.root);
        let allowed = AllowedCommand { text: command, verdict: &verdict, report, call: None };
        self.rights.limits_for(&self.machine, &allowed)
    }
}

impl Machine {
    pub(crate) fn new_sandbox(&self, shares_network: bool) -> io::Result<Sandbox> {
        Sandbox::new(&self.find_program("cat").unwrap_or("/bin/cat".into()), shares_network)
    }
}
