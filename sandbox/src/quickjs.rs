//! The QuickJS engine: one thread and one fresh runtime for each program.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value, qjs};
use rustix::time::{ClockId, clock_gettime};

use crate::outbox::Outbox;
use crate::source::{FILE_NAME, Source};
use crate::{API, Ending, Engine, Event, EventSink, Input, Isolate, Limits, Program};

const THREAD_STACK: usize = 8 << 20;
const SCRIPT_STACK: usize = 4 << 20;
/// Where the rejection tracker finds the API. The name cannot be typed as an identifier.
const REJECTION_HOOK: &str = "on rejection";

/// The language without `performance` and `WeakRef`, which would make a replay differ.
type BuiltIns = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::Proxy,
    intrinsic::MapSet,
    intrinsic::TypedArrays,
    intrinsic::Promise,
);

/// Runs programs on QuickJS.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuickJs;

impl Engine for QuickJs {
    fn start(&self, program: Program, events: EventSink) -> io::Result<Box<dyn Isolate>> {
        let (sender, inputs) = mpsc::channel();
        let halted = Arc::new(AtomicBool::new(false));
        let guard = Guard { halted: halted.clone(), cpu: program.limits.cpu };
        std::thread::Builder::new().name("script".into()).stack_size(THREAD_STACK).spawn(
            move || {
                let outbox = Rc::new(RefCell::new(Outbox::new(events)));
                run(&program, &inputs, &outbox, &guard);
            },
        )?;
        Ok(Box::new(Handle { sender, halted }))
    }
}

struct Handle {
    /// `None` wakes a waiting program so that it can be halted.
    sender: mpsc::Sender<Option<Input>>,
    halted: Arc<AtomicBool>,
}

impl Isolate for Handle {
    fn send(&self, input: Input) {
        let _ = self.sender.send(Some(input));
    }

    fn halt(&self) {
        self.halted.store(true, Ordering::Relaxed);
        let _ = self.sender.send(None);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.halt();
    }
}

/// Says when the program on this thread must end.
#[derive(Clone)]
struct Guard {
    halted: Arc<AtomicBool>,
    cpu: Duration,
}

impl Guard {
    fn objection(&self) -> Option<String> {
        let used = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        if self.halted.load(Ordering::Relaxed) {
            Some("The Script was stopped.".into())
        } else {
            let limit = self.cpu;
            (used > limit).then(|| format!("The Script used up its {limit:?} of processor time."))
        }
    }
}

fn run(
    program: &Program,
    inputs: &mpsc::Receiver<Option<Input>>,
    outbox: &Rc<RefCell<Outbox>>,
    guard: &Guard,
) {
    let end = |ending| outbox.borrow_mut().send(Event::Ended(ending));
    let source = match Source::parse(&program.source) {
        Ok(source) => source,
        Err(error) => return end(Ending::failed(error.to_string())),
    };
    let context = match new_context(program.limits, guard) {
        Ok(context) => context,
        Err(error) => return end(Ending::failed(format!("The engine did not start: {error}"))),
    };
    // The host hears of the end before the heap is freed, which may take a while.
    context.with(|ctx| {
        let driver = Driver { ctx: ctx.clone(), source: &source, outbox, guard };
        let mut ending = driver.drive(program, inputs).unwrap_or_else(|error| {
            let thrown = ctx.catch();
            let part = |name| thrown.as_object().and_then(|it| it.get::<_, String>(name).ok());
            let message = guard.objection().or(part("message")).unwrap_or_else(|| match error {
                rquickjs::Error::Exception => "out of memory".into(),
                error => error.to_string(),
            });
            Ending::failed(source.explain(&message, &part("stack").unwrap_or_default()))
        });
        // With no room even for an error, QuickJS throws null.
        let starved =
            |error: &&mut String| error.contains("out of memory") || *error == "Thrown: null";
        if let Some(error) = ending.error.as_mut().filter(starved) {
            let limit = program.limits.memory >> 20;
            *error += &format!("\n  A Script has {limit} MiB of memory; keep less at once.");
        }
        end(ending);
    });
}

fn new_context(limits: Limits, guard: &Guard) -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(SCRIPT_STACK);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
        let hook = ctx.globals().get::<_, Function>(REJECTION_HOOK);
        if hook.and_then(|hook| hook.call::<_, ()>((promise, reason, handled))).is_err() {
            ctx.catch();
        }
    })));
    let context = Context::custom::<BuiltIns>(&runtime)?;
    runtime.set_interrupt_handler(Some(Box::new(interrupter(&context, guard.clone()))));
    runtime.set_memory_limit(limits.memory.max(1));
    Ok(context)
}

/// Some built-ins, such as `new Promise`, make a rejection of the interrupt, and a loop around one
/// would go on for ever. So an interrupt also takes away the stack: no function can be entered again,
/// and each further interrupt unwinds at least one.
#[allow(unsafe_code, reason = "rquickjs holds the runtime's lock while the handler runs")]
fn interrupter(context: &Context, guard: Guard) -> impl FnMut() -> bool + use<> {
    let runtime = context.get_runtime_ptr();
    move || {
        let must_end = guard.objection().is_some();
        if must_end {
            // SAFETY: only that runtime calls its handler, and this sets two of its numbers.
            unsafe { qjs::JS_SetMaxStackSize(runtime, 1) };
        }
        must_end
    }
}

/// Feeds inputs to the API in `api.js` until the program is over.
struct Driver<'a, 'js> {
    ctx: Ctx<'js>,
    source: &'a Source<'a>,
    outbox: &'a Rc<RefCell<Outbox>>,
    guard: &'a Guard,
}

impl<'js> Driver<'_, 'js> {
    fn drive(
        &self,
        program: &Program,
        inputs: &mpsc::Receiver<Option<Input>>,
    ) -> rquickjs::Result<Ending> {
        let api: Object = self
            .eval(API, "api")?
            .get::<Function>()?
            .call((self.host()?, self.options(program)?))?;
        let method = |name| api.get::<_, Function>(name);
        self.ctx.globals().prop(REJECTION_HOOK, method("rejection")?)?;
        match self.eval(&self.source.as_function(), FILE_NAME) {
            Ok(body) => method("run")?.call::<_, ()>((body,))?,
            Err(rquickjs::Error::Exception) => method("fail")?.call((self.ctx.catch(),))?,
            Err(error) => return Err(error),
        }

        let (mut asked_at, mut told_returned) = (None, false);
        loop {
            self.drain()?;
            let status: Object = method("status")?.call(())?;
            if status.get("over")? {
                return self.ending(&status);
            }
            let wake_at = status.get::<_, Option<f64>>("wakeAt")?.map(|at| at as u64);
            if let Some(at) = wake_at.filter(|_| wake_at != asked_at) {
                self.outbox.borrow_mut().send(Event::WakeAt(at));
                asked_at = wake_at;
            }
            if status.get("returned")? && !std::mem::replace(&mut told_returned, true) {
                self.outbox.borrow_mut().send(Event::Returned);
            }
            self.outbox.borrow_mut().send(Event::Idle);

            let input = inputs.recv().ok().flatten();
            match input.filter(|_| self.guard.objection().is_none()) {
                Some(Input::Settled { call, result, now }) => {
                    let (ok, Ok(text) | Err(text)) = (result.is_ok(), result);
                    method("settle")?.call::<_, ()>((call, ok, text, now as f64))?;
                }
                Some(Input::Tick { now }) => {
                    asked_at = None;
                    while method("tick")?.call((now as f64,))? {
                        self.drain()?;
                    }
                }
                None => return Ok(Ending::failed(self.guard.objection().unwrap_or_default())),
            }
        }
    }

    fn drain(&self) -> rquickjs::Result<()> {
        self.ctx.drain_jobs().map_err(|error| match error.into_value(&self.ctx) {
            Ok(thrown) => self.ctx.throw(thrown),
            Err(error) => error,
        })
    }

    fn eval(&self, code: &str, file_name: &str) -> rquickjs::Result<Value<'js>> {
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some(file_name.into()));
        self.ctx.eval_with_options(code, options)
    }

    fn host(&self) -> rquickjs::Result<Object<'js>> {
        let (host, ctx) = (Object::new(self.ctx.clone())?, || self.ctx.clone());
        let outbox = self.outbox.clone();
        let call = move |call: u32, tool: String, input: String| {
            outbox.borrow_mut().send(Event::Call { call, tool, input });
        };
        host.set("call", Function::new(ctx(), call)?)?;
        let outbox = self.outbox.clone();
        let print = move |line: String| outbox.borrow_mut().print(&line);
        host.set("print", Function::new(ctx(), print)?)?;
        let outbox = self.outbox.clone();
        let image = move |json: String| outbox.borrow_mut().send(Event::Image(json));
        host.set("image", Function::new(ctx(), image)?)?;
        let outbox = self.outbox.clone();
        let store = move |key: String, json: String| outbox.borrow_mut().store(key, json);
        host.set("store", Function::new(ctx(), store)?)?;
        Ok(host)
    }

    fn options(&self, program: &Program) -> rquickjs::Result<Object<'js>> {
        let (options, inputs) = (Object::new(self.ctx.clone())?, Object::new(self.ctx.clone())?);
        self.source.blocks.iter().try_for_each(|&(name, text)| inputs.set(name, text))?;
        let store = program.store.iter().map(|(key, json)| vec![key.as_str(), json.as_str()]);
        options.set("inputs", inputs)?;
        options.set("store", store.collect::<Vec<_>>())?;
        options.set("tools", program.tools.clone())?;
        options.set("seed", program.seed)?;
        options.set("now", program.now as f64)?;
        options.set("concurrency", program.limits.concurrency)?;
        Ok(options)
    }

    fn ending(&self, status: &Object<'js>) -> rquickjs::Result<Ending> {
        let explain = |problem: Vec<String>| match problem.as_slice() {
            [message, stack] => self.source.explain(message, stack),
            _ => String::new(),
        };
        let warnings: Vec<Vec<String>> = status.get("warnings")?;
        Ok(Ending {
            error: status.get::<_, Option<Vec<String>>>("failure")?.map(explain),
            warnings: warnings.into_iter().map(explain).collect(),
        })
    }
}
