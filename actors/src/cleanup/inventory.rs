//! The stored sessions, grouped as they are removed: a fleet or a top session, with all below it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use troupe_core::{Event, Origin, SessionId};
use troupe_fleet::FleetFiles;
use troupe_journal::{Reader, SessionFiles, Store};

use crate::base::Error;

/// Who started each stored session, if the user did not.
type Origins = HashMap<SessionId, Option<Arc<Origin>>>;

/// What one session has left outside its own folder.
pub(super) struct StoredSession {
    pub(super) files: SessionFiles,
    origin: Option<Arc<Origin>>,
    /// The user's checkouts that the session has had worktrees of, each with the branches' names.
    pub(super) branches: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The stores that the session has snapshots in, each with the snapshots' trees.
    pub(super) snapshots: BTreeMap<String, BTreeSet<String>>,
}

/// Sessions that stay or go together.
#[derive(Default)]
pub(super) struct SessionGroup {
    pub(super) fleet: Option<FleetFiles>,
    /// Each session comes before its parent.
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

/// All the stored sessions and fleets.
pub(super) struct Inventory {
    /// When the reading began. What has been used since may belong to a newer session.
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
        Ok(Self { read_at, groups: group_sessions(sessions, FleetFiles::all(home)), unreadable })
    }

    pub(super) fn fleet_group(&self, id: &str) -> Option<&SessionGroup> {
        self.groups.iter().find(|group| group.fleet.as_ref().is_some_and(|fleet| fleet.id() == id))
    }
}

/// Puts each session in the group of its top session's fleet, or else of its top session.
fn group_sessions(mut sessions: Vec<StoredSession>, fleets: Vec<FleetFiles>) -> Vec<SessionGroup> {
    let mut groups = BTreeMap::<String, SessionGroup>::new();
    for fleet in fleets {
        let key = fleet_key(fleet.id());
        groups.insert(key, SessionGroup { fleet: Some(fleet), sessions: Vec::new() });
    }

    let origins: Origins = sessions
        .iter()
        .map(|session| (session.files.id().clone(), session.origin.clone()))
        .collect();
    sessions.sort_by_cached_key(|session| Reverse(ancestry(session.files.id(), &origins).len()));
    for session in sessions {
        let Some(top) = ancestry(session.files.id(), &origins).pop() else { continue };
        let fleet = origins.get(&top).and_then(|origin| origin.as_ref()?.fleet.as_deref());
        let key = fleet.map(fleet_key).filter(|key| groups.contains_key(key));
        groups.entry(key.unwrap_or(top.to_string())).or_default().sessions.push(session);
    }
    groups.into_values().collect()
}

/// `session`, followed by its stored ancestors. The length is capped, since damage could make a loop.
fn ancestry(session: &SessionId, origins: &Origins) -> Vec<SessionId> {
    let stored_parent = |id: &SessionId| {
        let parent = origins.get(id)?.as_ref()?.parent.clone()?;
        origins.contains_key(&parent).then_some(parent)
    };
    std::iter::successors(Some(session.clone()), stored_parent).take(origins.len()).collect()
}

fn fleet_key(id: &str) -> String {
    format!("fleet {id}")
}

impl SessionGroup {
    /// The name that the user knows the group by.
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

    /// When any of the group's journals was last written.
    pub(super) fn last_used(&self) -> SystemTime {
        let mut times = Vec::new();
        for session in &self.sessions {
            times.extend(session.files.journal_info().ok().map(|info| info.updated));
        }
        if let Some(fleet) = &self.fleet {
            times.extend(fleet.journal().metadata().and_then(|metadata| metadata.modified()).ok());
        }
        times.into_iter().max().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Whether this is a fleet that another command ran, such as the factory, which may still read it.
    pub(super) fn belongs_to_another_command(&self) -> bool {
        let schedule = self.fleet.as_ref().and_then(|fleet| fleet.read_schedule().ok());
        schedule.is_some_and(|schedule| schedule.plan().resumed_by.is_some())
    }
}
