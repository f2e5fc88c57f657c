//! Asking git which values a repository holds. Such a value is a default or a fixture, and masking it
//! would corrupt the source that the model reads.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use tokio::io::AsyncReadExt;
use troupe_process::{Confinement, open_pipe};

use crate::deadline::timeout;
use crate::resources::{WorkKind, retry};
use crate::{Machine, git};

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
            let found = search(machine, repository, &values, options).await.unwrap_or_default();
            values.retain(|value| found.contains_str(value));
        }
    }
    values
}

async fn search(
    machine: &Machine,
    repository: &Path,
    values: &[&str],
    options: &[&str],
) -> io::Result<Vec<u8>> {
    let _permit = machine.resources.acquire(WorkKind::Git).await;
    let mut git = git::command(machine, repository, &Confinement::default()).await?;
    git.args(["grep", "--no-color", "-FIoh", "-f", "-"]).args(options);
    git.env("GIT_NO_LAZY_FETCH", "1");
    let (mut child, stdout) = retry(|| {
        // Other users can read a command line, so the values go through a file that has no name.
        let mut patterns = tempfile::tempfile_in(&machine.home)?;
        patterns.write_all(values.join("\n").as_bytes())?;
        patterns.rewind()?;
        let (stdout, to_stdout) = open_pipe()?;
        Ok((git.clone().start([Some(patterns.into()), Some(to_stdout), None])?, stdout))
    })
    .await?;
    let mut found = Vec::new();
    let reading = async {
        stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut found).await?;
        child.wait().await
    };
    timeout(DEADLINE, reading).await??;
    Ok(found)
}
