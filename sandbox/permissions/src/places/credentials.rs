//! The stores of credentials that are hidden from agents below `high`.

use std::path::{Path, PathBuf};

use troupe_core::text;

use super::UserEnvironment;
use super::tool_settings::{self, TOOL_SETTINGS, ToolSettings, read_settings, settings};

const STORES: &str = include_str!("credentials.txt");
/// These files are hidden only if they contain a secret, since shells read them.
const SHELL_SETTINGS: &str = "~/.bashrc ~/.bash_profile ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile $XDG_CONFIG_HOME/fish/config.fish ~/.env";
/// The folders inside an agent's folder that stay visible, as do its Markdown files.
const INSTRUCTION_FOLDERS: [&str; 4] = ["skills", "agents", "commands", "rules"];
/// The endings of the names of secret settings, in lower case and with letters only.
const SECRET_ENDINGS: [&str; 9] = [
    "token",
    "password",
    "passphrase",
    "secret",
    "auth",
    "authident",
    "apikey",
    "accesskey",
    "extraheader",
];

/// The built-in hidden paths of one user.
#[derive(Debug, Default)]
pub(super) struct Credentials {
    pub(super) hidden: Vec<PathBuf>,
    /// The exceptions inside the hidden paths.
    pub(super) visible: Vec<PathBuf>,
    pub(super) redacted: Vec<RedactedSettings>,
}

/// A settings file that contains a secret.
#[derive(Debug)]
pub(super) struct RedactedSettings {
    pub(super) file: ToolSettings,
    pub(super) real: PathBuf,
    /// The file's text without its secrets.
    pub(super) content: String,
}

impl Credentials {
    /// Looks on disk for the user's credentials.
    pub(super) fn find(user_environment: &UserEnvironment) -> Self {
        let mut credentials = Self::default();
        credentials.hide_agent_folder(user_environment.troupe_home.clone());
        credentials.visible.push(user_environment.sandbox_files_folder());
        credentials.hide_stores(user_environment);
        credentials.hide_settings_with_secrets(user_environment);

        credentials.hidden.retain(|path| !user_environment.is_made_readable(path));
        credentials.visible.extend(user_environment.readable.iter().cloned());
        credentials
            .visible
            .extend(user_environment.writable.iter().map(|place| place.real.clone()));
        for paths in [&mut credentials.hidden, &mut credentials.visible] {
            paths.sort();
            paths.dedup();
        }
        credentials
    }

    /// The paths whose modification makes the result of [`find`](Self::find) stale.
    pub(super) fn dependencies(user_environment: &UserEnvironment) -> Vec<PathBuf> {
        let variables = &user_environment.variables;
        let listed = SHELL_SETTINGS.split(' ').chain(["~", "$XDG_CONFIG_HOME"]);
        let mut paths = Vec::from_iter(listed.filter_map(|path| variables.expand(path)));
        paths.extend(tool_settings::paths(variables));
        paths.push(user_environment.troupe_home.clone());
        paths
    }

    fn hide_stores(&mut self, user_environment: &UserEnvironment) {
        for line in STORES.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let agent_folder = line.strip_prefix("agent ");
            for expanded in
                user_environment.variables.expand_with_default(agent_folder.unwrap_or(line))
            {
                // `KUBECONFIG` holds a list of paths.
                for path in std::env::split_paths(&expanded).filter(|path| path.is_absolute()) {
                    self.hide_store(path, agent_folder.is_some(), user_environment);
                }
            }
        }
    }

    fn hide_store(
        &mut self,
        path: PathBuf,
        is_agent_folder: bool,
        user_environment: &UserEnvironment,
    ) {
        let exists = path.symlink_metadata().is_ok();
        let real = if exists {
            path.canonicalize().unwrap_or(path)
        } else {
            user_environment.below_real_home(path)
        };
        // A variable may name far more than a store, or `/dev/null`.
        if user_environment.contains_home_folder(&real) || real.starts_with("/dev") {
            return;
        }

        if is_agent_folder {
            return self.hide_agent_folder(real);
        }
        if exists {
            self.hidden.extend(linked_files(&real));
        }
        self.hidden.push(real);
    }

    fn hide_settings_with_secrets(&mut self, user_environment: &UserEnvironment) {
        let shell_settings = SHELL_SETTINGS.split(' ').map(|path| settings(path, None, "source"));
        for file in TOOL_SETTINGS.into_iter().chain(shell_settings) {
            let Some(path) = user_environment.variables.expand(file.path) else { continue };
            let Some((real, original)) = read_settings(path) else { continue };

            let content = redact(&original);
            let has_secret = !content.lines().eq(original.lines());
            if has_secret && !user_environment.is_made_readable(&real) {
                self.hidden.push(real.clone());
                self.redacted.push(RedactedSettings { file, real, content });
            }
        }
    }

    fn hide_agent_folder(&mut self, folder: PathBuf) {
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_markdown = path.extension().is_some_and(|extension| extension == "md");
            if is_markdown || INSTRUCTION_FOLDERS.iter().any(|name| path.ends_with(name)) {
                self.visible.push(path);
            }
        }
        self.hidden.push(folder);
    }
}

/// The files that the links in `folder` point to, as when a store is kept with other dotfiles.
fn linked_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links
        .filter_map(|link| link.path().canonicalize().ok())
        .filter(|target| target.is_file())
        .collect()
}

/// Removes the lines that set a secret, and the users and passwords in URLs.
fn redact(settings: &str) -> String {
    let kept = settings.lines().filter(|line| !sets_secret(line));
    kept.map(|line| without_url_credentials(line) + "\n").collect()
}

/// Recognizes `name = value`, `name: value` and `<name>value`. A value that names a variable is not
/// a secret.
fn sets_secret(line: &str) -> bool {
    line.match_indices(['=', ':', '>']).any(|(index, separator)| {
        let name = line[..index].trim_end().rsplit([' ', '\t', '<']).next().unwrap_or_default();
        let letters =
            String::from_iter(name.to_lowercase().chars().filter(char::is_ascii_alphabetic));
        let value = line[index + 1..].trim().trim_start_matches(['"', '\'']);
        let is_closing_tag = separator == ">" && name.starts_with('/');
        SECRET_ENDINGS.iter().any(|ending| letters.ends_with(ending))
            && !is_closing_tag
            && !value.is_empty()
            && !value.starts_with(['$', '`', '<'])
            && !["true", "false"].contains(&text::head(value, 5).trim_end())
    }) || line.contains("ClearTextPassword")
}

fn without_url_credentials(line: &str) -> String {
    let mut pieces = line.split("://");
    let mut cleaned = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_http = cleaned.ends_with("http") || cleaned.ends_with("https");
        let authority = piece.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
        let user = authority.rsplit_once('@').map(|(user, _)| user);
        let secret = user.filter(|user| !user.contains('$') && (is_http || user.contains(':')));
        cleaned += "://";
        cleaned += &piece[secret.map_or(0, |user| user.len() + 1)..];
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn redacting_removes_only_secrets() {
        let plain = "registry=https://mirror.test/npm/\nalways-auth=true\n//m.test/:_authToken=${NPM_TOKEN}\n\
                     [url \"ssh://git@host/\"]\nsigningkey = ABC\n<password>${env.PW}</password>\nexport GH_TOKEN=$(gh auth token)\n";
        assert_eq!(redact(plain), plain);
        for secret in [
            "//m.test/:_authToken=npm_a",
            "_auth = YQ==",
            "npmAuthToken: \"a\"",
            "  <password>a</password>",
            "export OPENAI_API_KEY='a'",
            "signing.password=a",
        ] {
            assert_eq!(redact(secret), "", "{secret}");
        }
        assert_eq!(
            redact("index-url = https://me:pw@m.test/simple http://tok@n.test"),
            "index-url = https://m.test/simple http://n.test\n"
        );
    }
}
