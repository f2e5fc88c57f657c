//! V8: an isolate of its own for each program.

mod callbacks;
mod memory;

use std::sync::{Arc, Once};

use v8::{Context, Function, Global, Local, Object, OwnedIsolate, PinScope, Value};

use super::{
    API, API_FILE_NAME, Argument, MAX_DEPTH, MAX_ITEMS, Realm, ReturnedValue, SCRIPT_STACK, Thrown,
};
use crate::control::{Interrupter, RunControl};
use crate::source::FILE_NAME;

pub(super) struct V8 {
    /// The function in `api.js` until `install`, and then the object it returned.
    api: Global<Object>,
    context: Global<Context>,
    isolate: OwnedIsolate,
}

impl V8 {
    pub(super) fn new(memory: usize) -> Result<Self, Thrown> {
        initialize();
        let mut isolate = memory::new_isolate(memory);
        isolate.set_microtasks_policy(v8::MicrotasksPolicy::Explicit);
        callbacks::register(&mut isolate);

        let context = {
            v8::scope!(let scope, &mut isolate);
            let context = Context::new(scope, Default::default());
            Global::new(scope, context)
        };
        let api = in_context(&mut isolate, &context, |scope| {
            let setup_function = eval(scope, API, API_FILE_NAME)?.try_cast::<Object>().ok()?;
            Some(Global::new(scope, setup_function))
        })?;
        Ok(Self { api, context, isolate })
    }
}

impl Realm for V8 {
    fn interrupter(&self) -> Interrupter {
        let handle = self.isolate.thread_safe_handle();
        Box::new(move || _ = handle.terminate_execution())
    }

    fn install(&mut self, run: &Arc<RunControl>, options: &Argument) -> Result<(), Thrown> {
        callbacks::set_current_run(Some(run.clone()));
        self.api = in_context(&mut self.isolate, &self.context, |scope| {
            let setup_function = Local::new(scope, &self.api).try_cast::<Function>().ok()?;
            let arguments = [callbacks::create_host_object(scope)?.into(), to_js(scope, options)?];
            let api = setup_function
                .call(scope, setup_function.into(), &arguments)?
                .try_cast::<Object>()
                .ok()?;
            callbacks::track_rejections(scope, api)?;
            Some(Global::new(scope, api))
        })?;
        Ok(())
    }

    fn launch(&mut self, code: &str) -> Result<(), Thrown> {
        in_context(&mut self.isolate, &self.context, |scope| {
            let api = Local::new(scope, &self.api);
            let body = eval(scope, code, FILE_NAME)?;
            method(scope, api, "run")?.call(scope, api.into(), &[body]).map(drop)
        })
    }

    fn call(&mut self, name: &str, arguments: &[Argument]) -> Result<ReturnedValue, Thrown> {
        in_context(&mut self.isolate, &self.context, |scope| {
            let api = Local::new(scope, &self.api);
            let arguments: Option<Vec<_>> =
                arguments.iter().map(|value| to_js(scope, value)).collect();
            let value = method(scope, api, name)?.call(scope, api.into(), &arguments?)?;
            from_js(scope, value, 0)
        })
    }

    fn run_pending_jobs(&mut self) -> Result<(), Thrown> {
        in_context(&mut self.isolate, &self.context, |scope| {
            scope.perform_microtask_checkpoint();
            Some(())
        })
    }
}

impl Drop for V8 {
    fn drop(&mut self) {
        callbacks::set_current_run(None);
    }
}

/// Initializes V8, which can be done only once in a process and cannot be undone.
fn initialize() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Without helper threads, garbage collection and compilation count towards the program's
        // processor time, and a failure in either happens on the program's thread.
        let stack = SCRIPT_STACK >> 10;
        v8::V8::set_flags_from_string(&format!("--single-threaded --stack-size={stack}"));
        v8::V8::set_fatal_error_handler(callbacks::fatal_error);
        // The protected platform serves only threads that descend from this one.
        v8::V8::initialize_platform(v8::new_unprotected_default_platform(1, false).make_shared());
        memory::catch_oversized_lists();
        v8::V8::initialize();
    });
}

/// Runs `work` in `context`. `work` returns `None` if JavaScript throws or is terminated.
fn in_context<T>(
    isolate: &mut OwnedIsolate,
    context: &Global<Context>,
    work: impl FnOnce(&mut PinScope) -> Option<T>,
) -> Result<T, Thrown> {
    v8::scope_with_context!(let scope, isolate, context);
    v8::tc_scope!(let scope, scope);
    work(scope).ok_or_else(|| match scope.message().filter(|_| !scope.has_terminated()) {
        None => Thrown::new("The JavaScript engine gave up."),
        Some(message) => {
            let text = message.get(scope).to_rust_string_lossy(scope);
            let file = message.get_script_resource_name(scope);
            let file = file.map(|name| name.to_rust_string_lossy(scope)).unwrap_or_default();
            // A syntax error's own stack does not say where it is.
            let line = message.get_line_number(scope).unwrap_or_default();
            Thrown {
                message: text.trim_start_matches("Uncaught ").into(),
                stack: format!("    at {file}:{line}"),
            }
        }
    })
}

fn eval<'s>(scope: &PinScope<'s, '_>, code: &str, file_name: &str) -> Option<Local<'s, Value>> {
    let name = v8::String::new(scope, file_name)?.into();
    let origin =
        v8::ScriptOrigin::new(scope, name, 0, 0, false, 0, None, false, false, false, None);
    v8::Script::compile(scope, v8::String::new(scope, code)?, Some(&origin))?.run(scope)
}

fn method<'s>(
    scope: &PinScope<'s, '_>,
    api: Local<Object>,
    name: &str,
) -> Option<Local<'s, Function>> {
    api.get(scope, v8::String::new(scope, name)?.into())?.try_cast().ok()
}

fn to_js<'s>(scope: &PinScope<'s, '_>, value: &Argument) -> Option<Local<'s, Value>> {
    Some(match value {
        Argument::Bool(value) => v8::Boolean::new(scope, *value).into(),
        Argument::Number(value) => v8::Number::new(scope, *value).into(),
        Argument::Text(text) => v8::String::new(scope, text)?.into(),
        Argument::List(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| to_js(scope, item)).collect();
            v8::Array::new_with_elements(scope, &items?).into()
        }
    })
}

fn from_js(scope: &PinScope, value: Local<Value>, depth: u32) -> Option<ReturnedValue> {
    Some(if value.is_boolean() {
        ReturnedValue::Bool(value.is_true())
    } else if let Ok(number) = value.try_cast::<v8::Number>() {
        ReturnedValue::Number(number.value())
    } else if let Ok(text) = value.try_cast::<v8::String>() {
        ReturnedValue::Text(text.to_rust_string_lossy(scope))
    } else if let Some(list) = value.try_cast::<v8::Array>().ok().filter(|_| depth < MAX_DEPTH) {
        let item = |index| from_js(scope, list.get_index(scope, index)?, depth + 1);
        ReturnedValue::List((0..list.length().min(MAX_ITEMS)).map(item).collect::<Option<_>>()?)
    } else {
        ReturnedValue::Nothing
    })
}
