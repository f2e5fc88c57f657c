//! A library `Runtime`, for the commands that use one directly and not through a host.

use std::path::Path;

use troupe_actors::trust::Trust;
use troupe_actors::{Error, Runtime, RuntimeOptions};

pub(crate) async fn start(options: RuntimeOptions) -> Result<Runtime, Error> {
    Runtime::start(with_process_settings(options)).await
}

/// Opts in to what a library may not do by default, since it affects the whole process.
pub(crate) fn with_process_settings(options: RuntimeOptions) -> RuntimeOptions {
    options.raise_file_limit().script_workers()
}

/// The options for the project in `folder`, by default the current folder.
pub(crate) fn project_options(
    folder: Option<&Path>,
    has_trust_flag: bool,
    settings: &[String],
) -> Result<RuntimeOptions, Error> {
    let folder = folder.unwrap_or(".".as_ref());
    RuntimeOptions::for_project(folder, trust_level(has_trust_flag), settings)
}

/// `--trust` trusts any project. Without it, only what `troupe trust` has granted counts.
pub(crate) fn trust_level(has_trust_flag: bool) -> Trust {
    if has_trust_flag { Trust::All } else { Trust::Granted }
}
