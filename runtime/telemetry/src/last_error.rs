//! The latest failure to export. It is kept in a file for the next run to report, because the run
//! whose spans were lost may be over by then.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use troupe_core::text;

/// The path of the file. It is an `OsString`, because a `PathBuf` serializes only if it is UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LastExportError(OsString);

impl LastExportError {
    pub(crate) fn new(home: &Path) -> Self {
        Self(home.join("telemetry-error").into())
    }

    pub(crate) fn store(&self, cause: impl Display) {
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&self.0);
        // If this fails too, there is nowhere left to report it.
        let _ = file.and_then(|mut file| file.write_all(format!("{cause}\n").as_bytes()));
    }

    /// Returns the stored failure, and removes it.
    pub(crate) fn take(&self) -> Option<String> {
        let cause = fs::read_to_string(&self.0).ok().filter(|cause| !cause.is_empty())?;
        let _ = fs::remove_file(&self.0);
        Some(text::first_line(&cause, 400))
    }
}
