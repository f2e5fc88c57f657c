//! Earlier prompts, for Up and Down. Each folder sees its own, from one file of JSON Lines.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Editor;

/// How much of the file's end is read, and the longest prompt that goes into it.
const READ_BYTES: u64 = 1 << 20;
const LONGEST: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Line {
    cwd: PathBuf,
    text: String,
}

pub(crate) struct History {
    file: PathBuf,
    cwd: PathBuf,
    /// Oldest first. Those of earlier processes are read when they are first wanted.
    texts: Vec<String>,
    /// How long the file was before this process added to it, until that much has been read.
    unread: u64,
    /// The one that is shown, and what the user had been typing.
    place: Option<(usize, Editor)>,
}

impl History {
    pub(crate) fn new(home: &Path, cwd: PathBuf) -> Self {
        let file = home.join("history.jsonl");
        let unread = file.metadata().map_or(0, |file| file.len());
        Self { file, cwd, texts: Vec::new(), unread, place: None }
    }

    /// Keeps `text` for as long as this process runs.
    pub(crate) fn note(&mut self, text: &str) {
        self.place = None;
        if !text.trim().is_empty() && self.texts.last().is_none_or(|last| last != text) {
            self.texts.push(text.into());
        }
    }

    /// Keeps `text`, which must hold no key, for later processes. A failure stops no prompt.
    pub(crate) fn store(&self, text: &str) {
        let line = serde_json::to_string(&Line { cwd: self.cwd.clone(), text: text.into() });
        if let Some(line) = line.ok().filter(|line| line.len() <= LONGEST) {
            // The newline comes first, so that a line that was cut off spoils no other.
            let file = File::options().append(true).create(true).mode(0o600).open(&self.file);
            let _ = file.and_then(|mut file| file.write_all(format!("\n{line}").as_bytes()));
        }
    }

    pub(crate) fn earlier(&mut self, editor: &mut Editor) {
        let stored = self.read().unwrap_or_default();
        self.texts.splice(..0, stored);
        let shown = self.place.as_ref().map_or(self.texts.len(), |(index, _)| *index);
        if let Some(index) = shown.checked_sub(1) {
            self.place.get_or_insert_with(|| (index, editor.clone())).0 = index;
            editor.set(&self.texts[index]);
        }
    }

    pub(crate) fn later(&mut self, editor: &mut Editor) {
        let Some((index, draft)) = self.place.take() else { return };
        match self.texts.get(index + 1) {
            Some(text) => {
                editor.set(text);
                self.place = Some((index + 1, draft));
            }
            None => *editor = draft,
        }
    }

    fn read(&mut self) -> io::Result<Vec<String>> {
        let (end, mut bytes) = (std::mem::take(&mut self.unread), Vec::new());
        let mut file = File::open(&self.file)?;
        let start = file.seek(SeekFrom::Start(end.saturating_sub(READ_BYTES)))?;
        file.take(end - start).read_to_end(&mut bytes)?;
        let lines = bytes.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Line>);
        // Only the latest of each, since a queued prompt is stored again when it is sent.
        let mut seen = HashSet::new();
        let latest = lines.rev().filter(|it| it.cwd == self.cwd && seen.insert(it.text.clone()));
        let mut texts = Vec::from_iter(latest.map(|it| it.text));
        texts.reverse();
        Ok(texts)
    }
}
