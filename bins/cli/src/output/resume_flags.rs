//! The flags that a suggested resume command must repeat from this command line.

/// A `--set` of a key in these tables changes what an agent may do.
const RULE_TABLES: [&str; 3] = ["permissions", "confinement", "hooks"];

/// This command line's flags that set rules or MCP servers, quoted, each after a space.
pub(crate) fn rule_flags() -> String {
    let arguments: Vec<_> =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();

    let mut flags = String::new();
    if arguments.iter().any(|argument| argument == "--trust") {
        flags += " --trust";
    }
    for setting in flag_values(&arguments, "--set") {
        if RULE_TABLES.iter().any(|table| setting.starts_with(table)) {
            flags += &format!(" --set {}", shell_quote(setting));
        }
    }
    for file in flag_values(&arguments, "--mcp-config") {
        flags += &format!(" --mcp-config {}", shell_quote(file));
    }
    flags
}

/// The values that are given as `FLAG VALUE` or as `FLAG=VALUE`.
fn flag_values<'a>(arguments: &'a [String], flag: &str) -> Vec<&'a str> {
    let mut values = Vec::new();
    for (previous, argument) in arguments.iter().zip(arguments.iter().skip(1)) {
        if let Some(value) = argument.strip_prefix(flag).and_then(|rest| rest.strip_prefix('=')) {
            values.push(value);
        } else if previous == flag {
            values.push(argument);
        }
    }
    values
}

fn shell_quote(value: &str) -> String {
    format!("'{}'", value.replace('\'', r"'\''"))
}
