//! The command line of `troupe mcp`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Map, Value, json};
use troupe_actors::{Runtime, mcp};

use crate::backend::runtime;
use crate::commands::flags::McpConfigFlags;
use crate::error::CliError;
use crate::output::OutputFormat;

#[derive(Subcommand)]
pub(crate) enum McpCommand {
    /// Add a server: `add NAME -- COMMAND ARGS…`, or `add NAME URL`
    Add(AddArgs),
    /// Connect to this project's servers, and show the status of each
    #[command(after_help = "Exit codes: 0 none failed, 1 some did, 2 bad usage or config.")]
    List {
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
        #[command(flatten)]
        sources: ServerSourceFlags,
    },
    /// Remove a server
    Remove {
        name: String,
        /// Which file to remove the server from
        #[arg(short, long, default_value = "user")]
        scope: Scope,
    },
    /// Log in to a server in your browser
    Login {
        name: String,
        #[command(flatten)]
        sources: ServerSourceFlags,
    },
    /// Forget a server's tokens
    Logout {
        name: String,
        #[command(flatten)]
        sources: ServerSourceFlags,
    },
}

impl McpCommand {
    /// The format in which to report an error.
    pub(crate) fn error_format(&self) -> OutputFormat {
        match self {
            Self::List { output_format, .. } => *output_format,
            _ => OutputFormat::Text,
        }
    }
}

/// Where servers are configured. These flags mean the same as for a run.
#[derive(Args)]
pub(crate) struct ServerSourceFlags {
    /// The project folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(super) cwd: PathBuf,

    /// Use the project's own servers as they are now, without `troupe trust`
    #[arg(long)]
    trust: bool,

    #[command(flatten)]
    files: McpConfigFlags,
}

impl ServerSourceFlags {
    pub(super) async fn start_runtime(&self, settings: &[String]) -> Result<Runtime, CliError> {
        let options = runtime::project_options(Some(&self.cwd), self.trust, settings)?;
        Ok(runtime::start(self.files.add_to(options)).await?)
    }
}

#[derive(Args)]
pub(crate) struct AddArgs {
    /// The server's name, which is part of its tools' names: letters, digits, - and _
    #[arg(value_parser = parse_server_name)]
    pub(super) name: String,

    /// The server's URL or command
    #[arg(required = true, value_name = "URL|COMMAND")]
    target: Vec<String>,

    /// Which file to add the server to
    #[arg(short, long, default_value = "user")]
    pub(super) scope: Scope,

    /// [default: http for a URL, or else stdio]
    #[arg(short, long, visible_alias = "type")]
    transport: Option<Transport>,

    /// An environment variable for the server's command; '${NAME}' is expanded when the server starts
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,

    /// An HTTP header for requests to the server; '${NAME}' is expanded when the server starts
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// The OAuth client id, for a server without dynamic client registration
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,

    /// The port in that client's redirect URL, http://localhost:PORT/callback
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,

    /// The OAuth issuer to accept, for a server whose metadata names an unexpected one
    #[arg(long, value_name = "ISSUER")]
    trusted_issuer: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scope {
    /// mcp.json in Troupe's home, for all your projects
    User,
    /// This project's .mcp.json, to share
    Project,
}

impl From<Scope> for mcp::Scope<'static> {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::User => Self::User,
            Scope::Project => Self::Project(".".as_ref()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Transport {
    Stdio,
    Http,
}

impl AddArgs {
    /// The server's entry for its JSON file.
    pub(super) fn to_entry(&self) -> Result<Value, CliError> {
        let target = &self.target[0];
        let is_url = target.starts_with("http://") || target.starts_with("https://");
        let is_http = self.transport.map_or(is_url, |transport| transport == Transport::Http);
        if is_http && !is_url && !target.starts_with("${") {
            return Err(CliError::usage("the URL must start with https:// or http://"));
        }

        let mut entry = if is_http { self.http_entry()? } else { self.stdio_entry()? };
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|_, value| *value != json!({}));
        }
        Ok(entry)
    }

    fn http_entry(&self) -> Result<Value, CliError> {
        if self.target.len() > 1 || !self.env.is_empty() {
            return Err(CliError::usage("a server with a URL takes no arguments and no --env"));
        }
        let mut oauth = Map::new();
        if let Some(client_id) = &self.client_id {
            oauth.insert("clientId".into(), json!(client_id));
        }
        if let Some(port) = self.callback_port {
            oauth.insert("callbackPort".into(), json!(port));
        }
        if let Some(issuer) = &self.trusted_issuer {
            oauth.insert("trustedIssuer".into(), json!(issuer));
        }
        let headers = parse_pairs(&self.header, ':', "--header takes 'NAME: VALUE'")?;
        Ok(json!({"type": "http", "url": self.target[0], "headers": headers, "oauth": oauth}))
    }

    fn stdio_entry(&self) -> Result<Value, CliError> {
        let has_oauth = self.client_id.is_some()
            || self.callback_port.is_some()
            || self.trusted_issuer.is_some();
        if !self.header.is_empty() || has_oauth {
            return Err(CliError::usage(
                "--header, --client-id, --callback-port and --trusted-issuer are for a server with a URL",
            ));
        }
        let words = match &self.target[..] {
            // Droid, another agent, takes the whole command as one argument, so its users will too.
            [line] if !Path::new(line).exists() => shlex::split(line).unwrap_or_default(),
            words => words.into(),
        };
        let Some((command, args)) = words.split_first() else {
            return Err(CliError::usage("the command is empty, or has an open quote"));
        };
        let env = parse_pairs(&self.env, '=', "--env takes NAME=VALUE")?;
        Ok(json!({"type": "stdio", "command": command, "args": args, "env": env}))
    }
}

/// The error is only `usage`. It does not quote the malformed pair, which may hold a secret.
fn parse_pairs(
    pairs: &[String],
    separator: char,
    usage: &str,
) -> Result<Map<String, Value>, CliError> {
    let mut map = Map::new();
    for pair in pairs {
        match pair.split_once(separator) {
            Some((name, value)) if !name.trim().is_empty() => {
                map.insert(name.trim().into(), value.trim_start().into());
            }
            _ => return Err(CliError::usage(usage)),
        }
    }
    Ok(map)
}

fn parse_server_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || character == '-';
    if text.split('_').all(|word| !word.is_empty() && word.chars().all(is_allowed)) {
        Ok(text.into())
    } else {
        Err("use letters, digits and -, with single _ between them")
    }
}
