//! The parts that differ between JavaScript engines. The globals that a program sees are all in
//! `api.js`.

mod quickjs;
#[cfg(feature = "v8")]
mod v8;

use std::sync::Arc;

use crate::EngineKind;
use crate::control::{Interrupter, RunControl};

const API: &str = include_str!("../api.js");
const API_FILE_NAME: &str = "api";

/// How much of its thread's stack a program may use. The rest is for the engine's own code.
pub(crate) const SCRIPT_STACK: usize = 4 << 20;

/// Bounds on a value read from JavaScript. The API returns small values, but a program can tamper
/// with the built-ins that build them.
const MAX_DEPTH: u32 = 3;
const MAX_ITEMS: u32 = 16;

/// A fresh heap and context with `api.js` compiled in it. A realm runs one program, on one thread.
pub(crate) trait Realm {
    /// Returns a function with which any thread can interrupt the program after it is aborted.
    fn interrupter(&self) -> Interrupter;

    /// Sets up the API with `options`. The program's events go to `run`.
    fn install(&mut self, run: &Arc<RunControl>, options: &Argument) -> Result<(), Thrown>;

    /// Evaluates `code` to a function, and passes that function to the API's `run` method.
    fn launch(&mut self, code: &str) -> Result<(), Thrown>;

    /// Calls one of the API's methods.
    fn call(&mut self, method: &str, arguments: &[Argument]) -> Result<ReturnedValue, Thrown>;

    /// Runs promise jobs until none is left.
    fn run_pending_jobs(&mut self) -> Result<(), Thrown>;
}

pub(crate) fn create(kind: EngineKind, memory: usize) -> Result<Box<dyn Realm>, Thrown> {
    Ok(match kind {
        EngineKind::QuickJs => Box::new(quickjs::QuickJs::new(memory)?),
        #[cfg(feature = "v8")]
        EngineKind::V8 => Box::new(v8::V8::new(memory)?),
    })
}

/// A value passed into JavaScript.
pub(crate) enum Argument<'a> {
    Bool(bool),
    Number(f64),
    Text(&'a str),
    List(Vec<Self>),
}

/// A value returned from JavaScript.
#[derive(Debug, PartialEq)]
pub(crate) enum ReturnedValue {
    Nothing,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Self>),
}

/// An error that the API did not catch.
#[derive(Debug, Default)]
pub(crate) struct Thrown {
    pub(crate) message: String,
    pub(crate) stack: String,
}

impl Thrown {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), stack: String::new() }
    }
}
