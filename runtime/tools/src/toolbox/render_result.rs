//! Turns what a tool returns into what its caller gets: text for the model, or JSON for a Script.

use serde::Serialize;
use serde_json::Value;
use troupe_core::{Event, FileVersion, Output, Secrets, text};
use troupe_hooks::render_replaced;
use troupe_process::resources::WorkKind;

use super::{Access, Context, ToolOutput, hooks};
use crate::commands::OutputCapture;
use crate::error::ToolError;
use crate::secrets::Rescan;

/// Extra room for the notes that a tool adds to output that it has already capped.
const NOTE_CHARS: usize = 1000;
/// A value up to this size is stored without moving to a blocking thread.
const SMALL_VALUE_BYTES: usize = 1024;

/// Runs the PostToolUse hooks, and renders the result. `changed` says whether the call may have had
/// side effects.
pub(super) async fn render_success<V: Serialize + Send + 'static>(
    done: ToolOutput<V>,
    changed: bool,
    render: fn(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    if context.toolbox.access(&context.tool) == Some(Access::RunsCommands) {
        context.workspace.update_masks(Vec::new(), Rescan::Always).await;
    }

    let replacement = match &context.input_for_hooks {
        Some(input) => {
            let value = masked_json(&done.value, &context);
            Box::pin(hooks::after_call(&context, input, value)).await
        }
        None => None,
    };
    let Some(value) = replacement else { return to_output(done, changed, render, context).await };

    // The summary, the note and the images are dropped, because they may hold what the hook
    // removed.
    let ToolOutput { seen, files, .. } = done;
    let done = ToolOutput { seen, files, ..ToolOutput::new(value, "replaced by a hook") };
    let tool = context.tool.clone();
    Box::pin(to_output(done, changed, move |value| render_replaced(&tool, &value), context)).await
}

async fn to_output<V: Serialize + Send + 'static>(
    done: ToolOutput<V>,
    changed: bool,
    render: impl FnOnce(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    let ToolOutput { value, summary, note, images, mut seen, files, repeat_key } = done;
    // The journal is JSON, so it can hold only UTF-8 paths.
    seen.retain(|version| version.path.to_str().is_some());
    load_instructions_for(&seen, &context).await;
    let output = Output { summary, changed, seen, files, repeat_key, ..Output::default() };

    if context.returns_to_script() {
        let is_small = serde_json::to_writer(&mut [0; SMALL_VALUE_BYTES][..], &value).is_ok();
        let store = move |context: &Context| {
            let stored = context.workspace.files.put_value(masked_json(&value, context));
            stored.map_err(|error| {
                ToolError::Partial(format!("It ran, but its result could not be kept: {error}"))
            })
        };
        let stored = if is_small {
            store(&context)?
        } else {
            context.run_blocking(WorkKind::FileTool, store).await?
        };
        return Ok(Output { value: Some(stored), text: note, ..output });
    }

    let mut text = render(value);
    if !note.is_empty() {
        text = format!("{}\n{note}", text.trim_end_matches('\n'));
    }
    // Mask first, because clipping could leave an unrecognisable part of a secret.
    context.workspace.host_env.secrets.mask(&mut text);
    let max_chars = context.workspace.output_chars + NOTE_CHARS;
    if text::head(&text, max_chars).len() < text.len() {
        let log = context.workspace.files.log_path(context.call, "result.log");
        let clip = move |_: &Context| Ok(OutputCapture::clip(&text, max_chars, log));
        text = context.run_blocking(WorkKind::FileTool, clip).await?;
    }
    Ok(Output { text, images, ..output })
}

/// Adds notes with the instructions of the sub-folders and rules that cover the `seen` files.
async fn load_instructions_for(seen: &[FileVersion], context: &Context) {
    let paths = seen.iter().map(|version| version.path.clone()).collect();
    let Some(touched) = context.workspace.instructions.check_touched(context.project(), paths)
    else {
        return;
    };

    let load = move |context: &Context| {
        let workspace = &context.workspace;
        let deliver = |note| drop(context.record(Event::Note(note)));
        workspace.instructions.load_for(
            touched,
            &workspace.host_env,
            &workspace.permissions,
            &deliver,
        );
        Ok(())
    };
    let _ = context.clone().run_blocking(WorkKind::FileTool, load).await;
}

fn masked_json(value: &impl Serialize, context: &Context) -> Value {
    let mut json = serde_json::json!(value);
    context.workspace.host_env.secrets.mask_json(&mut json);
    json
}

pub(super) fn mask_output(mut output: Output, secrets: &Secrets) -> Output {
    secrets.mask(&mut output.text);
    secrets.mask(&mut output.summary);
    if let Some(reason) = &mut output.refusal {
        secrets.mask(reason);
    }
    output
}

pub(super) fn render_error(error: ToolError) -> Output {
    match error {
        ToolError::Unknown(_) => Output::unknown(error.to_string()),
        ToolError::Refused { needs, ref reason, .. } => {
            Output { needs, refusal: Some(reason.clone()), ..Output::error(error.to_string()) }
        }
        ToolError::Blocked(ref reason) => {
            let refusal = Some(format!("a hook blocked it: {reason}"));
            Output { refusal, ..Output::error(error.to_string()) }
        }
        ToolError::Partial(_) => Output { changed: true, ..Output::error(error.to_string()) },
        _ => Output::error(error.to_string()),
    }
}
