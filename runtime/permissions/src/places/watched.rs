//! A value that was read from the user's files, and is read again once one of them has changed. A daemon
//! runs for weeks, in which the user logs in to a registry or moves the hooks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// A search asks for the value once for each of its files.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct WatchedValue<T>(Mutex<Option<Reading<T>>>);

#[derive(Debug)]
struct Reading<T> {
    value: Arc<T>,
    /// Each with the time of its last change, if it is there.
    files: Vec<(PathBuf, Option<SystemTime>)>,
    checked: Instant,
}

impl<T> Default for WatchedValue<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WatchedValue<T> {
    /// `read` gives the value, and the files that it depends on.
    pub(super) fn get(&self, read: impl FnOnce() -> (T, Vec<PathBuf>)) -> Arc<T> {
        let Ok(value) = self.try_get(|| Ok::<_, std::convert::Infallible>(read()));
        value
    }

    pub(super) fn try_get<E>(
        &self,
        read: impl FnOnce() -> Result<(T, Vec<PathBuf>), E>,
    ) -> Result<Arc<T>, E> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reading) = last.as_mut() {
            if reading.checked.elapsed() < CHECK_INTERVAL {
                return Ok(reading.value.clone());
            } else if reading.files.iter().all(|(file, time)| change_time(file) == *time) {
                reading.checked = Instant::now();
                return Ok(reading.value.clone());
            }
        }
        let (value, files) = read()?;
        let files = files.iter().map(|file| (file.clone(), change_time(file))).collect();
        Ok(last
            .insert(Reading { value: value.into(), files, checked: Instant::now() })
            .value
            .clone())
    }
}

fn change_time(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}
