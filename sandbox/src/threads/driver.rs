//! Feeds inputs to the API in `api.js` until the program is over, in the same way on every engine.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::Run;
use crate::realm::{Answer, Argument, Realm, Thrown};
use crate::source::Source;
use crate::{Ending, Event, Input, Program};

/// A program can throw a string as large as its heap.
const MAX_MESSAGE_BYTES: usize = 64 * 1024;

/// What engines throw when an allocation fails. With no room even for an error, QuickJS throws null.
const STARVED: [&str; 3] = ["out of memory", "Thrown: null", "Array buffer allocation failed"];

/// Waking a thread on an idle core costs as much as a quick call, so a program stays awake this long.
const LINGER: Duration = Duration::from_micros(200);

/// `None` wakes a waiting program so that it can be halted.
pub(super) type Inputs = mpsc::Receiver<Option<Input>>;

pub(super) fn drive(
    realm: &mut dyn Realm,
    run: &Arc<Run>,
    program: &Program,
    inputs: &Inputs,
) -> Ending {
    let source = match Source::parse(&program.source) {
        Ok(source) => source,
        Err(error) => return Ending::failed(error.to_string()),
    };
    let mut driver = Driver { realm, run, source: &source };
    let mut ending = driver
        .converse(program, inputs)
        .unwrap_or_else(|thrown| Ending::failed(driver.explain(&thrown.message, &thrown.stack)));
    if let Some(error) = ending.error.as_mut()
        && STARVED.iter().any(|sign| error.lines().next().is_some_and(|it| it.ends_with(sign)))
    {
        *error += &run.memory_advice();
    }
    ending
}

struct Driver<'a> {
    realm: &'a mut dyn Realm,
    run: &'a Arc<Run>,
    source: &'a Source<'a>,
}

impl Driver<'_> {
    fn converse(&mut self, program: &Program, inputs: &Inputs) -> Result<Ending, Thrown> {
        self.realm.install(self.run, &options(program, self.source))?;
        self.heed()?;
        self.realm.launch(&self.source.as_function())?;

        let (mut asked_at, mut told_returned, mut lingers) = (None, false, true);
        loop {
            self.drain()?;
            let status = self.realm.call("status", &[])?;
            let (returned, wake_at) = match items(&status) {
                [Answer::Bool(false), Answer::Bool(returned), wake_at] => {
                    (*returned, time(wake_at))
                }
                [Answer::Bool(true), failure, warnings] => {
                    let warnings =
                        items(warnings).iter().filter_map(|it| self.problem(it)).collect();
                    return Ok(Ending { error: self.problem(failure), warnings });
                }
                _ => return Err(Thrown::new("The Script broke the built-ins that run it.")),
            };
            if let Some(at) = wake_at.filter(|_| wake_at != asked_at) {
                self.run.outbox().send(Event::WakeAt(at));
                asked_at = wake_at;
            }
            if returned && !std::mem::replace(&mut told_returned, true) {
                self.run.outbox().send(Event::Returned);
            }
            self.run.outbox().send(Event::Idle);

            let input = receive(inputs, &mut lingers);
            self.heed()?;
            match input {
                Some(Input::Settled { call, result, now }) => {
                    let (ok, Ok(text) | Err(text)) = (result.is_ok(), result);
                    let (call, now) = (Argument::Number(call.into()), Argument::Number(now as f64));
                    let arguments = [call, Argument::Bool(ok), Argument::Text(&text), now];
                    self.realm.call("settle", &arguments)?;
                }
                Some(Input::Tick { now }) => {
                    asked_at = None;
                    let now = [Argument::Number(now as f64)];
                    while self.realm.call("tick", &now)? == Answer::Bool(true) {
                        self.drain()?;
                    }
                }
                None => return Ok(Ending::stopped()),
            }
        }
    }

    fn drain(&mut self) -> Result<(), Thrown> {
        self.heed()?;
        self.realm.drain()?;
        self.heed()
    }

    /// Fails if there is an objection, which then gives the ending.
    fn heed(&self) -> Result<(), Thrown> {
        if self.run.must_end() { Err(Thrown::default()) } else { Ok(()) }
    }

    fn problem(&self, problem: &Answer) -> Option<String> {
        match items(problem) {
            [] => None,
            [Answer::Text(message), Answer::Text(stack)] => Some(self.explain(message, stack)),
            _ => Some("The Script failed in a way that cannot be printed.".into()),
        }
    }

    fn explain(&self, message: &str, stack: &str) -> String {
        self.source.explain(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)], stack)
    }
}

/// `lingers` is cleared if the core turns out to be wanted, since each yield then loses a whole turn.
fn receive(inputs: &Inputs, lingers: &mut bool) -> Option<Input> {
    let since = Instant::now();
    while *lingers && since.elapsed() < LINGER {
        if let Ok(input) = inputs.try_recv() {
            return input;
        }
        std::thread::yield_now();
        *lingers = since.elapsed() < 5 * LINGER;
    }
    inputs.recv().ok().flatten()
}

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

fn items(answer: &Answer) -> &[Answer] {
    if let Answer::List(items) = answer { items } else { &[] }
}

fn time(answer: &Answer) -> Option<u64> {
    if let Answer::Number(time) = answer { Some(*time as u64) } else { None }
}
