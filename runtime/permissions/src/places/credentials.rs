//! The stores of credentials that are hidden from agents below `high`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::{Digest, disk, text};

use super::tool_settings::{TOOL_SETTINGS, ToolSettings, read_settings, settings};
use super::{Surroundings, names_any};

const STORES: &str = include_str!("credentials.txt");
/// These are hidden only if a secret is written in them, since shells read them.
const SHELL_SETTINGS: &str = "~/.bashrc ~/.bash_profile ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile $XDG_CONFIG_HOME/fish/config.fish ~/.env";
/// What an agent's folder holds for models to read, beside Markdown files.
const INSTRUCTION_FOLDERS: [&str; 4] = ["skills", "agents", "commands", "rules"];
/// How the names of secret settings end, in lower case and with only their letters.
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
    /// The exceptions inside those.
    pub(super) visible: Vec<PathBuf>,
    redacted: Vec<RedactedSettings>,
}

/// A file of settings that holds a secret.
#[derive(Debug)]
struct RedactedSettings {
    file: ToolSettings,
    real: PathBuf,
    /// What it says without its secrets.
    content: String,
}

impl Surroundings {
    pub(super) fn credentials(&self) -> Arc<Credentials> {
        self.credentials.get(|| {
            let mut credentials = Credentials::default();
            credentials.hide_agent_folder(self.troupe_home.clone());
            credentials.visible.push(self.sandbox_files());
            self.add_stores(&mut credentials);
            self.add_settings_with_secrets(&mut credentials);
            credentials.hidden.retain(|path| !self.is_made_readable(path));
            credentials.visible.extend(self.readable.iter().cloned());
            credentials.visible.extend(self.writable.iter().map(|place| place.real.clone()));
            for paths in [&mut credentials.hidden, &mut credentials.visible] {
                paths.sort();
                paths.dedup();
            }
            let others = SHELL_SETTINGS.split(' ').chain(["~", "$XDG_CONFIG_HOME"]);
            let files =
                others.filter_map(|path| self.variables.expand(path)).chain(self.tool_settings());
            (credentials, files.chain([self.troupe_home.clone()]).collect())
        })
    }

    /// Makes the copies of settings that commands get in place of hidden ones, and gives their variables.
    pub(super) fn redacted_settings(&self) -> io::Result<Vec<(&'static str, PathBuf)>> {
        let credentials = self.credentials();
        let all = credentials.redacted.iter();
        let named = all.filter_map(|settings| Some((settings.file.variable?, &settings.content)));
        named.map(|(variable, content)| Ok((variable, self.provide_file(content)?))).collect()
    }

    /// Makes the copies that `command` is to get when it opens a hidden file, and gives both paths.
    pub(super) fn substitutes(&self, command: &str) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let credentials = self.credentials();
        let all = credentials.redacted.iter();
        let needed = all.filter(|settings| names_any(command, settings.file.programs));
        needed
            .map(|settings| Ok((settings.real.clone(), self.provide_file(&settings.content)?)))
            .collect()
    }

    /// A file with `content` that commands can read and run.
    pub fn provide_file(&self, content: &str) -> io::Result<PathBuf> {
        use std::os::unix::fs::PermissionsExt;
        let folder = self.sandbox_files();
        let path = folder.join(Digest::of(content).to_string());
        if !std::fs::read(&path).is_ok_and(|bytes| bytes == content.as_bytes()) {
            disk::make_private_folder(&folder)?;
            let mut draft = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o700))
                .tempfile_in(&folder)?;
            draft.write_all(content.as_bytes())?;
            draft.into_temp_path().persist(&path)?;
        }
        Ok(path)
    }

    fn is_made_readable(&self, path: &Path) -> bool {
        self.readable.iter().any(|readable| path.starts_with(readable))
    }

    fn add_stores(&self, credentials: &mut Credentials) {
        for line in STORES.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let agent_folder = line.strip_prefix("agent ");
            let expanded = Vec::from_iter(self.variables.expand_both(agent_folder.unwrap_or(line)));
            // KUBECONFIG holds a list.
            for path in
                expanded.iter().flat_map(std::env::split_paths).filter(|path| path.is_absolute())
            {
                let is_there = path.symlink_metadata().is_ok();
                let real = if is_there {
                    path.canonicalize().unwrap_or(path)
                } else {
                    self.below_real_home(path)
                };
                // A variable may name far more than a store, or `/dev/null`.
                if self.holds_a_home(&real) || real.starts_with("/dev") {
                    continue;
                } else if agent_folder.is_some() {
                    credentials.hide_agent_folder(real);
                } else {
                    credentials
                        .hidden
                        .extend(is_there.then(|| linked_files(&real)).into_iter().flatten());
                    credentials.hidden.push(real);
                }
            }
        }
    }

    /// Saves looking up the many paths that are not there.
    fn below_real_home(&self, path: PathBuf) -> PathBuf {
        let inside = self.variables.path("HOME").and_then(|home| path.strip_prefix(home).ok());
        inside.zip(self.home.as_ref()).map_or(path.clone(), |(inside, home)| home.join(inside))
    }

    fn add_settings_with_secrets(&self, credentials: &mut Credentials) {
        let of_shells = SHELL_SETTINGS.split(' ').map(|path| settings(path, None, "source"));
        for file in TOOL_SETTINGS.into_iter().chain(of_shells) {
            let Some((real, original)) = self.variables.expand(file.path).and_then(read_settings)
            else {
                continue;
            };
            let content = redact(&original);
            if !content.lines().eq(original.lines()) && !self.is_made_readable(&real) {
                credentials.hidden.push(real.clone());
                credentials.redacted.push(RedactedSettings { file, real, content });
            }
        }
    }
}

impl Credentials {
    fn hide_agent_folder(&mut self, folder: PathBuf) {
        let entries =
            std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        self.visible.extend(entries.filter(|path| {
            path.extension().is_some_and(|extension| extension == "md")
                || INSTRUCTION_FOLDERS.iter().any(|name| path.ends_with(name))
        }));
        self.hidden.push(folder);
    }
}

/// The files that the links in `folder` lead to, as when a store is kept with other dotfiles.
fn linked_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links
        .filter_map(|link| link.path().canonicalize().ok())
        .filter(|target| target.is_file())
        .collect()
}

/// `settings` without the lines that give a secret, and without the users and passwords in its URLs.
fn redact(settings: &str) -> String {
    let kept = settings.lines().filter(|line| !gives_secret(line));
    kept.map(|line| without_url_credentials(line) + "\n").collect()
}

/// It knows `name = value`, `name: value` and `<name>value`. A value that names a variable is no secret.
fn gives_secret(line: &str) -> bool {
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
    fn only_secrets_leave_a_file_of_settings() {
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
