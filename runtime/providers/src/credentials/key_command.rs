//! The user's `api_key_command`.

use std::path::Path;
use std::process::Output;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use troupe_core::text;

use super::token::Token;
use super::{Credential, CredentialSource, FetchError, Secret, SourceContext, program};
use crate::env::Setting;

/// On stderr, a word of this length may be a key.
const MIN_HIDDEN_WORD_LENGTH: usize = 12;
/// The longest word of plain letters that is still shown, such as "unauthenticated".
const MAX_PLAIN_WORD_LENGTH: usize = 15;
/// The shell ends with this code if it cannot find a program.
const NOT_FOUND_EXIT_CODE: i32 = 127;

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
            let is_hidden = may_be_key(word) || printed.iter().any(|part| word.contains(part));
            if is_hidden { "[hidden]" } else { word }
        });
        Vec::from_iter(words).join(" ")
    }
}

fn may_be_key(word: &str) -> bool {
    let word = word.trim_matches(|character: char| character.is_ascii_punctuation());
    let is_plain =
        word.len() <= MAX_PLAIN_WORD_LENGTH && word.chars().skip(1).all(char::is_lowercase);
    word.len() >= MIN_HIDDEN_WORD_LENGTH && !is_plain
}
