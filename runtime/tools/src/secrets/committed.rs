//! Asking git which values a repository holds. Such a value is a default or a fixture, and masking it
//! would corrupt the source that the model reads.

use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;

use crate::Machine;

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// Those of `values` that the tracked files of `repository` hold. If git cannot say, there are none.
pub(super) async fn committed_values<'a>(
    machine: &Machine,
    repository: &Path,
    mut values: Vec<&'a str>,
) -> Vec<&'a str> {
    // The checkout is much quicker to search, but only the index shows that a value was not just
    // copied there.
    for options in [&[][..], &["--cached"]] {
        if !values.is_empty() {
            let args = [&["grep", "--no-color", "-FIoh", "-f", "-"], options].concat();
            let patterns = values.join("\n");
            let input = Some(patterns.as_bytes());
            let search = machine.git.read(repository, &args, input, MAX_OUTPUT_BYTES, DEADLINE);
            let found = search.await.map(|output| output.stdout).unwrap_or_default();
            values.retain(|value| found.contains_str(value));
        }
    }
    values
}
