//! Shell commands, whose parser runs in the runtime's own process.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../../sandbox/permissions/src/shell/mod.rs"]
mod shell;

use shell::ShellAction;

libfuzzer_sys::fuzz_target!(|command: &str| {
    let Ok(parts) = shell::parse(command, &|_| None) else { return };
    let count = |kind: ShellAction| parts.iter().filter(|part| **part == kind).count();
    assert_eq!(count(ShellAction::EnterSubshell), count(ShellAction::ExitSubshell));
    for part in &parts {
        if let ShellAction::Run(words) = part {
            assert!(!words.is_empty());
        }
    }
});
