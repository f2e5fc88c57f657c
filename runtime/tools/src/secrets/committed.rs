//! Asks git which values a repository contains. Such a value is a default or a fixture, and masking
//! it would corrupt the source code that the model reads.

use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use troupe_git::Git;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// Returns the `values` that appear in tracked files. Returns none if git fails.
pub(super) async fn committed_values<'a>(
    git: &Git,
    repository: &Path,
    mut values: Vec<&'a str>,
) -> Vec<&'a str> {
    // The checkout is much quicker to search, so it goes first. Only the index proves that a value
    // was not just copied into a tracked file.
    for options in [&[][..], &["--cached"]] {
        if !values.is_empty() {
            let args = [&["grep", "--no-color", "-FIoh", "-f", "-"], options].concat();
            let patterns = values.join("\n");
            let input = Some(patterns.as_bytes());
            let search = git.run_read_only(repository, &args, input, MAX_OUTPUT_BYTES, TIMEOUT);
            let found = search.await.map(|output| output.stdout).unwrap_or_default();
            values.retain(|value| found.contains_str(value));
        }
    }
    values
}
