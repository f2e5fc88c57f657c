//! The user's settings files for package managers and build tools, and the mirrors that they name.

use std::path::PathBuf;

use troupe_core::text;
use troupe_journal::disk;
use url::Url;

use super::variables::PathVariables;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The known settings files. A file that a variable names comes after the default file, which it
/// overrides.
pub(super) const TOOL_SETTINGS: [ToolSettings; 28] = [
    settings("~/.npmrc", Some("npm_config_userconfig"), "yarn bun bunx deno"),
    settings("$NPM_CONFIG_USERCONFIG", Some("NPM_CONFIG_USERCONFIG"), ""),
    settings("$npm_config_userconfig", Some("npm_config_userconfig"), ""),
    settings("$XDG_CONFIG_HOME/pnpm/rc", None, "pnpm"),
    settings("~/.yarnrc", None, "yarn"),
    settings("~/.yarnrc.yml", None, "yarn"),
    settings("~/.bunfig.toml", None, "bun bunx"),
    settings("/etc/pip.conf", Some("PIP_CONFIG_FILE"), ""),
    settings("~/.pip/pip.conf", Some("PIP_CONFIG_FILE"), ""),
    settings("$XDG_CONFIG_HOME/pip/pip.conf", Some("PIP_CONFIG_FILE"), ""),
    settings("~/Library/Application Support/pip/pip.conf", Some("PIP_CONFIG_FILE"), ""),
    settings("$PIP_CONFIG_FILE", Some("PIP_CONFIG_FILE"), ""),
    settings("$XDG_CONFIG_HOME/uv/uv.toml", Some("UV_CONFIG_FILE"), ""),
    settings("$XDG_CONFIG_HOME/pypoetry/config.toml", None, "poetry"),
    settings("~/.condarc", None, "conda mamba micromamba"),
    settings("$CARGO_HOME/config.toml", None, "cargo"),
    settings("$CARGO_HOME/config", None, "cargo"),
    settings("$XDG_CONFIG_HOME/go/env", Some("GOENV"), ""),
    settings("~/.m2/settings.xml", None, "mvn mvnw"),
    settings("~/.gradle/gradle.properties", None, "gradle gradlew"),
    settings("~/.gradle/init.gradle", None, "gradle gradlew"),
    settings("~/.gradle/init.gradle.kts", None, "gradle gradlew"),
    settings("~/.gemrc", None, "gem bundle"),
    settings("~/.bundle/config", Some("BUNDLE_USER_CONFIG"), ""),
    settings("~/.nuget/NuGet/NuGet.Config", None, "dotnet nuget"),
    settings("$XDG_CONFIG_HOME/composer/config.json", None, "composer"),
    settings("$XDG_CONFIG_HOME/git/config", Some("GIT_CONFIG_GLOBAL"), ""),
    settings("~/.gitconfig", Some("GIT_CONFIG_GLOBAL"), ""),
];
/// A variable selects a mirror if its name, in upper case, contains one of these.
const MIRROR_VARIABLES: [&str; 8] = [
    "INDEX",
    "REGISTRY",
    "REGISTRIES",
    "MIRROR",
    "GOPROXY",
    "FIND_LINKS",
    "REPOSITORY_URL",
    "DIST_SERVER",
];

/// A settings file, and how a redacted copy reaches the tools that read it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ToolSettings {
    pub(super) path: &'static str,
    /// The variable that makes a tool read another file instead.
    pub(super) variable: Option<&'static str>,
    /// The tools that have no such variable. For a command that names one, the sandbox substitutes
    /// the copy when the file is opened, which slows all of that command's reads.
    pub(super) programs: &'static str,
}

pub(super) const fn settings(
    path: &'static str,
    variable: Option<&'static str>,
    programs: &'static str,
) -> ToolSettings {
    ToolSettings { path, variable, programs }
}

/// Returns the resolved path of a settings file, and its text.
pub(super) fn read_settings(path: PathBuf) -> Option<(PathBuf, String)> {
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return None;
    }
    let real = path.canonicalize().ok()?;
    let content = text::decode(&disk::read_at_most(&real, MAX_FILE_BYTES).ok()?).into_owned();
    Some((real, content))
}

/// The paths of [`TOOL_SETTINGS`], whether or not the files exist.
pub(super) fn paths(variables: &PathVariables) -> impl Iterator<Item = PathBuf> {
    TOOL_SETTINGS.iter().filter_map(|file| variables.expand(file.path))
}

/// The hosts and ports that the user's package manager settings and variables name.
pub(super) fn find_mirrors(variables: &PathVariables) -> Vec<(String, u16)> {
    let mut mirrors = Vec::new();
    for file in TOOL_SETTINGS.iter().filter(|file| !file.path.contains("git")) {
        if let Some((_, content)) = variables.expand(file.path).and_then(read_settings) {
            mirrors.extend(hosts_in(&content));
        }
    }
    for (name, value) in variables.all() {
        let name = name.to_string_lossy().to_uppercase();
        if MIRROR_VARIABLES.iter().any(|part| name.contains(part)) {
            mirrors.extend(hosts_in(&value.to_string_lossy()));
        }
    }
    mirrors
}

/// The hosts and ports of the URLs in `settings`, ignoring comments.
fn hosts_in(settings: &str) -> Vec<(String, u16)> {
    let lines = settings.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', ',', '|', '<', '>']));
    let urls = words.filter_map(|word| {
        Url::parse(&word[word.find("https://").or_else(|| word.find("http://"))?..]).ok()
    });
    let hosts =
        urls.filter_map(|url| Some((url.host_str()?.to_owned(), url.port_or_known_default()?)));
    hosts.filter(|(host, _)| !host.contains(['*', '?'])).collect()
}
