//! Caches a value that was read from the user's files until one of them changes. A daemon runs for
//! weeks, during which the user may log in to a registry or move the hooks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// Limits how often the files are checked, because a search asks for the value once per file.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct FileBackedCache<T>(Mutex<Option<CacheEntry<T>>>);

#[derive(Debug)]
struct CacheEntry<T> {
    value: Arc<T>,
    /// Each file with its modification time, if it exists.
    files: Vec<(PathBuf, Option<SystemTime>)>,
    checked: Instant,
}

impl<T> Default for FileBackedCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> FileBackedCache<T> {
    /// Returns the cached value, or calls `read`, which returns the value and the files that it
    /// depends on.
    pub(super) fn get(&self, read: impl FnOnce() -> (T, Vec<PathBuf>)) -> Arc<T> {
        let Ok(value) = self.try_get(|| Ok::<_, std::convert::Infallible>(read()));
        value
    }

    pub(super) fn try_get<E>(
        &self,
        read: impl FnOnce() -> Result<(T, Vec<PathBuf>), E>,
    ) -> Result<Arc<T>, E> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = cached.as_mut() {
            if entry.checked.elapsed() < CHECK_INTERVAL {
                return Ok(entry.value.clone());
            }
            if entry.files.iter().all(|(file, time)| modification_time(file) == *time) {
                entry.checked = Instant::now();
                return Ok(entry.value.clone());
            }
        }

        let (value, files) = read()?;
        let files = files.iter().map(|file| (file.clone(), modification_time(file))).collect();
        let value = Arc::new(value);
        *cached = Some(CacheEntry { value: value.clone(), files, checked: Instant::now() });
        Ok(value)
    }
}

fn modification_time(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}
