//! The functions that V8 calls back. V8 passes no closure, so each finds its program in a
//! thread-local.

use std::cell::RefCell;
use std::sync::Arc;

use v8::{
    Function, FunctionCallbackArguments, Global, Local, Object, PinScope, Promise,
    PromiseRejectEvent, ReturnValue, Value,
};

use crate::Event;
use crate::control::{AbortReason, RunControl};

thread_local! {
    static RUN: RefCell<Option<Arc<RunControl>>> = const { RefCell::new(None) };
}

/// The API's `rejection` method.
struct RejectionHook(Global<Function>);

pub(super) fn set_current_run(run: Option<Arc<RunControl>>) {
    RUN.set(run);
}

pub(super) fn with_current_run(work: impl FnOnce(&RunControl)) {
    RUN.with_borrow(|run| run.as_deref().map(work));
}

pub(super) fn register(isolate: &mut v8::Isolate) {
    isolate.set_promise_reject_callback(on_promise_rejected);
    isolate.set_host_import_module_dynamically_callback(refuse_import);
}

pub(super) fn track_rejections(scope: &mut PinScope, api: Local<Object>) -> Option<()> {
    let hook = Global::new(scope, super::method(scope, api, "rejection")?);
    scope.set_slot(RejectionHook(hook));
    Some(())
}

pub(super) fn create_host_object<'s>(scope: &mut PinScope<'s, '_>) -> Option<Local<'s, Object>> {
    let host = Object::new(scope);
    for (name, function) in [
        ("call", Function::new(scope, call)?),
        ("print", Function::new(scope, print)?),
        ("image", Function::new(scope, image)?),
        ("store", Function::new(scope, store)?),
    ] {
        host.set(scope, v8::String::new(scope, name)?.into(), function.into())?;
    }
    Some(host)
}

/// Ends the program and parks its thread for good, because V8 aborts the process if a fatal handler
/// returns.
pub(super) fn abandon_thread(abort_reason: AbortReason) {
    let Some(run) = RUN.take() else { return };
    run.abandon(abort_reason);
    drop(run);
    loop {
        std::thread::park();
    }
}

pub(super) fn fatal_error(_file: &str, _line: i32, message: &str) {
    abandon_thread(AbortReason::Crash(message.into()));
}

fn call(scope: &mut PinScope, arguments: FunctionCallbackArguments, _: ReturnValue) {
    let call = arguments.get(0).uint32_value(scope).unwrap_or_default();
    if let (Some(tool), Some(input)) =
        (string_argument(scope, &arguments, 1), string_argument(scope, &arguments, 2))
    {
        with_current_run(|run| run.outbox().send(Event::Call { call, tool, input }));
    }
}

fn print(scope: &mut PinScope, arguments: FunctionCallbackArguments, _: ReturnValue) {
    if let Some(line) = string_argument(scope, &arguments, 0) {
        with_current_run(|run| run.outbox().print(&line));
    }
}

fn image(scope: &mut PinScope, arguments: FunctionCallbackArguments, _: ReturnValue) {
    if let Some(json) = string_argument(scope, &arguments, 0) {
        with_current_run(|run| run.outbox().send(Event::Image(json)));
    }
}

fn store(scope: &mut PinScope, arguments: FunctionCallbackArguments, _: ReturnValue) {
    if let (Some(key), Some(json)) =
        (string_argument(scope, &arguments, 0), string_argument(scope, &arguments, 1))
    {
        with_current_run(|run| run.outbox().store(key, json));
    }
}

/// Returns the argument at `index`, or throws a `TypeError` if it is not a string.
fn string_argument(
    scope: &PinScope,
    arguments: &FunctionCallbackArguments,
    index: i32,
) -> Option<String> {
    let Ok(text) = arguments.get(index).try_cast::<v8::String>() else {
        let message = v8::String::new(scope, "the host takes only strings")?;
        scope.throw_exception(v8::Exception::type_error(scope, message));
        return None;
    };
    Some(text.to_rust_string_lossy(scope))
}

#[allow(unsafe_code, reason = "only V8 can vouch for a callback's scope")]
extern "C" fn on_promise_rejected(message: v8::PromiseRejectMessage) {
    let handled = match message.get_event() {
        PromiseRejectEvent::PromiseRejectWithNoHandler => false,
        PromiseRejectEvent::PromiseHandlerAddedAfterReject => true,
        _ => return,
    };

    // SAFETY: V8 calls this on the isolate's thread, with the promise's context alive.
    v8::callback_scope!(unsafe scope, &message);
    v8::scope!(let scope, scope);
    v8::tc_scope!(let scope, scope);
    let Some(hook) = scope.get_slot::<RejectionHook>().map(|hook| hook.0.clone()) else { return };

    let nothing: Local<Value> = v8::undefined(scope).into();
    let promise = message.get_promise().into();
    let reason = message.get_value().unwrap_or(nothing);
    let arguments = [promise, reason, v8::Boolean::new(scope, handled).into()];
    Local::new(scope, hook).call(scope, nothing, &arguments);
    // Catching what the hook threw must not also swallow a termination.
    if scope.has_terminated() {
        scope.terminate_execution();
    }
}

fn refuse_import<'s>(
    scope: &mut PinScope<'s, '_>,
    _options: Local<'s, v8::Data>,
    _referrer: Local<'s, Value>,
    specifier: Local<'s, v8::String>,
    _attributes: Local<'s, v8::FixedArray>,
) -> Option<Local<'s, Promise>> {
    let message = format!("could not load module '{}'", specifier.to_rust_string_lossy(scope));
    let error = v8::Exception::reference_error(scope, v8::String::new(scope, &message)?);
    let resolver = v8::PromiseResolver::new(scope)?;
    resolver.reject(scope, error)?;
    Some(resolver.get_promise(scope))
}
