//! The user's settings of package managers and build tools, and the mirrors that they name.

use std::path::PathBuf;

use troupe_core::{disk, text};
use url::Url;

use super::Surroundings;

const MOST_BYTES: u64 = 1 << 20;
/// The files. One that a variable names comes after the usual one, since that is the one that counts.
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
/// What the names of the variables that choose a mirror hold, in upper case.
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

/// A file of the user's settings, and how a copy without its secrets reaches the tools that read it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ToolSettings {
    pub(super) path: &'static str,
    /// The variable that has a tool read another file in its place.
    pub(super) variable: Option<&'static str>,
    /// The tools that heed no such variable. The sandbox opens the copy for a command that names one,
    /// which slows all of that command's reads.
    pub(super) programs: &'static str,
}

pub(super) const fn settings(
    path: &'static str,
    variable: Option<&'static str>,
    programs: &'static str,
) -> ToolSettings {
    ToolSettings { path, variable, programs }
}

/// The real path of a file of settings, and its text.
pub(super) fn read_settings(path: PathBuf) -> Option<(PathBuf, String)> {
    // Opening a pipe would wait for ever.
    let real = path.is_file().then(|| path.canonicalize().ok())??;
    let content = text::decode(&disk::read_at_most(&real, MOST_BYTES).ok()?).into_owned();
    Some((real, content))
}

impl Surroundings {
    /// Whether the user's own settings send a package manager to `host`. A project's do not count, since
    /// an agent can write those.
    pub(crate) fn is_mirror(&self, host: &str, port: u16) -> bool {
        let mirrors = self.mirrors.get(|| {
            let of_packages = TOOL_SETTINGS.iter().filter(|file| !file.path.contains("git"));
            let files =
                of_packages.filter_map(|file| read_settings(self.variables.expand(file.path)?));
            let variables = self.variables.all().iter().filter(|(name, _)| {
                let name = name.to_string_lossy().to_uppercase();
                MIRROR_VARIABLES.iter().any(|part| name.contains(part))
            });
            let values = variables.map(|(_, value)| value.to_string_lossy().into_owned());
            let texts = files.map(|(_, content)| content).chain(values);
            (texts.flat_map(|text| hosts_in(&text)).collect(), self.tool_settings().collect())
        });
        mirrors.iter().any(|(mirror, mirror_port)| {
            *mirror_port == port && crate::rules::host_covers(mirror, host, port)
        })
    }

    /// The files of [`TOOL_SETTINGS`], whether or not they are there.
    pub(super) fn tool_settings(&self) -> impl Iterator<Item = PathBuf> {
        TOOL_SETTINGS.iter().filter_map(|file| self.variables.expand(file.path))
    }
}

/// The hosts and ports of the URLs in `settings`, comments aside.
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
