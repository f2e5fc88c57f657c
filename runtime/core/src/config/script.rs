//! How Scripts are run.

use serde::Deserialize;

/// The `[script]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScriptConfig {
    /// Unset, it is V8 where that is compiled in.
    pub engine: Option<ScriptEngine>,
    /// How many worker processes Scripts share, in a program that has workers. With 0 they run in
    /// threads. Unset, it is the number of cores, from 2 to 8.
    pub workers: Option<usize>,
}

/// A JavaScript engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ScriptEngine {
    /// In every build.
    QuickJs,
    /// In a build with the feature `v8`.
    V8,
}
