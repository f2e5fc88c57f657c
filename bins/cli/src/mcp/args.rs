//! The command line of `troupe mcp`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Map, Value, json};

use crate::args::Format;
use crate::error::CliError;

#[derive(Subcommand)]
pub(crate) enum Mcp {
    /// Add a server: `add NAME -- COMMAND ARGS…`, or `add NAME URL`
    Add(Add),
    /// Connect to this project's servers, and show how each stands
    #[command(after_help = "Exit codes: 0 none failed, 1 some did, 2 bad usage or config.")]
    List {
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: Format,
        #[command(flatten)]
        sources: Sources,
    },
    /// Remove a server
    Remove {
        name: String,
        /// Whose file to take it from
        #[arg(short, long, default_value = "user")]
        scope: Scope,
    },
    /// Log in to a server in your browser
    Login {
        name: String,
        #[command(flatten)]
        sources: Sources,
    },
    /// Forget a server's tokens
    Logout {
        name: String,
        #[command(flatten)]
        sources: Sources,
    },
}

/// Where servers come from, as for a run.
#[derive(Args)]
pub(crate) struct Sources {
    /// The project folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(super) cwd: PathBuf,

    /// Use the project's own servers as they are now, without `troupe trust`
    #[arg(long)]
    pub(super) trust: bool,

    #[command(flatten)]
    pub(super) files: Files,
}

/// The flag of every command that uses servers.
#[derive(Args)]
pub(crate) struct Files {
    /// Also use the MCP servers in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp_config: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Add {
    /// What its tools are called by: letters, digits, - and _
    #[arg(value_parser = name)]
    pub(super) name: String,

    /// Its URL, or its command
    #[arg(required = true, value_name = "URL|COMMAND")]
    target: Vec<String>,

    /// Whose file to put it in
    #[arg(short, long, default_value = "user")]
    pub(super) scope: Scope,

    /// [default: http for a URL, or else stdio]
    #[arg(short, long, visible_alias = "type")]
    transport: Option<Transport>,

    /// A variable for its command; '${NAME}' is filled in when it starts
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,

    /// A header for its URL; '${NAME}' is filled in when it starts
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// The OAuth client to log in as, if it lets none register
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,

    /// The port in that client's redirect URL, http://localhost:PORT/callback
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scope {
    /// mcp.json in Troupe's home, for all your projects
    User,
    /// This project's .mcp.json, to share
    Project,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Transport {
    Stdio,
    Http,
}

impl Add {
    /// The server, as its file will have it.
    pub(super) fn entry(&self) -> Result<Value, CliError> {
        let is_url = ["http://", "https://"].iter().any(|it| self.target[0].starts_with(it));
        let mut entry = match self.transport.map_or(is_url, |it| it == Transport::Http) {
            true if is_url || self.target[0].starts_with("${") => self.remote()?,
            true => return Err(usage("the URL must start with https:// or http://")),
            false => self.local()?,
        };
        let fields = entry.as_object_mut().into_iter();
        fields.for_each(|it| it.retain(|_, value| *value != json!({})));
        Ok(entry)
    }

    fn remote(&self) -> Result<Value, CliError> {
        if self.target.len() > 1 || !self.env.is_empty() {
            return Err(usage("a server with a URL takes no arguments and no --env"));
        }
        let oauth =
            [("clientId", json!(self.client_id)), ("callbackPort", json!(self.callback_port))];
        let oauth = oauth.into_iter().filter(|(_, it)| !it.is_null());
        let oauth = Map::from_iter(oauth.map(|(key, value)| (key.into(), value)));
        let headers = pairs(&self.header, ':', "--header takes 'NAME: VALUE'")?;
        Ok(json!({"type": "http", "url": self.target[0], "headers": headers, "oauth": oauth}))
    }

    fn local(&self) -> Result<Value, CliError> {
        if !self.header.is_empty() || self.client_id.is_some() || self.callback_port.is_some() {
            return Err(usage(
                "--header, --client-id and --callback-port are for a server with a URL",
            ));
        }
        let words = match &self.target[..] {
            // Droid takes the whole command as one argument.
            [line] if !Path::new(line).exists() => shlex::split(line).unwrap_or_default(),
            words => words.into(),
        };
        let (command, args) =
            words.split_first().ok_or(usage("the command is empty, or has an open quote"))?;
        let env = pairs(&self.env, '=', "--env takes NAME=VALUE")?;
        Ok(json!({"type": "stdio", "command": command, "args": args, "env": env}))
    }
}

/// A wrong one is not quoted, since it may be a secret.
fn pairs(given: &[String], between: char, form: &str) -> Result<Map<String, Value>, CliError> {
    let pair = |text: &String| {
        let (name, value) = text.split_once(between).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().into(), value.trim_start().into()))
    };
    given.iter().map(pair).collect::<Option<_>>().ok_or_else(|| usage(form))
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
    };
    match text.split('_').all(is_word) {
        true => Ok(text.into()),
        false => Err("use letters, digits and -, with single _ between them"),
    }
}

fn usage(message: &str) -> CliError {
    CliError::Usage(message.into())
}
