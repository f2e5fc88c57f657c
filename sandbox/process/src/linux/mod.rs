//! The sandbox on Linux.
//!
//! Landlock decides what a command can read, and grants writes to the places where nothing is protected.
//! It cannot take a file out of a folder that it grants, and it does not see a connection's address. So
//! a seccomp filter hands those calls to a broker in this process, which checks each and then makes it
//! itself. A call that the broker lets go on is still held by Landlock, so changing its arguments after
//! the check gains nothing.
//!
//! Where the kernel gives namespaces, a sandbox also has its own processes, terminals and loopback
//! network. Where it does not, the broker tells the sandbox's own processes and servers from others.

mod attributes;
mod broker;
mod calls;
mod files;
pub(crate) mod filter;
mod git_files;
pub(crate) mod landlock;
mod members;
mod namespaces;
mod notification;
mod opening;
mod orphans;
mod paths;
mod reading;
mod servers;
mod sockets;
mod write_checks;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use self::broker::Broker;
use self::calls::Interception;
use self::files::FileBroker;
use self::members::Members;
use self::namespaces::Namespaces;
use self::reading::ReadRules;
use self::servers::OwnServers;
use self::sockets::SocketBroker;
use crate::network::dns::{NameTable, RESOLVER_OPTIONS};
use crate::network::proxy;
use crate::{Child, CommandPolicy, Mechanism, NetworkPolicy, Program};

/// Gives why commands cannot be confined, if that is so.
pub(crate) fn probe() -> io::Result<Option<&'static str>> {
    if !landlock::is_supported() {
        return Ok(Some("it takes Linux 5.19 or later, with Landlock enabled"));
    } else if !orphans::may_read_descendants() {
        return Ok(Some(
            "kernel.yama.ptrace_scope keeps Troupe from reading its commands' system calls",
        ));
    }
    // A filter binds only the thread that installs it.
    let trial =
        std::thread::Builder::new().spawn(|| filter::for_probe().install_with_listener())?;
    match trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
        Ok(_) => Ok(None),
        Err(error) if is_shortage(&error) => Err(error),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            Ok(Some("another sandbox already intercepts this process's system calls"))
        }
        Err(_) => Ok(Some("the kernel refused a seccomp filter with a listener")),
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN))
}

pub(crate) struct LinuxSandbox {
    namespaces: Option<Namespaces>,
    read_rules: ReadRules,
    state: Arc<SandboxState>,
}

/// What the brokers of one sandbox's commands know together.
struct SandboxState {
    has_namespaces: bool,
    members: Members,
    servers: OwnServers,
    names: NameTable,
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
        let state = SandboxState {
            has_namespaces: namespaces.is_some(),
            members: Members::default(),
            servers: OwnServers::default(),
            names: NameTable::default(),
        };
        Ok(Self { namespaces, read_rules: ReadRules::default(), state: state.into() })
    }

    pub(crate) fn mechanism(&self) -> Mechanism {
        if self.namespaces.is_some() { Mechanism::Namespaces } else { Mechanism::Landlock }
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
        let writes = landlock::for_writes(&root, &files)?;
        let interception = Interception {
            has_namespaces: self.state.has_namespaces,
            intercepts_reads: reading::lacks_new_files(&files)
                || !files.substitutes.is_empty()
                || is_unreadable.is_some(),
            network: &network,
        };
        let filter = calls::filter(&interception);
        let sockets = match network {
            NetworkPolicy::Gated(gate) => {
                proxy::announce(&mut program, sockets::PROXY_ADDRESS);
                program.env("RES_OPTIONS", RESOLVER_OPTIONS);
                Some(SocketBroker::new(gate, self.state.clone()).into())
            }
            NetworkPolicy::Closed | NetworkPolicy::Open => None,
        };
        let files = FileBroker::new(files, on_protected_write, is_unreadable).into();
        let to_broker = Broker { state: self.state.clone(), files, sockets }.start()?;
        program.pre_exec.push(move || {
            drop_capabilities()?;
            // The kernel copies the rules that a process has for each ruleset that it adds, so the long one
            // comes last.
            writes.enter()?;
            reads.enter()?;
            notification::send_listener(&to_broker, &filter.install_with_listener()?)
        });
        program.start(streams)
    }
}

impl Drop for LinuxSandbox {
    fn drop(&mut self) {
        self.state.members.kill_detached();
    }
}

/// Root keeps its rights to files, which Landlock limits, and no others.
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
