//! Tests of the profile's text. Only macOS can check that Seatbelt reads it as intended.

use futures_util::future::BoxFuture;

use super::*;
use crate::network::{ConnectionError, Destination, Route};
use crate::policy::HiddenPaths;

struct DatabaseOnly;

impl ConnectionGate for DatabaseOnly {
    fn permit<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a [String],
    ) -> BoxFuture<'a, Result<Route, ConnectionError>> {
        Box::pin(async { Err(ConnectionError::Refused("no".into())) })
    }

    fn allows_local_port(&self, port: u16) -> bool {
        port == 5432
    }

    fn allowed_sockets(&self) -> Vec<String> {
        vec!["/tmp/.s.PGSQL.*".into()]
    }
}

fn profile_for(project: &str, network: NetworkPolicy) -> String {
    let files = FilePolicy {
        writable: vec![project.into()],
        protected: ProtectedPaths {
            projects: vec![project.into()],
            git_folders: vec![Path::new(project).join(".git")],
            listed: vec![Path::new(project).join("tools/hooks")],
            git: "git".into(),
        },
        hidden: HiddenPaths {
            hidden: vec!["/Users/me/.ssh".into(), "/Users/me/.troupe".into()],
            visible: vec!["/Users/me/.troupe/sessions/own".into()],
        },
        substitutes: Vec::new(),
    };
    let policy =
        CommandPolicy { files, network, on_protected_write: Box::new(|_| {}), is_unreadable: None };
    build_profile(&policy, &BTreeSet::from([22, 5432]))
}

/// The index of the line that equals `rule`.
#[track_caller]
fn position(profile: &str, rule: &str) -> usize {
    profile
        .lines()
        .position(|line| line == rule)
        .unwrap_or_else(|| panic!("{rule} is not in:\n{profile}"))
}

/// Whether the write rules that have a regular expression deny `path`. The last matching rule wins.
fn is_denied_by_pattern(profile: &str, path: &str) -> bool {
    let rules = profile
        .lines()
        .filter_map(|line| line.strip_suffix("\"))")?.split_once(" file-write* (regex \""));
    let mut matching = rules.filter(|(_, pattern)| {
        regex::Regex::new(&pattern.replace("\\\\", "\\")).unwrap().is_match(path)
    });
    matching.next_back().is_some_and(|(verb, _)| verb == "(deny")
}

#[test]
fn hooks_and_settings_are_taken_out_of_what_may_be_written() {
    let profile = profile_for("/p.q", NetworkPolicy::Closed);
    assert!(profile.starts_with("(version 1)\n(deny default)\n") && !profile.contains("network"));
    let grant = position(&profile, r#"(allow file-write* (subpath "/p.q"))"#);
    assert!(grant < position(&profile, r#"(deny file-write* (subpath "/p.q/tools/hooks"))"#));
    assert!(grant < position(&profile, r#"(deny file-write-unlink (literal "/p.q/tools"))"#));
    let denied = ".git .git/config .git/hooks/pre-commit .GIT/Hooks/x .git/modules/a/config .claude/settings.json \
                  a/.vscode/tasks.json .mcp.json a.code-workspace HEAD node_modules/a/.git/hooks/x";
    let allowed = "src/config .git/index .git/config.lock .git/refs/heads/hooks .vscode/extensions.json node_modules/a/.vscode/tasks.json";
    for (paths, expected) in [(denied, true), (allowed, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(is_denied_by_pattern(&profile, &format!("/p.q/{path}")), expected, "{path}");
        }
    }
}

#[test]
fn an_exception_follows_the_hidden_folder_that_holds_it() {
    let profile = profile_for("/p", NetworkPolicy::Closed);
    position(&profile, r#"(deny file-read-data (subpath "/Users/me/.ssh"))"#);
    let hiding = position(&profile, r#"(deny file-read-data (subpath "/Users/me/.troupe"))"#);
    assert!(
        hiding
            < position(
                &profile,
                r#"(allow file-read-data (subpath "/Users/me/.troupe/sessions/own"))"#
            )
    );
}

#[test]
fn only_loopback_is_open_and_not_the_ports_that_others_have() {
    let profile = profile_for("/p", NetworkPolicy::Gated(Arc::new(DatabaseOnly)));
    let loopback = position(&profile, r#"(allow network-outbound (remote tcp "localhost:*"))"#);
    assert!(
        loopback < position(&profile, r#"(deny network-outbound (remote tcp "localhost:22"))"#)
    );
    assert!(!profile.contains("5432") && !profile.contains("(allow network*"));
    position(&profile, r#"(allow network-outbound (regex "^/tmp/\\.s\\.PGSQL\\..*$"))"#);

    let netstat = "Proto Recv-Q Send-Q  Local Address  Foreign Address  (state)\n\
                   tcp4  0  0  127.0.0.1.5432  *.*  LISTEN\ntcp46  0  0  *.22  *.*  LISTEN\n\
                   tcp4  0  0  10.0.0.2.50000  10.0.0.1.443  ESTABLISHED\n";
    assert_eq!(listening_ports(netstat), BTreeSet::from([22, 5432]));
}

#[test]
fn a_path_cannot_add_a_rule() {
    let profile = profile_for(r#"/a\")) (allow default) ("#, NetworkPolicy::Closed);
    position(&profile, r#"(allow file-write* (subpath "/a\\\")) (allow default) ("))"#);
}
