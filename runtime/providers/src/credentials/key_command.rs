//! The user's `api_key_command`.

use std::path::Path;
use std::process::Output;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use troupe_core::text;
use url::Url;

use super::token::Token;
use super::{Credential, CredentialSource, FetchError, Secret, SourceContext, program};
use crate::env::Setting;

/// On stderr, a word of this length may be a key.
const MIN_HIDDEN_WORD_LENGTH: usize = 12;
/// The longest word of plain letters that is still shown, such as "unauthenticated".
const MAX_PLAIN_WORD_LENGTH: usize = 15;
/// The shell ends with this code if it cannot find a program.
const NOT_FOUND_EXIT_CODE: i32 = 127;
const HIDDEN: &str = "[hidden]";

pub(crate) struct KeyCommand {
    /// Messages give only the setting's name, since the command may hold a secret.
    pub(crate) command: Setting,
    pub(crate) context: SourceContext,
}

impl CredentialSource for KeyCommand {
    fn fetch(&self) -> BoxFuture<'_, Result<Credential, FetchError>> {
        let context = format!("cannot get a key from {}", self.command.name);
        self.run().map(move |result| result.map_err(|error| error.with_context(&context))).boxed()
    }

    fn name(&self) -> String {
        format!("the key from {}", self.command.name)
    }

    fn advice(&self) -> &'static str {
        "Check what that command prints"
    }
}

impl KeyCommand {
    async fn run(&self) -> Result<Credential, FetchError> {
        let mut shell = program::prepare(&self.context, Path::new("/bin/sh"));
        shell.args(["-c", &self.command.value]);
        let output = program::run(shell, program::TIME_LIMIT).await?;
        if !output.status.success() {
            let mut error = program::exit_error(&output, &self.stderr_without_keys(&output));
            if output.status.code() == Some(NOT_FOUND_EXIT_CODE) {
                error.message += &format!(" ({})", program::SEARCH_NOTE);
            }
            return Err(error);
        }

        let token = Token::from_output(&output.stdout)?;
        if token.is_bearer {
            return Ok(token.into_bearer());
        }
        Ok(Credential::new(Secret::Key(token.value), token.expires_at))
    }

    /// A command that fails may have put a key on stderr that is not known yet. So all that could
    /// be one is left out, as is whatever it also printed on stdout.
    fn stderr_without_keys(&self, output: &Output) -> String {
        let stdout = text::decode(&output.stdout);
        let printed = Vec::from_iter(stdout.split_whitespace());
        let mut stderr = text::decode(&output.stderr).into_owned();
        self.context.secrets.mask(&mut stderr);

        let words = stderr.split_whitespace().map(|word| {
            let was_printed = printed.iter().any(|part| word.contains(part));
            if was_printed { HIDDEN.into() } else { word_without_keys(word) }
        });
        Vec::from_iter(words).join(" ")
    }
}

/// Links, paths and the names of variables are long, but say how to mend the failure.
fn word_without_keys(word: &str) -> String {
    let bare = word.trim_matches(|character| "\"'`()<>[],.:;".contains(character));
    if let Some(link) = link_without_keys(bare) {
        return word.replacen(bare, &link, 1);
    }
    let is_plain_name =
        |name: &str| !may_be_key(name) && !name.chars().skip(1).any(char::is_uppercase);
    let is_path = bare.starts_with(['/', '~']) && bare.split(['/', '.']).all(is_plain_name);
    let is_variable =
        bare.contains('_') && bare.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    if is_path || is_variable || !may_be_key(word) { word.into() } else { HIDDEN.into() }
}

/// The link without its user, password, query, fragment, and any part of its path that may be a key.
fn link_without_keys(word: &str) -> Option<String> {
    let url = Url::parse(word).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let segments = url.path_segments()?.map(|part| if may_be_key(part) { HIDDEN } else { part });
    let path = Vec::from_iter(segments).join("/");
    let mut link = format!("{}/{path}", url.origin().ascii_serialization());
    if url.query().or(url.fragment()).is_some() {
        link += &format!("?{HIDDEN}");
    }
    Some(link)
}

fn may_be_key(word: &str) -> bool {
    let word = word.trim_matches(|character: char| character.is_ascii_punctuation());
    let is_plain =
        word.len() <= MAX_PLAIN_WORD_LENGTH && word.chars().skip(1).all(char::is_lowercase);
    word.len() >= MIN_HIDDEN_WORD_LENGTH && !is_plain
}
