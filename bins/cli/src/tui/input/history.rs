//! Earlier prompts, which Up and Down recall. One JSON Lines file holds those of every project,
//! and each project sees only its own.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Editor;

/// Only this much of the end of the file is read.
const MAX_READ_BYTES: u64 = 1 << 20;
/// A longer entry is not saved.
const MAX_ENTRY_BYTES: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Entry {
    cwd: PathBuf,
    text: String,
}

pub(crate) struct History {
    file: PathBuf,
    cwd: PathBuf,
    /// Oldest first. The prompts of earlier processes are loaded at the first recall.
    prompts: Vec<String>,
    /// The file's length when this process started, or zero once that part has been loaded.
    unloaded_bytes: u64,
    recall: Option<Recall>,
}

/// The prompt that the editor shows, and the draft that it has replaced.
struct Recall {
    index: usize,
    draft: Editor,
}

impl History {
    pub(crate) fn new(home: &Path, cwd: PathBuf) -> Self {
        let file = home.join("history.jsonl");
        let unloaded_bytes = file.metadata().map_or(0, |metadata| metadata.len());
        Self { file, cwd, prompts: Vec::new(), unloaded_bytes, recall: None }
    }

    /// Keeps `text` in memory, for this process to recall.
    pub(crate) fn remember(&mut self, text: &str) {
        self.recall = None;
        if !text.trim().is_empty() && self.prompts.last().is_none_or(|last| last != text) {
            self.prompts.push(text.into());
        }
    }

    /// Appends `text`, which must hold no API key, to the file. Errors are ignored, since they
    /// must not stop a prompt.
    pub(crate) fn save(&self, text: &str) {
        let entry = Entry { cwd: self.cwd.clone(), text: text.into() };
        if let Ok(line) = serde_json::to_string(&entry)
            && line.len() <= MAX_ENTRY_BYTES
            && let Ok(mut file) =
                File::options().append(true).create(true).mode(0o600).open(&self.file)
        {
            // The newline comes first, so that a line that a crash cut short spoils no other line.
            let _ = file.write_all(format!("\n{line}").as_bytes());
        }
    }

    pub(crate) fn recall_earlier(&mut self, editor: &mut Editor) {
        let loaded = self.load().unwrap_or_default();
        self.prompts.splice(..0, loaded);

        let shown = self.recall.as_ref().map_or(self.prompts.len(), |recall| recall.index);
        let Some(index) = shown.checked_sub(1) else { return };
        match &mut self.recall {
            Some(recall) => recall.index = index,
            None => self.recall = Some(Recall { index, draft: editor.clone() }),
        }
        editor.set_text(&self.prompts[index]);
    }

    /// After the latest prompt, this brings the draft back.
    pub(crate) fn recall_later(&mut self, editor: &mut Editor) {
        let Some(Recall { index, draft }) = self.recall.take() else { return };
        match self.prompts.get(index + 1) {
            Some(text) => {
                editor.set_text(text);
                self.recall = Some(Recall { index: index + 1, draft });
            }
            None => *editor = draft,
        }
    }

    /// Reads this project's prompts from earlier processes. A second call returns none.
    fn load(&mut self) -> io::Result<Vec<String>> {
        let end = std::mem::take(&mut self.unloaded_bytes);
        let mut file = File::open(&self.file)?;
        let start = file.seek(SeekFrom::Start(end.saturating_sub(MAX_READ_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(end - start).read_to_end(&mut bytes)?;

        // Only the latest copy of a text counts: a queued prompt is saved again when it is sent.
        let mut seen = HashSet::new();
        let mut prompts = Vec::new();
        for line in bytes.rsplit(|&byte| byte == b'\n') {
            if let Ok(entry) = serde_json::from_slice::<Entry>(line)
                && entry.cwd == self.cwd
                && seen.insert(entry.text.clone())
            {
                prompts.push(entry.text);
            }
        }
        prompts.reverse();
        Ok(prompts)
    }
}
