//! Turns the permission verdict on a command into the limits that the command runs under.

mod commit_signer;
mod network_gate;
mod report;

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

pub(crate) use commit_signer::CommitSigner;
pub(crate) use network_gate::{AskUser, CallLink};
pub(crate) use report::SandboxReport;
use troupe_core::Autonomy;
use troupe_core::policy::{ConfinementMode, NetworkMode};
use troupe_permissions::PermissionVerdict;
use troupe_process::{CommandPolicy, NetworkPolicy, PathCallback, Sandbox};

use self::network_gate::NetworkGate;
use crate::host_env::HostEnv;
use crate::lock;
use crate::permissions::SessionPermissions;

/// The limits on one command.
#[derive(Default)]
pub(crate) struct CommandLimits {
    /// The memory limit in bytes.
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
    pub(crate) verdict: &'a PermissionVerdict,
    /// Collects what the sandbox denies the command.
    pub(crate) report: &'a Arc<SandboxReport>,
    /// The tool call that runs the command, if there is one.
    pub(crate) call: Option<&'a CallLink>,
}

/// Prepares the limits for running `command` at its level. On failure, nothing is left running.
pub(crate) fn limits_for(
    host_env: &HostEnv,
    permissions: &SessionPermissions,
    command: &AllowedCommand<'_>,
) -> io::Result<CommandLimits> {
    let mut limits = CommandLimits {
        memory: permissions.policy.user_environment.max_memory_bytes,
        confined: None,
    };
    if command.verdict.confinement_level >= Autonomy::High {
        return Ok(limits);
    }

    if permissions.policy.mode == ConfinementMode::Required
        && let Some(why) = Sandbox::unavailable_reason()
    {
        let reason = format!("confinement is required, and this system has none ({why})");
        return Err(io::Error::other(reason));
    }
    if permissions.is_confined() {
        limits.confined = Some(confine(host_env, permissions, command)?);
    }
    Ok(limits)
}

fn confine(
    host_env: &HostEnv,
    permissions: &SessionPermissions,
    command: &AllowedCommand<'_>,
) -> io::Result<ConfinedCommand> {
    let level = command.verdict.confinement_level;
    let paths = permissions.paths.prepare(level, command.text)?;
    let mut variables =
        Vec::from_iter(paths.into_iter().map(|(name, path)| (name.into(), path.into())));

    let mut signer = None;
    if level >= Autonomy::Medium
        && let Some(signing) = permissions.paths.commit_signing()?
    {
        let started = signer.insert(CommitSigner::start(host_env, signing)?);
        variables.extend(started.variables(host_env, &permissions.policy.user_environment)?);
    }

    let network = match level {
        Autonomy::ReadOnly | Autonomy::Low => NetworkPolicy::Closed,
        _ if has_open_network(permissions) => NetworkPolicy::Open,
        _ => {
            let signer_port = signer.as_ref().map(CommitSigner::port);
            let gate = NetworkGate::new(permissions, host_env, command, signer_port);
            NetworkPolicy::Gated(Arc::new(gate))
        }
    };

    let report = command.report.clone();
    let project = permissions.paths.project().to_owned();
    let policy = CommandPolicy {
        files: permissions.paths.file_policy(level, command.text)?,
        network,
        is_unreadable: read_rule_check(permissions, command),
        on_protected_write: Box::new(move |path| {
            report.add_protected(path.strip_prefix(&project).unwrap_or(path))
        }),
    };
    Ok(ConfinedCommand {
        sandbox: shared_sandbox(host_env, permissions)?,
        policy,
        variables,
        signer,
    })
}

/// A check that applies `Read` deny rules to commands that only read, such as `grep -r`. A build is
/// exempt, because it may need its `.env`.
fn read_rule_check(
    permissions: &SessionPermissions,
    command: &AllowedCommand<'_>,
) -> Option<PathCallback<bool>> {
    if command.call.is_none()
        || command.verdict.required_level > Autonomy::Low
        || !permissions.policy.rules.denies_any_read()
    {
        return None;
    }

    let policy = permissions.policy.clone();
    let bases = permissions.bases.clone();
    let report = command.report.clone();
    Some(Box::new(move |path| {
        let is_denied = policy.rules.denies_read(path, &bases) && path.is_file();
        if is_denied {
            report.add_refusal(&format!("reading {} is denied by a rule", path.display()));
        }
        is_denied
    }))
}

/// A deny or ask rule for the network can be enforced only if every connection passes the gate.
fn has_open_network(permissions: &SessionPermissions) -> bool {
    permissions.policy.user_environment.network == NetworkMode::Open
        && !permissions.policy.rules.restricts_network()
}

/// The session's sandbox, which is created if none is alive.
pub(super) fn shared_sandbox(
    host_env: &HostEnv,
    permissions: &SessionPermissions,
) -> io::Result<Arc<Sandbox>> {
    let mut current = lock(&permissions.sandbox);
    if let Some(sandbox) = current.upgrade() {
        return Ok(sandbox);
    }

    let cat = host_env.find_program("cat").unwrap_or("/bin/cat".into());
    let sandbox = Arc::new(Sandbox::new(&cat, has_open_network(permissions))?);
    *current = Arc::downgrade(&sandbox);
    Ok(sandbox)
}
