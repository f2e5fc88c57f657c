//! The little that differs between engines. What a program sees is all in `api.js`.

mod quickjs;
#[cfg(feature = "v8")]
mod v8;

use std::sync::Arc;

use crate::Kind;
use crate::threads::Run;

const API: &str = include_str!("../api.js");
const API_FILE_NAME: &str = "api";

/// How much of its thread's stack a program may use. The rest is for the engine's own code.
pub(crate) const SCRIPT_STACK: usize = 4 << 20;

/// The API's answers are small, but a program can tamper with the built-ins that make them.
const MAX_DEPTH: u32 = 3;
const MAX_ITEMS: u32 = 16;

/// A fresh heap and context, with `api.js` compiled in it. It serves one program, on one thread.
pub(crate) trait Realm {
    /// Gives a way for any thread to interrupt it once `run` has an objection.
    fn interrupter(&self) -> Interrupter;

    /// Sets up the API with `options`, sending what the program does to `run`.
    fn install(&mut self, run: &Arc<Run>, options: &Argument) -> Result<(), Thrown>;

    /// Passes the function that `code` evaluates to, to the API's `run`.
    fn launch(&mut self, code: &str) -> Result<(), Thrown>;

    /// Calls one of the API's methods.
    fn call(&mut self, method: &str, arguments: &[Argument]) -> Result<Answer, Thrown>;

    /// Runs promise jobs until none is left.
    fn drain(&mut self) -> Result<(), Thrown>;
}

pub(crate) type Interrupter = Box<dyn Fn() + Send>;

pub(crate) fn create(kind: Kind, memory: usize) -> Result<Box<dyn Realm>, Thrown> {
    Ok(match kind {
        Kind::QuickJs => Box::new(quickjs::QuickJs::new(memory)?),
        #[cfg(feature = "v8")]
        Kind::V8 => Box::new(v8::V8::new(memory)?),
    })
}

/// A value on its way into JavaScript.
pub(crate) enum Argument<'a> {
    Bool(bool),
    Number(f64),
    Text(&'a str),
    List(Vec<Self>),
}

/// A value on its way out.
#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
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
