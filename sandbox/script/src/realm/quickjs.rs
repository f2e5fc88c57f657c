//! QuickJS: a runtime of its own for each program.

use std::sync::Arc;

use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::function::Rest;
use rquickjs::{Context, Ctx, Function, IntoJs, Object, Persistent, Runtime, Value, qjs};

use super::{
    API, API_FILE_NAME, Argument, MAX_DEPTH, MAX_ITEMS, Realm, ReturnedValue, SCRIPT_STACK, Thrown,
};
use crate::Event;
use crate::control::{Interrupter, RunControl};
use crate::source::FILE_NAME;

/// The global in which the rejection tracker finds the API's hook. The name is not a valid
/// identifier.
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
    /// The function in `api.js` until `install`, and then the object it returned. This field must
    /// be dropped before the context.
    api: Persistent<Object<'static>>,
    context: Context,
    memory: usize,
}

impl QuickJs {
    pub(super) fn new(memory: usize) -> Result<Self, Thrown> {
        let context = new_context().map_err(|error| Thrown::new(error.to_string()))?;
        let api = in_context(&context, |ctx| {
            Ok(Persistent::save(ctx, eval(ctx, API, API_FILE_NAME)?.get::<Object>()?))
        })?;
        Ok(Self { api, context, memory })
    }

    fn method<'js>(&self, ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
        self.api.clone().restore(ctx)?.get(name)
    }
}

impl Realm for QuickJs {
    /// Needs to do nothing, because the interrupt handler polls for an abort.
    fn interrupter(&self) -> Interrupter {
        Box::new(|| {})
    }

    fn install(&mut self, run: &Arc<RunControl>, options: &Argument) -> Result<(), Thrown> {
        let runtime = self.context.runtime();
        runtime
            .set_interrupt_handler(Some(Box::new(interrupt_handler(&self.context, run.clone()))));
        runtime.set_memory_limit(self.memory.max(1));

        self.api = in_context(&self.context, |ctx| {
            let setup_function = self.api.clone().restore(ctx)?.into_value().get::<Function>()?;
            let api: Object = setup_function.call((create_host_object(ctx, run)?, options))?;
            ctx.globals().prop(REJECTION_HOOK, api.get::<_, Function>("rejection")?)?;
            Ok(Persistent::save(ctx, api))
        })?;
        Ok(())
    }

    fn launch(&mut self, code: &str) -> Result<(), Thrown> {
        in_context(&self.context, |ctx| {
            self.method(ctx, "run")?.call((eval(ctx, code, FILE_NAME)?,))
        })
    }

    fn call(&mut self, method: &str, arguments: &[Argument]) -> Result<ReturnedValue, Thrown> {
        in_context(&self.context, |ctx| {
            let arguments = Rest(Vec::from_iter(arguments));
            from_js(&self.method(ctx, method)?.call((arguments,))?, 0)
        })
    }

    fn run_pending_jobs(&mut self) -> Result<(), Thrown> {
        in_context(&self.context, |ctx| {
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

/// Returns the handler that QuickJS polls to learn whether to interrupt the program.
///
/// Some built-ins, such as `new Promise`, turn an interrupt into a rejection, so a loop around them
/// would never end. An interrupt therefore also shrinks the stack: no function can be entered
/// again, and each further interrupt unwinds at least one frame.
#[allow(unsafe_code, reason = "rquickjs holds the runtime's lock while the handler runs")]
fn interrupt_handler(context: &Context, run: Arc<RunControl>) -> impl FnMut() -> bool + use<> {
    let runtime = context.get_runtime_ptr();
    move || {
        let is_aborted = run.is_aborted();
        if is_aborted {
            // SAFETY: only this runtime calls its handler, so the pointer is live, and the call
            // only sets two of the runtime's numbers.
            unsafe { qjs::JS_SetMaxStackSize(runtime, 1) };
        }
        is_aborted
    }
}

/// Runs `work` in `context`, and converts a JavaScript exception to [`Thrown`].
fn in_context<T>(
    context: &Context,
    work: impl FnOnce(&Ctx) -> rquickjs::Result<T>,
) -> Result<T, Thrown> {
    context.with(|ctx| {
        work(&ctx).map_err(|error| {
            let thrown = ctx.catch();
            let property =
                |name| thrown.as_object().and_then(|object| object.get::<_, String>(name).ok());
            let message = match (property("name").zip(property("message")), error) {
                (Some((name, message)), _) => format!("{name}: {message}"),
                (None, rquickjs::Error::Exception) => "out of memory".into(),
                (None, error) => error.to_string(),
            };
            Thrown { message, stack: property("stack").unwrap_or_default() }
        })
    })
}

fn eval<'js>(ctx: &Ctx<'js>, code: &str, file_name: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(file_name.into());
    ctx.eval_with_options(code, options)
}

fn create_host_object<'js>(ctx: &Ctx<'js>, run: &Arc<RunControl>) -> rquickjs::Result<Object<'js>> {
    let host = Object::new(ctx.clone())?;
    let control = run.clone();
    let call = move |call: u32, tool: String, input: String| {
        control.outbox().send(Event::Call { call, tool, input });
    };
    host.set("call", Function::new(ctx.clone(), call)?)?;

    let control = run.clone();
    let print = move |line: String| control.outbox().print(&line);
    host.set("print", Function::new(ctx.clone(), print)?)?;

    let control = run.clone();
    let image = move |json: String| control.outbox().send(Event::Image(json));
    host.set("image", Function::new(ctx.clone(), image)?)?;

    let control = run.clone();
    let store = move |key: String, json: String| control.outbox().store(key, json);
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

fn from_js(value: &Value, depth: u32) -> rquickjs::Result<ReturnedValue> {
    Ok(if let Some(value) = value.as_bool() {
        ReturnedValue::Bool(value)
    } else if let Some(value) = value.as_number() {
        ReturnedValue::Number(value)
    } else if let Some(text) = value.as_string() {
        ReturnedValue::Text(text.to_string()?)
    } else if let Some(list) = value.as_object()
        && list.is_array()
        && depth < MAX_DEPTH
    {
        let length = list.get::<_, f64>("length")? as u32;
        let items = (0..length.min(MAX_ITEMS)).map(|index| from_js(&list.get(index)?, depth + 1));
        ReturnedValue::List(items.collect::<Result<_, _>>()?)
    } else {
        ReturnedValue::Nothing
    })
}
