//! Finding the secrets of the environment and of `.env` files, so that they are masked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use troupe_core::{MaskedValue, Secrets, secret_variables};

use super::committed::committed_values;
use super::scan::{DotenvFile, DotenvScan};
use super::{dotenv, is_dotenv_file};
use crate::resources::WorkKind;
use crate::{Access, Context, Machine, Rights, ToolError, Workspace, briefing, lock};

/// Between two scans that nothing calls for, beside a multiple of the time that the last one took.
const SCAN_PAUSE: Duration = Duration::from_millis(10);
const SCAN_PAUSE_FACTOR: u32 = 20;
/// Each value slows the masking of all output.
const MOST_VALUES: usize = 2000;
/// A value of this length is masked wherever it stands, even if it is made of words.
const DISTINCTIVE_LENGTH: usize = 12;
const PLACEHOLDER_STARTS: [&str; 9] =
    ["<", "${", "$(", "change-me", "change_me", "changeme", "placeholder", "your-", "your_"];
const DEFAULT_PASSWORDS: [&str; 8] =
    ["admin", "guest", "mysql", "pass", "password", "postgres", "root", "secret"];

/// What the sessions of one runtime know of secrets.
#[derive(Default)]
pub(crate) struct SecretFinder {
    /// The scans of the projects in which a run is under way.
    scans: Mutex<HashMap<PathBuf, Weak<ProjectScan>>>,
    /// The values that are masked, or known to be committed.
    judged: Mutex<HashSet<MaskedValue>>,
}

/// The scan of one project, which its sessions share.
#[derive(Default)]
pub(crate) struct ProjectScan(tokio::sync::Mutex<Option<FinishedScan>>);

struct FinishedScan {
    files: DotenvScan,
    began: Instant,
    next_due: Instant,
}

impl SecretFinder {
    fn scan_of(&self, project: &Path) -> Arc<ProjectScan> {
        let mut scans = lock(&self.scans);
        if let Some(scan) = scans.get(project).and_then(Weak::upgrade) {
            return scan;
        }
        scans.retain(|_, scan| scan.strong_count() > 0);
        let scan = Arc::default();
        scans.insert(project.into(), Arc::downgrade(&scan));
        scan
    }
}

impl ProjectScan {
    /// `named` are files that are about to be shown. `must_scan` says that any file may have changed.
    async fn update(
        &self,
        machine: &Machine,
        rights: &Rights,
        named: Vec<PathBuf>,
        must_scan: bool,
    ) {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        let is_fresh =
            |last: &FinishedScan| last.began > asked || !must_scan && asked < last.next_due;
        if named.is_empty() && last.as_ref().is_some_and(is_fresh) {
            return;
        }
        let project = rights.places.project();
        let mut candidates = BTreeMap::<Option<PathBuf>, Vec<MaskedValue>>::new();
        let mut add_candidates = |folder: &Path, values: Vec<MaskedValue>| {
            let repository = briefing::repository(folder).map(Path::to_owned);
            candidates.entry(repository).or_default().extend(values);
        };
        // If this call is cancelled, the next one starts afresh, so no file is missed.
        let mut files = last.take().map(|last| last.files).unwrap_or_else(|| {
            add_candidates(project, environment_values(machine));
            // A worktree has no ignored files, but its agent can read those of the main checkout.
            let above = [project, &rights.guard.folder].map(briefing::folders_down_to).concat();
            DotenvScan::new(project, &above)
        });
        let permit = machine.resources.acquire(WorkKind::FileTool).await;
        let scanning = tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            let changed = files.changed_files(named);
            let next_due = Instant::now() + SCAN_PAUSE + began.elapsed() * SCAN_PAUSE_FACTOR;
            drop(permit);
            (FinishedScan { files, began, next_due }, changed)
        });
        let Ok((finished, changed)) = scanning.await else { return };
        for DotenvFile { path, source, templates } in changed {
            let mut values = dotenv_values(&source);
            // Where git tracks nothing, a template still shows what is only a default.
            values.retain(|value| !templates.contains(&value.secret));
            add_candidates(&path, values);
        }
        for (repository, values) in candidates {
            mask_uncommitted(machine, repository.as_deref(), values).await;
        }
        *last = Some(finished);
    }
}

impl Rights {
    /// Brings the masks up to date for a command that is no session's call.
    pub(crate) async fn update_masks(&self, machine: &Machine) {
        let scan = machine.secret_finder.scan_of(self.places.project());
        Box::pin(scan.update(machine, self, Vec::new(), true)).await;
    }
}

impl Workspace {
    /// Work that readies the masks for the first call, if secrets are likely. Asking git about them
    /// takes long in a large repository, so this is best done while the model is answering.
    pub fn early_secret_scan(self: &Arc<Self>) -> Option<impl Future<Output = ()> + use<>> {
        let is_likely = !self.machine.secret_names().is_empty() || self.root.join(".env").exists();
        let workspace = self.clone();
        is_likely.then_some(async move { workspace.update_masks(Vec::new(), false).await })
    }

    /// Brings the masks up to date. `named` are paths that the model is about to see the content of.
    /// `must_scan` says that files may just have changed.
    pub(crate) async fn update_masks(&self, mut named: Vec<PathBuf>, must_scan: bool) {
        named.retain(|path| is_dotenv_file(path));
        let scan = lock(&self.secret_scan)
            .get_or_insert_with(|| self.machine.secret_finder.scan_of(&self.root))
            .clone();
        Box::pin(scan.update(&self.machine, &self.rights, named, must_scan)).await;
    }
}

impl Context {
    /// Learns the secrets that a call with `input` may show, and refuses one that would write a mask
    /// in place of a secret.
    pub(crate) async fn protect_secrets(&self, input: &Value) -> Result<(), ToolError> {
        let workspace = &self.workspace;
        let folder = workspace.absolute(input["cwd"].as_str().unwrap_or("."));
        let command = input["command"].as_str().unwrap_or_default();
        let words = command.split(|character: char| " \t\n\"'<>|;&()=".contains(character));
        let paths = words.chain(input["file_path"].as_str());
        let named = paths.filter(|path| is_dotenv_file(path.as_ref())).map(|path| {
            if path.starts_with('~') { workspace.absolute(path) } else { folder.join(path) }
        });
        workspace.update_masks(named.collect(), false).await;

        let access = self.toolbox.access(&self.tool).unwrap_or(Access::RunsCommands);
        if matches!(access, Access::WritesFiles | Access::RunsCommands)
            && workspace.machine.secrets.has_masked_values()
            && holds_mask(input)
        {
            return Err(ToolError::Failed(format!(
                "Not run: {} stands for a value that you are not shown, and writing it would \
                 destroy that value. Edit around it, append, or copy the file with a command.",
                Secrets::VALUE_MASK
            )));
        }
        Ok(())
    }
}

fn holds_mask(input: &Value) -> bool {
    match input {
        Value::String(text) => text.contains(Secrets::VALUE_MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(fields) => fields.values().any(holds_mask),
        _ => false,
    }
}

async fn mask_uncommitted(
    machine: &Machine,
    repository: Option<&Path>,
    mut values: Vec<MaskedValue>,
) {
    let judged = &machine.secret_finder.judged;
    values.retain(|value| !lock(judged).contains(value));
    values.truncate(MOST_VALUES.saturating_sub(lock(judged).len()));
    let secrets = values.iter().map(|value| value.secret.as_str()).collect();
    let committed = match repository {
        Some(repository) => committed_values(machine, repository, secrets).await,
        None => Vec::new(),
    };
    let uncommitted = values.iter().filter(|value| !committed.contains(&value.secret.as_str()));
    machine.secrets.add_values(uncommitted);
    lock(judged).extend(values);
}

fn environment_values(machine: &Machine) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for name in machine.secret_names() {
        let value = machine.env.get(name).map(|value| value.to_string_lossy()).unwrap_or_default();
        let name = name.to_string_lossy();
        values.extend(values_to_mask(&name, &format!("{name}="), &value));
    }
    values
}

fn dotenv_values(source: &str) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for dotenv::Assignment { name, value, lead } in dotenv::parse(source) {
        values.extend(values_to_mask(name, lead, value));
        // A program that has read the file prints the value without its quotes and escapes.
        let unescaped = value.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
        values.extend(values_to_mask(name, &format!("{name}="), &unescaped));
    }
    values
}

/// `lead` is what stands before `value` where the variable is shown.
fn values_to_mask(name: &str, lead: &str, value: &str) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for secret in secret_variables::secrets_in(name, value) {
        // Tools show a private key line by line, so each line is masked by itself.
        let lines =
            Vec::from_iter(secret.lines().flat_map(|line| line.split("\\n")).map(str::trim));
        for &line in &lines {
            let is_distinctive =
                line.len() >= DISTINCTIVE_LENGTH || secret_variables::looks_generated(line);
            let is_structure = line.contains("-----") || lines.len() > 1 && line.contains(' ');
            if is_structure || is_placeholder(line) {
                continue;
            } else if is_distinctive {
                values.push(MaskedValue { before: String::new(), secret: line.into() });
            } else if let [_] = lines[..] {
                // A short secret may be an everyday word, so it is masked only in its own place.
                let start = value.rfind(line).unwrap_or_default();
                let before = if start == 0 { lead } else { &value[..start] };
                values.push(MaskedValue { before: before.into(), secret: line.into() });
            }
        }
    }
    values
}

fn is_placeholder(value: &str) -> bool {
    let value = value.to_lowercase();
    let is_reference = value.strip_prefix('$').is_some_and(|name| {
        name.chars().all(|character| character.is_ascii_alphabetic() || character == '_')
    });
    is_reference
        || value.len() < 4
        || value.chars().all(|character| "x*.-_".contains(character))
        || DEFAULT_PASSWORDS.contains(&&*value)
        || PLACEHOLDER_STARTS.iter().any(|start| value.starts_with(start))
}
