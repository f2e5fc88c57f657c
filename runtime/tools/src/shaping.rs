//! From what a tool returns to what its caller gets.

use serde::Serialize;
use serde_json::Value;
use troupe_core::{Output, Secrets, text};

use crate::hooks::render_replaced;
use crate::{Access, Context, Done, ToolError};

/// Room for the notes that a tool adds to output which it has capped itself.
const NOTE_CHARS: usize = 1000;
const SMALL_BYTES: usize = 1024;

/// Makes a result into text for the model, or into a value for a Script.
pub(crate) async fn shape<V: Serialize + Send + 'static>(
    done: Done<V>,
    changed: bool,
    render: fn(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    if context.toolbox.access(&context.tool) == Some(Access::RunsCommands) {
        context.workspace.update_masks(Vec::new(), true).await;
    }
    let replaced = match &context.watched_input {
        Some(input) => Box::pin(context.after_use(input, masked_json(&done.value, &context))).await,
        None => None,
    };
    let Some(value) = replaced else { return deliver(done, changed, render, context).await };
    // The summary, the note and the images may hold what the hook has taken out.
    let Done { seen, files, .. } = done;
    let done = Done { seen, files, ..Done::new(value, "replaced by a hook") };
    let tool = context.tool.clone();
    Box::pin(deliver(done, changed, move |value| render_replaced(&tool, &value), context)).await
}

async fn deliver<V: Serialize + Send + 'static>(
    Done { value, summary, note, images, mut seen, files, gist }: Done<V>,
    changed: bool,
    render: impl FnOnce(V) -> String,
    context: Context,
) -> Result<Output, ToolError> {
    // The journal is JSON, which has no way to spell other paths.
    seen.retain(|version| version.path.to_str().is_some());
    context.mind_folders(&seen).await;
    let output = Output { summary, changed, seen, files, gist, ..Output::default() };
    if !context.feeds_script() {
        let cap = context.workspace.output_chars + NOTE_CHARS;
        let mut text = render(value);
        if !note.is_empty() {
            text = format!("{}\n{note}", text.trim_end_matches('\n'));
        }
        // Clipping could leave a part of a key that no longer looks like one.
        context.workspace.machine.secrets.mask(&mut text);
        return Ok(Output { text: text::clip(&text, cap), images, ..output });
    }
    // Most values are small, and not worth the way to another thread and back.
    let is_small = serde_json::to_writer(&mut [0; SMALL_BYTES][..], &value).is_ok();
    let keep = move |context: &Context| {
        let kept = context.workspace.files.put_value(masked_json(&value, context));
        let lost = |error| format!("It ran, but its result could not be kept: {error}");
        kept.map_err(|error| ToolError::Partial(lost(error)))
    };
    let value = if is_small { keep(&context) } else { context.blocking(keep).await };
    Ok(Output { value: Some(value?), text: note, ..output })
}

fn masked_json(value: &impl Serialize, context: &Context) -> Value {
    let mut json = serde_json::json!(value);
    context.workspace.machine.secrets.mask_json(&mut json);
    json
}

pub(crate) fn masked(mut output: Output, secrets: &Secrets) -> Output {
    secrets.mask(&mut output.text);
    secrets.mask(&mut output.summary);
    if let Some(reason) = &mut output.refusal {
        secrets.mask(reason);
    }
    output
}

pub(crate) fn failed(error: ToolError) -> Output {
    match error {
        ToolError::Unknown(_) => Output::unknown(error.to_string()),
        ToolError::Refused { needs, ref reason } => {
            Output { needs, refusal: Some(reason.clone()), ..Output::error(error.to_string()) }
        }
        ToolError::Blocked(ref objection) => {
            let refusal = Some(format!("a hook blocked it: {objection}"));
            Output { refusal, ..Output::error(error.to_string()) }
        }
        ToolError::Partial(_) => Output { changed: true, ..Output::error(error.to_string()) },
        _ => Output::error(error.to_string()),
    }
}
