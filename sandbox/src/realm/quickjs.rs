//! QuickJS: a runtime of its own for each program.

use std::sync::Arc;

use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::function::Rest;
use rquickjs::{Context, Ctx, Function, IntoJs, Object, Persistent, Runtime, Value, qjs};

use super::{
    API, API_FILE_NAME, Answer, Argument, Interrupter, MAX_DEPTH, MAX_ITEMS, Realm, SCRIPT_STACK,
    Thrown,
};
use crate::Event;
use crate::source::FILE_NAME;
use crate::threads::Run;

/// Where the rejection tracker finds the API. The name cannot be typed as an identifier.
const REJECTION_HOOK: &str = "on rejection";

/// The language without `performance` and `WeakRef`, which the API would only remove.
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

pub(super) struct QuickJs {
    /// The function in `api.js`, and later what it returned. It must be dropped before the context.
    api: Persistent<Object<'static>>,
    context: Context,
    memory: usize,
}

impl QuickJs {
    pub(super) fn new(memory: usize) -> Result<Self, Thrown> {
        let context = new_context().map_err(|error| Thrown::new(error.to_string()))?;
        let api = within(&context, |ctx| {
            Ok(Persistent::save(ctx, eval(ctx, API, API_FILE_NAME)?.get::<Object>()?))
        })?;
        Ok(Self { api, context, memory })
    }

    fn method<'js>(&self, ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
        self.api.clone().restore(ctx)?.get(name)
    }
}

impl Realm for QuickJs {
    /// It looks for an objection by itself.
    fn interrupter(&self) -> Interrupter {
        Box::new(|| {})
    }

    fn install(&mut self, run: &Arc<Run>, options: &Argument) -> Result<(), Thrown> {
        let runtime = self.context.runtime();
        runtime.set_interrupt_handler(Some(Box::new(interrupter(&self.context, run.clone()))));
        runtime.set_memory_limit(self.memory.max(1));
        self.api = within(&self.context, |ctx| {
            let set_up = self.api.clone().restore(ctx)?.into_value().get::<Function>()?;
            let api: Object = set_up.call((host(ctx, run)?, options))?;
            ctx.globals().prop(REJECTION_HOOK, api.get::<_, Function>("rejection")?)?;
            Ok(Persistent::save(ctx, api))
        })?;
        Ok(())
    }

    fn launch(&mut self, code: &str) -> Result<(), Thrown> {
        within(&self.context, |ctx| self.method(ctx, "run")?.call((eval(ctx, code, FILE_NAME)?,)))
    }

    fn call(&mut self, method: &str, arguments: &[Argument]) -> Result<Answer, Thrown> {
        within(&self.context, |ctx| {
            let arguments = Rest(Vec::from_iter(arguments));
            answer(&self.method(ctx, method)?.call((arguments,))?, 0)
        })
    }

    fn drain(&mut self) -> Result<(), Thrown> {
        within(&self.context, |ctx| {
            ctx.drain_jobs().map_err(|error| match error.into_value(ctx) {
                Ok(thrown) => ctx.throw(thrown),
                Err(error) => error,
            })
        })
    }
}

fn new_context() -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(SCRIPT_STACK);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
        let hook = ctx.globals().get::<_, Function>(REJECTION_HOOK);
        if hook.and_then(|hook| hook.call::<_, ()>((promise, reason, handled))).is_err() {
            ctx.catch();
        }
    })));
    Context::custom::<BuiltIns>(&runtime)
}

/// Some built-ins, such as `new Promise`, make a rejection of the interrupt, and a loop around one
/// would go on for ever. So an interrupt also takes away the stack: no function can be entered again,
/// and each further interrupt unwinds at least one.
#[allow(unsafe_code, reason = "rquickjs holds the runtime's lock while the handler runs")]
fn interrupter(context: &Context, run: Arc<Run>) -> impl FnMut() -> bool + use<> {
    let runtime = context.get_runtime_ptr();
    move || {
        let must_end = run.must_end();
        if must_end {
            // SAFETY: only that runtime calls its handler, and this sets two of its numbers.
            unsafe { qjs::JS_SetMaxStackSize(runtime, 1) };
        }
        must_end
    }
}

fn within<T>(
    context: &Context,
    work: impl FnOnce(&Ctx) -> rquickjs::Result<T>,
) -> Result<T, Thrown> {
    context.with(|ctx| {
        work(&ctx).map_err(|error| {
            let thrown = ctx.catch();
            let part = |name| thrown.as_object().and_then(|it| it.get::<_, String>(name).ok());
            let message = match (part("name").zip(part("message")), error) {
                (Some((name, message)), _) => format!("{name}: {message}"),
                (None, rquickjs::Error::Exception) => "out of memory".into(),
                (None, error) => error.to_string(),
            };
            Thrown { message, stack: part("stack").unwrap_or_default() }
        })
    })
}

fn eval<'js>(ctx: &Ctx<'js>, code: &str, file_name: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(file_name.into()));
    ctx.eval_with_options(code, options)
}

fn host<'js>(ctx: &Ctx<'js>, run: &Arc<Run>) -> rquickjs::Result<Object<'js>> {
    let host = Object::new(ctx.clone())?;
    let [to_call, to_print, to_show, to_store] = [(); 4].map(|()| run.clone());
    let call = move |call: u32, tool: String, input: String| {
        to_call.outbox().send(Event::Call { call, tool, input });
    };
    host.set("call", Function::new(ctx.clone(), call)?)?;
    let print = move |line: String| to_print.outbox().print(&line);
    host.set("print", Function::new(ctx.clone(), print)?)?;
    let image = move |json: String| to_show.outbox().send(Event::Image(json));
    host.set("image", Function::new(ctx.clone(), image)?)?;
    let store = move |key: String, json: String| to_store.outbox().store(key, json);
    host.set("store", Function::new(ctx.clone(), store)?)?;
    Ok(host)
}

impl<'js> IntoJs<'js> for &Argument<'_> {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        match self {
            Argument::Bool(value) => value.into_js(ctx),
            Argument::Number(value) => Ok(Value::new_number(ctx.clone(), *value)),
            Argument::Text(text) => text.into_js(ctx),
            Argument::List(items) => Vec::from_iter(items).into_js(ctx),
        }
    }
}

fn answer(value: &Value, depth: u32) -> rquickjs::Result<Answer> {
    Ok(if let Some(value) = value.as_bool() {
        Answer::Bool(value)
    } else if let Some(value) = value.as_number() {
        Answer::Number(value)
    } else if let Some(text) = value.as_string() {
        Answer::Text(text.to_string()?)
    } else if let Some(list) = value.as_object().filter(|it| it.is_array() && depth < MAX_DEPTH) {
        let length = list.get::<_, f64>("length")? as u32;
        let items = (0..length.min(MAX_ITEMS)).map(|index| answer(&list.get(index)?, depth + 1));
        Answer::List(items.collect::<Result<_, _>>()?)
    } else {
        Answer::Nothing
    })
}
