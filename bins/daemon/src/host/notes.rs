//! What it takes to bring a session or a fleet back, kept on disk without any secret.
//!
//! A secret is stored as its digest. It is found again in this daemon's memory or, after a restart,
//! in the context of a client that has the very same one.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_actors::{SessionId, SessionOptions};

use super::patron::{Recipe, Stage, is_clients};
use crate::lock;
use crate::protocol::{Cause, Context, Fault};

const FORMAT: u32 = 1;
/// A variable with one of these in its name is taken for a secret, whatever it holds.
const SECRET_WORDS: [&str; 9] =
    ["KEY", "TOKEN", "SECRET", "PASS", "_PWD", "CREDENTIAL", "COOKIE", "_AUTH", "_DSN"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Work {
    Session(SessionId),
    Fleet(String),
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session(id) => write!(f, "session {id}"),
            Self::Fleet(id) => write!(f, "fleet {id}"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shelf {
    /// For the next daemon.
    Running,
    /// For this one: sessions that have left its memory.
    Resting,
}

/// The next release's daemon reads these, so they change only by addition.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    format: u32,
    pub(super) work: Work,
    /// For a session.
    pub(super) terms: SessionOptions,
    /// Whether it was interrupted by the daemon's stop, and not by a user.
    pub(super) paused: bool,
    /// The number of the client that opened it.
    pub(super) patron: u64,
    folder: PathBuf,
    cwd: Option<PathBuf>,
    trust: bool,
    mcp_config: Vec<PathBuf>,
    env: Option<BTreeMap<String, Kept>>,
    settings: Vec<Kept>,
    servers: BTreeMap<String, Kept>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Kept {
    Plain(String),
    Secret { blake3: String },
}

pub(crate) struct Notes {
    folder: PathBuf,
    /// By their digests.
    secrets: Mutex<HashMap<String, String>>,
}

impl Notes {
    /// `folder` is private, and this process holds its lock.
    pub(crate) fn in_folder(folder: &Path) -> io::Result<Self> {
        let notes = Self { folder: folder.into(), secrets: Mutex::default() };
        // There may be many, so they are only moved aside before the daemon is ready.
        let litter = folder.join("litter");
        fs::create_dir_all(&litter)?;
        let _ = fs::rename(notes.shelf(Shelf::Resting), tempfile::tempdir_in(&litter)?.keep());
        std::thread::spawn(|| fs::remove_dir_all(litter));
        fs::create_dir_all(notes.shelf(Shelf::Resting))?;
        fs::create_dir_all(notes.shelf(Shelf::Running)).map(|()| notes)
    }

    fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.folder.join(match shelf {
            Shelf::Running => "running",
            Shelf::Resting => "resting",
        })
    }

    /// `work` is one that exists, so its name is safe in a path.
    fn path(&self, shelf: Shelf, work: &Work) -> PathBuf {
        self.shelf(shelf).join(format!("{work}.json").replace([' ', '/'], "-"))
    }

    pub(super) fn about(&self, work: Work, stage: &Stage, patron: u64) -> Note {
        let Recipe { context, folder, servers } = &stage.recipe;
        let keep = |text: &str, is_secret: bool| {
            if !is_secret && !has_password(text) && stage.runtime.masked(text) == text {
                return Kept::Plain(text.into());
            }
            let blake3 = digest(text);
            lock(&self.secrets).entry(blake3.clone()).or_insert_with(|| text.into());
            Kept::Secret { blake3 }
        };
        let variable = |(name, value): (&String, &String)| {
            // A path, such as that of an agent's socket, gives nothing away.
            let is_path = value.starts_with('/') && Path::new(value).exists();
            (name.clone(), keep(value, !is_path && sounds_secret(name)))
        };
        let server = |(name, entry): (&String, &Value)| {
            (name.clone(), keep(&entry.to_string(), !is_clients(entry)))
        };
        Note {
            format: FORMAT,
            work,
            terms: SessionOptions::default(),
            paused: false,
            patron,
            folder: folder.clone(),
            cwd: context.cwd.clone(),
            trust: context.trust,
            mcp_config: context.mcp_config.clone(),
            env: context.env.as_ref().map(|env| env.iter().map(variable).collect()),
            settings: context.settings.iter().map(|it| keep(it, false)).collect(),
            servers: servers.iter().map(server).collect(),
        }
    }

    /// Gives the names of the variables and servers that are left out for want of their secrets.
    pub(super) fn recipe(
        &self,
        note: &Note,
        offered: &Context,
    ) -> Result<(Recipe, Vec<String>), Fault> {
        let offers = || offered.env.iter().flat_map(BTreeMap::values).chain(&offered.settings);
        let find = |kept: &Kept| match kept {
            Kept::Plain(text) => Some(text.clone()),
            Kept::Secret { blake3 } => (lock(&self.secrets).get(blake3).cloned())
                .or_else(|| offers().find(|it| digest(it) == *blake3).cloned()),
        };
        let mut missing = Vec::new();
        let mut found = |all: &BTreeMap<String, Kept>| {
            let mut found = BTreeMap::new();
            for (name, kept) in all {
                match find(kept) {
                    Some(text) => drop(found.insert(name.clone(), text)),
                    None => missing.push(name.clone()),
                }
            }
            found
        };
        let (env, servers) = (note.env.as_ref().map(&mut found), found(&note.servers));
        let parse = |(name, entry): (_, String)| Some((name, entry.parse().ok()?));
        // A setting may be a restriction, so none is left out.
        let settings = note.settings.iter().map(find).collect::<Option<_>>().ok_or_else(|| {
            Cause::Refused
                .because("it had a --set with a secret, which is not stored; give it again")
        })?;
        let (cwd, trust, mcp_config) = (note.cwd.clone(), note.trust, note.mcp_config.clone());
        let context = Arc::new(Context { cwd, env, settings, trust, mcp_config });
        let servers = servers.into_iter().filter_map(parse).collect();
        Ok((Recipe { context, folder: note.folder.clone(), servers }, missing))
    }

    /// Without a note the work still runs, and can be taken up by hand, so a failure is only logged.
    pub(super) fn put(&self, shelf: Shelf, note: &Note) {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.shelf(shelf))?;
            file.write_all(&serde_json::to_vec(note)?)?;
            file.persist(self.path(shelf, &note.work)).map_err(io::Error::from)
        };
        if let Err(error) = write() {
            tracing::warn!("{} will not come back by itself: {error}", note.work);
        }
    }

    pub(super) fn get(&self, shelf: Shelf, work: &Work) -> Option<Note> {
        read(&self.path(shelf, work)).ok()
    }

    pub(super) fn forget(&self, shelf: Shelf, work: &Work) {
        let _ = fs::remove_file(self.path(shelf, work));
    }

    /// One that cannot be read is left where it is, for a later release or a person.
    pub(super) fn running(&self) -> Vec<Work> {
        let paths = fs::read_dir(self.shelf(Shelf::Running)).into_iter().flatten().flatten();
        let paths = paths.map(|it| it.path()).filter(|it| it.extension() == Some("json".as_ref()));
        let work = |path: PathBuf| {
            let note = read(&path).map_err(|why| tracing::warn!("{}: {why}", path.display()));
            Some(note.ok()?.work)
        };
        paths.filter_map(work).collect()
    }
}

fn read(path: &Path) -> io::Result<Note> {
    match serde_json::from_slice(&fs::read(path)?)? {
        note @ Note { format: ..=FORMAT, .. } => Ok(note),
        _ => Err(io::Error::other("a later release of Troupe wrote it")),
    }
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

fn has_password(text: &str) -> bool {
    text.contains('@') && url::Url::parse(text).is_ok_and(|url| url.password().is_some())
}
