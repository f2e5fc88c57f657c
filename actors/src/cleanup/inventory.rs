//! The stored sessions, grouped as they are removed: a fleet or a top session, with all below it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use troupe_core::journal::{Reader, SessionFiles, Store};
use troupe_core::{Event, Origin, SessionId};
use troupe_fleet::FleetFiles;

use crate::Error;

/// What one session has left outside its own folder.
pub(super) struct StoredSession {
    pub(super) files: SessionFiles,
    origin: Option<Arc<Origin>>,
    /// The user's checkouts that it has had worktrees of, each with their branches.
    pub(super) branches: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The stores that it has snapshots in, each with their trees.
    pub(super) snapshots: BTreeMap<String, BTreeSet<String>>,
}

/// Sessions that stay or go together.
#[derive(Default)]
pub(super) struct SessionGroup {
    pub(super) fleet: Option<FleetFiles>,
    /// Each comes before the one that started it.
    pub(super) sessions: Vec<StoredSession>,
}

impl StoredSession {
    fn read(files: SessionFiles) -> Result<Self, Error> {
        let records = Reader::open(&files)?;
        let mut session =
            Self { files, origin: None, branches: BTreeMap::new(), snapshots: BTreeMap::new() };
        for record in records {
            match record?.event {
                Event::Assigned(origin) => session.origin = Some(origin),
                Event::WorktreePlanned(worktree) => {
                    let branches =
                        session.branches.entry(worktree.main_checkout().into()).or_default();
                    branches.insert(worktree.branch.clone());
                }
                // What came before is the original's.
                Event::Forked { .. } => {
                    session.origin = None;
                    session.branches.clear();
                }
                Event::SnapshotTaken(snapshot) => {
                    session
                        .snapshots
                        .entry(snapshot.store.clone())
                        .or_default()
                        .insert(snapshot.tree.clone());
                }
                _ => {}
            }
        }
        Ok(session)
    }
}

/// All that is stored.
pub(super) struct Inventory {
    /// When the reading began. What has been used since may belong to a session that it lacks.
    pub(super) read_at: SystemTime,
    pub(super) groups: Vec<SessionGroup>,
    /// The sessions whose journals cannot be read. They may need any snapshot.
    pub(super) unreadable: Vec<(SessionId, Error)>,
}

impl Inventory {
    pub(super) fn read(store: &Store, home: &Path) -> Result<Self, Error> {
        let read_at = SystemTime::now();
        let mut unreadable = Vec::new();
        let mut sessions = Vec::new();
        for files in store.all()? {
            match StoredSession::read(files.clone()) {
                Ok(session) => sessions.push(session),
                Err(error) => unreadable.push((files.id().clone(), error)),
            }
        }
        let mut groups = BTreeMap::<String, SessionGroup>::new();
        for fleet in FleetFiles::all(home) {
            let group = groups.entry(fleet_key(fleet.id())).or_default();
            group.fleet = Some(fleet);
        }
        let origins: HashMap<_, _> = sessions
            .iter()
            .map(|session| (session.files.id().clone(), session.origin.clone()))
            .collect();
        let parent = |id: &SessionId| {
            origins.get(id)?.as_ref()?.parent.clone().filter(|parent| origins.contains_key(parent))
        };
        let lineage = |session: &StoredSession| {
            Vec::from_iter(
                std::iter::successors(Some(session.files.id().clone()), parent).take(origins.len()),
            )
        };
        sessions.sort_by_cached_key(|session| std::cmp::Reverse(lineage(session).len()));
        for session in sessions {
            let Some(top) = lineage(&session).pop() else { continue };
            let fleet = origins
                .get(&top)
                .and_then(|origin| origin.as_ref()?.fleet.as_deref().map(fleet_key));
            let key = fleet.filter(|key| groups.contains_key(key)).unwrap_or(top.to_string());
            groups.entry(key).or_default().sessions.push(session);
        }
        Ok(Self { read_at, groups: groups.into_values().collect(), unreadable })
    }
}

fn fleet_key(id: &str) -> String {
    format!("fleet {id}")
}

impl SessionGroup {
    /// What the user knows it by.
    pub(super) fn name(&self) -> String {
        match (&self.fleet, self.sessions.last()) {
            (Some(fleet), _) => fleet_key(fleet.id()),
            (None, top) => format!("session {}", top.map_or("", |top| top.files.id().as_str())),
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.fleet.as_ref().is_some_and(FleetFiles::is_running)
            || self.sessions.iter().any(|session| session.files.is_in_use())
    }

    /// When any of its journals was last written.
    pub(super) fn last_used(&self) -> SystemTime {
        let journals = self
            .sessions
            .iter()
            .map(|session| session.files.journal())
            .chain(self.fleet.iter().map(FleetFiles::journal));
        let times = journals.filter_map(|journal| journal.metadata().ok()?.modified().ok());
        times.max().unwrap_or(SystemTime::UNIX_EPOCH)
    }
}
