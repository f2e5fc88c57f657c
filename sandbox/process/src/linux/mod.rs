//! The sandbox on Linux.
//!
//! Landlock decides what a command can read, and grants writes to the folders where nothing is
//! protected. It cannot exclude a file from a folder that it grants, and it does not see a
//! connection's address. So a seccomp filter passes those calls to a broker in this process, which
//! checks each call and then makes it itself. A call that the broker hands back to the kernel is
//! still subject to Landlock, so changing its arguments after the check gains nothing.
//!
//! Where the kernel allows namespaces, a sandbox also has its own processes, terminals and loopback
//! network. Where it does not, the broker tells the sandbox's own processes and servers from
//! others.

mod broker;
mod command_filter;
mod namespaces;
mod orphans;
mod read_rules;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use self::broker::{Broker, FileBroker, SandboxState, SocketBroker};
use self::command_filter::InterceptionSettings;
use self::namespaces::Namespaces;
use self::read_rules::ReadRulesCache;
use crate::kernel::landlock;
use crate::kernel::seccomp::FilterBuilder;
use crate::network::dns::RESOLVER_OPTIONS;
use crate::network::proxy;
use crate::policy::{CommandPolicy, NetworkPolicy};
use crate::resources::is_shortage;
use crate::spawn::{Child, Program};

/// Returns the reason why commands cannot be confined, or `None` if they can.
pub(crate) fn probe() -> io::Result<Option<&'static str>> {
    if !landlock::is_supported() {
        return Ok(Some("it takes Linux 5.19 or later, with Landlock enabled"));
    }
    if !orphans::may_read_descendants() {
        return Ok(Some(
            "kernel.yama.ptrace_scope keeps Troupe from reading its commands' system calls",
        ));
    }
    // A filter binds only the thread that installs it, so a throwaway thread tries one.
    let attempt = std::thread::Builder::new()
        .spawn(|| FilterBuilder::default().build().install_with_listener())?;
    match attempt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
        Ok(_) => Ok(None),
        Err(error) if is_shortage(&error) => Err(error),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            Ok(Some("another sandbox already intercepts this process's system calls"))
        }
        Err(_) => Ok(Some("the kernel refused a seccomp filter with a listener")),
    }
}

pub(crate) struct LinuxSandbox {
    namespaces: Option<Namespaces>,
    read_rules: ReadRulesCache,
    state: Arc<SandboxState>,
}

impl LinuxSandbox {
    pub(crate) fn new(cat: &Path, shares_network: bool) -> io::Result<Self> {
        let namespaces = match Namespaces::new(cat, shares_network) {
            Ok(namespaces) => Some(namespaces),
            Err(error) if is_shortage(&error) => return Err(error),
            Err(_) => {
                orphans::adopt_if_needed()?;
                None
            }
        };
        let state = SandboxState::new(namespaces.is_some());
        Ok(Self { namespaces, read_rules: ReadRulesCache::default(), state: state.into() })
    }

    pub(crate) fn has_namespaces(&self) -> bool {
        self.namespaces.is_some()
    }

    pub(crate) fn own_root(&self) -> io::Result<Option<PathBuf>> {
        self.namespaces.as_ref().map(Namespaces::root).transpose()
    }

    pub(crate) fn start(
        &self,
        mut program: Program,
        policy: CommandPolicy,
        streams: [Option<OwnedFd>; 3],
    ) -> io::Result<Child> {
        let CommandPolicy { files, network, on_protected_write, is_unreadable } = policy;
        let root = match &self.namespaces {
            Some(namespaces) => {
                program.namespaces = Some(namespaces.entry()?);
                namespaces.root()?
            }
            None => "/".into(),
        };

        let reads = self.read_rules.ruleset(&root, &files.hidden)?;
        let writes =
            landlock::for_writes(&root, &files.writable, |path| files.protected.may_protect(path))?;
        let interception = InterceptionSettings {
            has_namespaces: self.state.has_namespaces,
            intercepts_reads: read_rules::can_create_beside_hidden(&files)
                || !files.substitutes.is_empty()
                || is_unreadable.is_some(),
            network: &network,
        };
        let filter = command_filter::build(&interception);

        let sockets = match network {
            NetworkPolicy::Gated(gate) => {
                proxy::set_environment(&mut program, broker::PROXY_ADDRESS);
                program.env("RES_OPTIONS", RESOLVER_OPTIONS);
                Some(SocketBroker::new(gate, self.state.clone()).into())
            }
            NetworkPolicy::Closed | NetworkPolicy::Open => None,
        };
        let files = FileBroker::new(files, on_protected_write, is_unreadable).into();
        let to_broker = Broker { state: self.state.clone(), files, sockets }.start()?;

        program.pre_exec.push(move || {
            drop_capabilities()?;
            // The kernel copies a process's existing rules each time it adds a ruleset, so the long
            // ruleset comes last.
            writes.enter()?;
            reads.enter()?;
            broker::send_listener(&to_broker, &filter.install_with_listener()?)
        });
        program.start(streams)
    }
}

impl Drop for LinuxSandbox {
    fn drop(&mut self) {
        self.state.kill_detached();
    }
}

/// Drops root's capabilities, except those for files, which Landlock limits, and for binding low
/// ports.
fn drop_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::NET_BIND_SERVICE;
    let mut sets = capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    Ok(set_capabilities(None, sets)?)
}
