//! The sandbox on macOS: a Seatbelt profile, and the proxy on a loopback port.
//!
//! This module is built on every system, so that it is compiled and its profile is tested on Linux
//! too.
#![cfg_attr(target_os = "linux", allow(dead_code, reason = "Linux has a sandbox of its own"))]

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;

use crate::lock;
use crate::network::{ConnectionGate, proxy};
use crate::policy::protected::{
    DEPENDENCY_FOLDERS, HARMLESS_NAMES, HARMLESS_SUFFIXES, SETTINGS_FILES, SETTINGS_FOLDERS,
    WORKSPACE_SUFFIX,
};
use crate::policy::{CommandPolicy, FilePolicy, NetworkPolicy, ProtectedPaths};
use crate::spawn::{Child, Program};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// What every command may do. Of two rules that match, the later wins.
const BASE_PROFILE: &str = include_str!("base.sb");

/// Returns the reason why commands cannot be confined, as inside another sandbox, or `None` if they
/// can.
pub(crate) fn probe() -> io::Result<Option<&'static str>> {
    if !Path::new(SANDBOX_EXEC).exists() {
        return Ok(Some("it takes Linux or macOS"));
    }
    let mut attempt = Command::new(SANDBOX_EXEC);
    attempt.args(["-p", BASE_PROFILE, "/usr/bin/true"]).stdin(Stdio::null());
    Ok((!attempt.output()?.status.success()).then_some("sandbox-exec refused a profile"))
}

pub(crate) struct SeatbeltSandbox {
    /// The ports that were in use when the sandbox was created. Seatbelt cannot tell whose server
    /// has a port, so these are closed.
    foreign_ports: BTreeSet<u16>,
    proxies: Mutex<JoinSet<()>>,
}

impl SeatbeltSandbox {
    pub(crate) fn new() -> io::Result<Self> {
        let netstat = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output()?;
        if !netstat.status.success() {
            return Err(io::Error::other("netstat cannot list the machine's ports"));
        }
        let foreign_ports = listening_ports(&String::from_utf8_lossy(&netstat.stdout));
        Ok(Self { foreign_ports, proxies: Mutex::default() })
    }

    pub(crate) fn start(
        &self,
        mut program: Program,
        policy: &CommandPolicy,
        streams: [Option<OwnedFd>; 3],
    ) -> io::Result<Child> {
        let mut listener = None;
        if let NetworkPolicy::Gated(gate) = &policy.network {
            let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            bound.set_nonblocking(true)?;
            proxy::set_environment(&mut program, bound.local_addr()?);
            listener = Some((tokio::net::TcpListener::from_std(bound)?, gate.clone()));
        }

        program.wrap([SANDBOX_EXEC, "-p", &build_profile(policy, &self.foreign_ports)]);
        let child = program.start(streams)?;
        if let Some(((listener, gate), leader)) = listener.zip(child.id()) {
            let mut proxies = lock(&self.proxies);
            while proxies.try_join_next().is_some() {}
            proxies.spawn(serve_while_alive(listener, gate, leader));
        }
        Ok(child)
    }
}

/// Serves the proxy while `group` lives. Nothing signals the end of a process group, so it is
/// checked between connections.
async fn serve_while_alive(
    listener: tokio::net::TcpListener,
    gate: Arc<dyn ConnectionGate>,
    group: rustix::process::Pid,
) {
    let pause = std::time::Duration::from_secs(1);
    while rustix::process::test_kill_process_group(group).is_ok() {
        if let Ok(Ok((stream, _))) = tokio::time::timeout(pause, listener.accept()).await {
            tokio::spawn(proxy::serve(stream, gate.clone(), Arc::default()));
        }
    }
}

/// BSD's netstat writes a local address as `127.0.0.1.5432` or `*.22`.
fn listening_ports(netstat: &str) -> BTreeSet<u16> {
    let listening = netstat.lines().filter(|line| line.split_whitespace().nth(5) == Some("LISTEN"));
    listening
        .filter_map(|line| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok())
        .collect()
}

fn build_profile(policy: &CommandPolicy, foreign_ports: &BTreeSet<u16>) -> String {
    let mut rules = Vec::new();
    add_write_rules(&mut rules, &policy.files);
    add_hidden_rules(&mut rules, &policy.files);
    match &policy.network {
        NetworkPolicy::Closed => {}
        NetworkPolicy::Open => rules.push("(allow network* system-socket)".into()),
        NetworkPolicy::Gated(gate) => {
            add_network_rules(&mut rules, &**gate, &policy.files, foreign_ports)
        }
    }
    format!("{BASE_PROFILE}{}\n", rules.join("\n"))
}

fn add_write_rules(rules: &mut Vec<String>, files: &FilePolicy) {
    let ProtectedPaths { projects, git_folders, listed, .. } = &files.protected;
    let (containing_projects, other_listed): (Vec<_>, Vec<_>) =
        listed.iter().partition(|top| projects.iter().any(|project| project.starts_with(top)));

    for path in &files.writable {
        rules.push(format!("(allow file-write* (subpath {}))", quote(path)));
        // A command must be able to set the modes of its own terminal.
        if path.to_string_lossy().starts_with("/dev/ttys") {
            rules.push(format!("(allow file-ioctl (literal {}))", quote(path)));
        }
    }
    for top in containing_projects {
        rules.push(format!("(deny file-write* (subpath {}))", quote(top)));
        for path in files.writable.iter().filter(|path| path.starts_with(top)) {
            rules.push(format!("(allow file-write* (subpath {}))", quote(path)));
        }
    }
    add_settings_rules(rules, files);
    for path in other_listed {
        rules.push(format!("(deny file-write* (subpath {}))", quote(path)));
    }

    // Renaming a folder would move all its contents out of reach of these rules.
    let named = projects.iter().chain(git_folders).chain(listed).chain(&files.hidden.hidden);
    let folders: BTreeSet<_> = named
        .flat_map(|path| path.ancestors())
        .filter(|folder| files.is_writable(folder))
        .collect();
    for folder in folders {
        rules.push(format!("(deny file-write-unlink (literal {}))", quote(folder)));
    }
}

/// Denies writing the settings of git and other programs, at any depth in a project.
fn add_settings_rules(rules: &mut Vec<String>, files: &FilePolicy) {
    let any_of = |names: &[&str]| Vec::from_iter(names.iter().map(|name| any_case(name))).join("|");
    let settings = format!(
        "{}|{}|[^/]*{}",
        any_of(&SETTINGS_FOLDERS),
        any_of(&SETTINGS_FILES),
        any_case(WORKSPACE_SUFFIX)
    );
    let git_settings = format!(
        "((modules|worktrees)/.+/)?({})(/|$)",
        any_of(&["hooks", "config", "config.worktree", "commondir"])
    );
    let records = format!(
        "({})/(({}|hooks/logs)(/|$)|(hooks/)?[^/]*({})$)",
        any_of(&SETTINGS_FOLDERS),
        any_of(&HARMLESS_NAMES),
        any_of(&HARMLESS_SUFFIXES)
    );
    let harmless = format!("(.+/)?(({})/|{records})", any_of(&DEPENDENCY_FOLDERS));
    let git = any_case(".git");

    let mut add_rule = |verb: &str, top: &Path, rest: &str| {
        let regex = quote(format!("^{}/{rest}", escape_regex(&top.to_string_lossy())));
        rules.push(format!("({verb} file-write* (regex {regex}))"));
    };
    for project in files.protected.projects.iter().filter(|project| files.is_writable(project)) {
        add_rule("deny", project, &format!("(.+/)?({settings})(/|$)"));
        add_rule("allow", project, &harmless);
        add_rule("deny", project, &format!("(HEAD$|(.+/)?{git}($|/{git_settings}))"));
    }
    for folder in &files.protected.git_folders {
        add_rule("deny", folder, &git_settings);
    }
}

fn add_hidden_rules(rules: &mut Vec<String>, files: &FilePolicy) {
    let hidden = files.hidden.hidden.iter().map(|path| (path, true));
    let mut paths =
        Vec::from_iter(hidden.chain(files.hidden.visible.iter().map(|path| (path, false))));
    paths.sort_by_key(|(path, _)| path.as_os_str().len());
    for (path, is_hidden) in paths {
        let verb = if is_hidden { "deny" } else { "allow" };
        rules.push(format!("({verb} file-read-data (subpath {}))", quote(path)));
        if is_hidden && files.is_writable(path) {
            rules.push(format!("(deny file-write* (subpath {}))", quote(path)));
        }
    }
}

fn add_network_rules(
    rules: &mut Vec<String>,
    gate: &dyn ConnectionGate,
    files: &FilePolicy,
    foreign_ports: &BTreeSet<u16>,
) {
    rules.push("(allow system-socket)".into());
    rules.push(r#"(allow network-bind network-inbound (local ip "localhost:*"))"#.into());
    rules.push(r#"(allow network-outbound (remote tcp "localhost:*"))"#.into());
    for port in foreign_ports.iter().filter(|port| !gate.allows_local_port(**port)) {
        rules.push(format!(r#"(deny network-outbound (remote tcp "localhost:{port}"))"#));
    }

    for path in &files.writable {
        rules.push(format!("(allow network-bind network-inbound (subpath {}))", quote(path)));
    }
    // Only the projects' sockets are allowed, because the shared temporary folder holds other
    // programs' sockets.
    for project in &files.protected.projects {
        rules.push(format!("(allow network-outbound (subpath {}))", quote(project)));
    }
    for pattern in gate.allowed_sockets() {
        let regex =
            format!("^{}$", Vec::from_iter(pattern.split('*').map(escape_regex)).join(".*"));
        rules.push(format!("(allow network-outbound (regex {}))", quote(regex)));
    }
}

/// Quotes `text` as a string in the profile's language, so that no path can end the string and add
/// a rule.
fn quote(text: impl AsRef<Path>) -> String {
    format!("\"{}\"", text.as_ref().to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

fn escape_regex(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if r"\.+*?()|[]{}^$".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

/// A regular expression for `name` in any case. The default file system of macOS ignores case, and
/// Seatbelt's expressions do not.
fn any_case(name: &str) -> String {
    let mut regex = String::new();
    for letter in escape_regex(name).chars() {
        if letter.is_ascii_lowercase() {
            let _ = write!(regex, "[{letter}{}]", letter.to_ascii_uppercase());
        } else {
            regex.push(letter);
        }
    }
    regex
}

#[cfg(test)]
mod tests;
