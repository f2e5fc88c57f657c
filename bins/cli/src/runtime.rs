//! The runtime as every command has it.

use troupe_actors::{Error, Runtime, RuntimeOptions};

pub(crate) async fn start(options: RuntimeOptions) -> Result<Runtime, Error> {
    Runtime::start(options.raise_file_limit().script_workers().wipe_keys()).await
}
