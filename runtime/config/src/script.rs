//! How Scripts are run.

use serde::Deserialize;

/// The `[script]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScriptConfig {
    /// The JavaScript engine. Defaults to V8 where that is compiled in.
    pub engine: Option<ScriptEngine>,
    /// How many worker processes Scripts share, in a program that has workers. With 0, Scripts run
    /// in threads. Defaults to the number of cores, from 2 to 8.
    pub workers: Option<usize>,
}

/// A JavaScript engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ScriptEngine {
    /// QuickJS, which is in every build.
    QuickJs,
    /// V8, which is in builds with the feature `v8`.
    V8,
}
