//! Feeds inputs to the API in `api.js` until the program ends, in the same way on every engine.

use std::sync::{Arc, mpsc};

use crate::control::RunControl;
use crate::realm::{Argument, Realm, ReturnedValue, Thrown};
use crate::source::Source;
use crate::{Event, Input, Program, ProgramOutcome};

/// A program can throw a string as large as its heap.
const MAX_MESSAGE_BYTES: usize = 64 * 1024;

/// What engines throw when an allocation fails. With no room even for an error, QuickJS throws
/// null.
const OUT_OF_MEMORY_MESSAGES: [&str; 3] =
    ["out of memory", "Thrown: null", "Array buffer allocation failed"];

/// A program's input channel. `None` wakes a waiting program so that it can be halted.
pub(super) type Inputs = mpsc::Receiver<Option<Input>>;

/// Runs `program` in `realm` to its end.
pub(super) fn drive(
    realm: &mut dyn Realm,
    run: &Arc<RunControl>,
    program: &Program,
    inputs: &Inputs,
) -> ProgramOutcome {
    let source = match Source::parse(&program.source) {
        Ok(source) => source,
        Err(error) => return ProgramOutcome::failed(error.to_string()),
    };

    let mut driver = Driver { realm, run, source: &source };
    let mut ending = driver.run_to_end(program, inputs).unwrap_or_else(|thrown| {
        ProgramOutcome::failed(driver.explain(&thrown.message, &thrown.stack))
    });

    if let Some(error) = ending.error.as_mut()
        && is_out_of_memory(error)
    {
        *error += &run.memory_advice();
    }
    ending
}

fn is_out_of_memory(error: &str) -> bool {
    let first_line = error.lines().next().unwrap_or_default();
    OUT_OF_MEMORY_MESSAGES.iter().any(|message| first_line.ends_with(message))
}

struct Driver<'a> {
    realm: &'a mut dyn Realm,
    run: &'a Arc<RunControl>,
    source: &'a Source<'a>,
}

impl Driver<'_> {
    fn run_to_end(&mut self, program: &Program, inputs: &Inputs) -> Result<ProgramOutcome, Thrown> {
        self.realm.install(self.run, &options(program, self.source))?;
        self.check_aborted()?;
        self.realm.launch(&self.source.as_function())?;

        let mut requested_wake_at = None;
        let mut has_sent_returned = false;
        loop {
            self.run_pending_jobs()?;
            let status = self.realm.call("status", &[])?;
            let (has_returned, wake_at) = match as_list(&status) {
                [ReturnedValue::Bool(false), ReturnedValue::Bool(has_returned), wake_at] => {
                    (*has_returned, as_timestamp(wake_at))
                }
                [ReturnedValue::Bool(true), failure, warnings] => {
                    return Ok(self.to_ending(failure, warnings));
                }
                _ => return Err(Thrown::new("The Script broke the built-ins that run it.")),
            };

            if let Some(at) = wake_at
                && wake_at != requested_wake_at
            {
                self.run.outbox().send(Event::WakeAt(at));
                requested_wake_at = wake_at;
            }
            if has_returned && !has_sent_returned {
                self.run.outbox().send(Event::Returned);
                has_sent_returned = true;
            }
            self.run.outbox().send(Event::Idle);

            let input = inputs.recv().ok().flatten();
            self.check_aborted()?;
            match input {
                Some(Input::Settled { call, result, now }) => {
                    self.deliver_result(call, &result, now)?
                }
                Some(Input::Tick { now }) => {
                    requested_wake_at = None;
                    self.fire_timers(now)?;
                }
                None => return Ok(ProgramOutcome::stopped()),
            }
        }
    }

    fn deliver_result(
        &mut self,
        call: u32,
        result: &Result<String, String>,
        now: u64,
    ) -> Result<(), Thrown> {
        let (Ok(text) | Err(text)) = result;
        let arguments = [
            Argument::Number(call.into()),
            Argument::Bool(result.is_ok()),
            Argument::Text(text),
            Argument::Number(now as f64),
        ];
        self.realm.call("settle", &arguments)?;
        Ok(())
    }

    fn fire_timers(&mut self, now: u64) -> Result<(), Thrown> {
        let arguments = [Argument::Number(now as f64)];
        while self.realm.call("tick", &arguments)? == ReturnedValue::Bool(true) {
            self.run_pending_jobs()?;
        }
        Ok(())
    }

    fn to_ending(&self, failure: &ReturnedValue, warnings: &ReturnedValue) -> ProgramOutcome {
        let warnings =
            as_list(warnings).iter().filter_map(|warning| self.describe_problem(warning)).collect();
        ProgramOutcome { error: self.describe_problem(failure), warnings }
    }

    fn run_pending_jobs(&mut self) -> Result<(), Thrown> {
        self.check_aborted()?;
        self.realm.run_pending_jobs()?;
        self.check_aborted()
    }

    /// Fails if the program was aborted. The error is empty, because the abort reason replaces it.
    fn check_aborted(&self) -> Result<(), Thrown> {
        if self.run.is_aborted() { Err(Thrown::default()) } else { Ok(()) }
    }

    /// Formats a `Problem` from `api.js`, or returns `None` if the value is absent.
    fn describe_problem(&self, value: &ReturnedValue) -> Option<String> {
        match as_list(value) {
            [] => None,
            [ReturnedValue::Text(message), ReturnedValue::Text(stack)] => {
                Some(self.explain(message, stack))
            }
            _ => Some("The Script failed in a way that cannot be printed.".into()),
        }
    }

    fn explain(&self, message: &str, stack: &str) -> String {
        self.source.explain(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)], stack)
    }
}

/// Builds the `Options` array of `api.js`.
fn options<'a>(program: &'a Program, source: &Source<'a>) -> Argument<'a> {
    use Argument::{List, Number, Text};
    let pair = |key, value| List(vec![Text(key), Text(value)]);
    List(vec![
        List(program.tools.iter().map(|name| Text(name)).collect()),
        List(source.blocks.iter().map(|&(name, text)| pair(name, text)).collect()),
        List(program.store.iter().map(|(key, json)| pair(key, json)).collect()),
        Number(program.seed.into()),
        Number(program.now as f64),
        Number(program.limits.concurrency.into()),
    ])
}

fn as_list(value: &ReturnedValue) -> &[ReturnedValue] {
    if let ReturnedValue::List(items) = value { items } else { &[] }
}

fn as_timestamp(value: &ReturnedValue) -> Option<u64> {
    if let ReturnedValue::Number(time) = value { Some(*time as u64) } else { None }
}
