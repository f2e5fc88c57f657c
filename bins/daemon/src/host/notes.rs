//! What it takes to bring a session or a fleet back, kept on disk without its secrets.
//!
//! Whatever is not known to be harmless is stored as its salted digest. It is found again in this
//! daemon's memory or, after a restart, in the context of a client that has the very same one.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_actors::{SessionId, SessionOptions};

use super::patron::{Recipe, Stage};
use super::secrets::{self, Secrecy};
use crate::lock;
use crate::protocol::{Cause, Context, Fault, Ran};

const FORMAT: u32 = 1;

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

impl Shelf {
    fn folder(self, daemons: &Path) -> PathBuf {
        daemons.join(match self {
            Self::Running => "running",
            Self::Resting => "resting",
        })
    }

    pub(super) fn path(self, daemons: &Path, work: &Work) -> PathBuf {
        self.folder(daemons).join(format!("{work}.json").replace([' ', '/'], "-"))
    }
}

/// The next release's daemon reads these, so they change only by addition.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    format: u32,
    pub(super) work: Work,
    /// For a session.
    pub(super) terms: SessionOptions,
    /// For one that rests: how its last run ended.
    pub(super) last: Option<Ran>,
    /// The number of the client that opened it.
    pub(super) patron: u64,
    salt: String,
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
    Secret { blake3: String, needed: bool },
}

pub(crate) struct Notes {
    folder: PathBuf,
    salt: String,
    /// By their digests.
    secrets: Mutex<HashMap<String, String>>,
}

impl Notes {
    /// `folder` is private, and this process holds its lock.
    pub(crate) fn in_folder(folder: &Path) -> io::Result<Self> {
        let salt =
            getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?.to_string();
        let notes = Self { folder: folder.into(), salt, secrets: Mutex::default() };
        notes.clear_resting();
        fs::create_dir_all(Shelf::Resting.folder(folder))?;
        fs::create_dir_all(Shelf::Running.folder(folder)).map(|()| notes)
    }

    /// There may be many, so they are moved aside, and removed for as long as the process lasts.
    pub(crate) fn clear_resting(&self) -> std::thread::JoinHandle<()> {
        let litter = self.folder.join("litter");
        let bin = fs::create_dir_all(&litter).and_then(|()| tempfile::tempdir_in(&litter));
        let _ = bin.and_then(|bin| fs::rename(Shelf::Resting.folder(&self.folder), bin.keep()));
        std::thread::spawn(|| drop(fs::remove_dir_all(litter)))
    }

    pub(super) fn about(&self, work: Work, stage: &Stage, patron: u64) -> Note {
        let Recipe { context, folder, servers } = &stage.recipe;
        let keep = |text: &str, mut secrecy| {
            if stage.runtime.masked(text) != text {
                secrecy = Secrecy::Required;
            } else if secrecy == Secrecy::Plain {
                return Kept::Plain(text.into());
            }
            let blake3 = digest(&self.salt, text);
            lock(&self.secrets).entry(blake3.clone()).or_insert_with(|| text.into());
            Kept::Secret { blake3, needed: secrecy == Secrecy::Required }
        };
        let variable = |(name, value): (&String, &String)| {
            (name.clone(), keep(value, secrets::of_variable(name, value)))
        };
        let server = |(name, entry): (&String, &Value)| match keep(
            &entry.to_string(),
            secrets::of_server(entry),
        ) {
            Kept::Secret { blake3, .. } => (name.clone(), Kept::Secret { blake3, needed: false }),
            plain => (name.clone(), plain),
        };
        Note {
            format: FORMAT,
            work,
            terms: SessionOptions::default(),
            last: None,
            salt: self.salt.clone(),
            patron,
            folder: folder.clone(),
            cwd: context.cwd.clone(),
            trust: context.trust,
            mcp_config: context.mcp_config.clone(),
            env: context.env.as_ref().map(|env| env.iter().map(variable).collect()),
            settings: context.settings.iter().map(|it| keep(it, secrets::of_setting(it))).collect(),
            servers: servers.iter().map(server).collect(),
        }
    }

    /// Gives the names of the variables and servers that are left out for want of their secrets.
    pub(super) fn recipe(
        &self,
        note: &Note,
        offered: &Context,
    ) -> Result<(Recipe, Vec<String>), Fault> {
        let offers = LazyCell::new(|| {
            let texts = offered.env.iter().flat_map(BTreeMap::values).chain(&offered.settings);
            HashMap::<_, _>::from_iter(texts.map(|text| (digest(&note.salt, text), text)))
        });
        let find = |kept: &Kept| match kept {
            Kept::Plain(text) => Some(text.clone()),
            Kept::Secret { blake3, .. } => (lock(&self.secrets).get(blake3).cloned())
                .or_else(|| offers.get(blake3).map(|text| text.to_string())),
        };
        let (mut missing, mut needed) = (Vec::new(), Vec::new());
        let mut found = |all: &BTreeMap<String, Kept>| {
            let mut found = BTreeMap::new();
            for (name, kept) in all {
                match (find(kept), kept) {
                    (Some(text), _) => drop(found.insert(name.clone(), text)),
                    (None, Kept::Secret { needed: true, .. }) => needed.push(format!("${name}")),
                    (None, _) => missing.push(name.clone()),
                }
            }
            found
        };
        let (env, servers) = (note.env.as_ref().map(&mut found), found(&note.servers));
        let settings = Vec::from_iter(note.settings.iter().filter_map(find));
        needed.extend((settings.len() < note.settings.len()).then(|| "--set".into()));
        if !needed.is_empty() {
            let needed = needed.join(", ");
            return Err(Cause::Refused
                .because(format_args!("it waits for a client with the same {needed}")));
        }
        let parse = |(name, entry): (_, String)| Some((name, entry.parse().ok()?));
        let (cwd, trust, mcp_config) = (note.cwd.clone(), note.trust, note.mcp_config.clone());
        let context = Arc::new(Context { cwd, env, settings, trust, mcp_config });
        let servers = servers.into_iter().filter_map(parse).collect();
        Ok((Recipe { context, folder: note.folder.clone(), servers }, missing))
    }

    /// Without a note the work still runs, and can be taken up by hand, so a failure is only logged.
    pub(super) fn put(&self, shelf: Shelf, note: &Note) {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(shelf.folder(&self.folder))?;
            file.write_all(&serde_json::to_vec(note)?)?;
            file.persist(shelf.path(&self.folder, &note.work)).map_err(io::Error::from)
        };
        if let Err(error) = write() {
            tracing::warn!("{} will not come back by itself: {error}", note.work);
        }
    }

    pub(super) fn get(&self, shelf: Shelf, work: &Work) -> Option<Note> {
        read(&shelf.path(&self.folder, work)).ok()
    }

    /// One that cannot be read is left where it is, for a later release or a person.
    pub(super) fn running(&self) -> Vec<Work> {
        let paths =
            fs::read_dir(Shelf::Running.folder(&self.folder)).into_iter().flatten().flatten();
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

fn digest(salt: &str, text: &str) -> String {
    blake3::Hasher::new().update(salt.as_bytes()).update(text.as_bytes()).finalize().to_string()
}
