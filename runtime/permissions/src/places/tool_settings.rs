//! The user's settings of package managers and build tools, and the mirrors that they name.

use std::path::PathBuf;

use troupe_core::{disk, text};
use url::Url;

use super::Surroundings;

const MOST_BYTES: u64 = 1 << 20;
/// Each file, with the variable that has its tool read another in its place. A file that a variable
/// names comes after the usual one, since that is the one that counts.
pub(super) const TOOL_SETTINGS: [(&str, Option<&str>); 28] = [
    ("~/.npmrc", Some("npm_config_userconfig")),
    ("$NPM_CONFIG_USERCONFIG", Some("NPM_CONFIG_USERCONFIG")),
    ("$npm_config_userconfig", Some("npm_config_userconfig")),
    ("$XDG_CONFIG_HOME/pnpm/rc", None),
    ("~/.yarnrc", None),
    ("~/.yarnrc.yml", None),
    ("~/.bunfig.toml", None),
    ("/etc/pip.conf", None),
    ("~/.pip/pip.conf", Some("PIP_CONFIG_FILE")),
    ("$XDG_CONFIG_HOME/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    ("~/Library/Application Support/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    ("$PIP_CONFIG_FILE", Some("PIP_CONFIG_FILE")),
    ("$XDG_CONFIG_HOME/uv/uv.toml", Some("UV_CONFIG_FILE")),
    ("$XDG_CONFIG_HOME/pypoetry/config.toml", None),
    ("~/.condarc", None),
    ("$CARGO_HOME/config.toml", None),
    ("$CARGO_HOME/config", None),
    ("$XDG_CONFIG_HOME/go/env", Some("GOENV")),
    ("~/.m2/settings.xml", None),
    ("~/.gradle/gradle.properties", None),
    ("~/.gradle/init.gradle", None),
    ("~/.gradle/init.gradle.kts", None),
    ("~/.gemrc", None),
    ("~/.bundle/config", Some("BUNDLE_USER_CONFIG")),
    ("~/.nuget/NuGet/NuGet.Config", None),
    ("$XDG_CONFIG_HOME/composer/config.json", None),
    ("$XDG_CONFIG_HOME/git/config", None),
    ("~/.gitconfig", Some("GIT_CONFIG_GLOBAL")),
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
        let mirrors = self.mirrors.get_or_init(|| {
            let of_packages = TOOL_SETTINGS.iter().filter(|(path, _)| !path.contains("git"));
            let files =
                of_packages.filter_map(|(path, _)| read_settings(self.variables.expand(path)?));
            let variables = self.variables.all().iter().filter(|(name, _)| {
                let name = name.to_string_lossy().to_uppercase();
                MIRROR_VARIABLES.iter().any(|part| name.contains(part))
            });
            let values = variables.map(|(_, value)| value.to_string_lossy().into_owned());
            files
                .map(|(_, content)| content)
                .chain(values)
                .flat_map(|text| hosts_in(&text))
                .collect()
        });
        mirrors.iter().any(|(mirror, mirror_port)| {
            *mirror_port == port && crate::rules::host_covers(mirror, host, port)
        })
    }

    /// The files of [`TOOL_SETTINGS`], whether or not they are there.
    pub(super) fn tool_settings(&self) -> impl Iterator<Item = PathBuf> {
        TOOL_SETTINGS.iter().filter_map(|(path, _)| self.variables.expand(path))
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
