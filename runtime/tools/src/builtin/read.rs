use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Digest, FileVersion, Image, text};
use troupe_process::resources::{WorkKind, retry_blocking};

use crate::documents::{SAMPLE_BYTES, looks_binary, notebook, pdf};
use crate::editing::{MAX_FILE_BYTES, read_whole, regular_file};
use crate::error::ToolError;
use crate::images::{self, PreparedImage};
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};

/// How much of one line the model is shown. A Script gets the whole line.
const LINE_CHARS: usize = 2000;
/// A NUL byte in this many first lines marks a file as binary.
const BINARY_CHECK_LINES: usize = 10;
/// The characters that a line number is assumed to add to a line.
const LINE_NUMBER_CHARS: usize = 8;

pub(super) struct Read;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    file_path: String,
    /// The first line, from 1
    offset: Option<usize>,
    /// How many lines
    limit: Option<usize>,
    #[serde(default)]
    line_numbers: bool,
}

impl Input {
    fn first_line(&self) -> usize {
        self.offset.unwrap_or(1).max(1)
    }

    fn max_lines(&self) -> usize {
        self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(with = "String")]
pub(super) enum Content {
    Text(String),
    Image(Image),
}

impl Tool for Read {
    type Input = Input;
    type Value = Content;
    const NAME: &'static str = "Read";
    const DESCRIPTION: &'static str = include_str!("read.md");
    const ACCESS: Access = Access::Reads;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<Content>, ToolError> {
        permission::require_read(&context, Some(&input.file_path)).await?;
        let input = Arc::new(input);
        let work = {
            let input = input.clone();
            move |context: &Context| retry_blocking(&context.cancel, || read(&input, context))
        };
        match context.clone().run_blocking(WorkKind::FileTool, work).await? {
            OpenedFile::Finished(output) => Ok(output),
            OpenedFile::Pdf(bytes, seen) => {
                Ok(ToolOutput { seen, ..Box::pin(read_pdf(bytes, input, context)).await? })
            }
        }
    }

    fn render(content: Content) -> String {
        match content {
            Content::Text(text) if text.is_empty() => "(empty)".into(),
            Content::Text(text) => text,
            Content::Image(image) => format!("({})", image.media_type),
        }
    }
}

enum OpenedFile {
    Finished(ToolOutput<Content>),
    /// The bytes of a PDF, which another process turns into text.
    Pdf(Vec<u8>, Vec<FileVersion>),
}

fn read(input: &Input, context: &Context) -> Result<OpenedFile, ToolError> {
    let name = &input.file_path;
    let path = context.workspace.resolve(name)?;
    let is_named_pdf = pdf::has_pdf_name(&path);
    if regular_file(&path, name)?.len() > MAX_FILE_BYTES as u64 {
        let file = File::open(&path).map_err(ToolError::at(name))?;
        let mut file = BufReader::with_capacity(SAMPLE_BYTES, file);
        let sample = file.fill_buf().map_err(ToolError::at(name))?;
        if pdf::is_pdf(sample, is_named_pdf) {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(ToolError::Failed(format!(
                "{name} is a PDF over the limit of {limit} MiB."
            )));
        }
        if looks_binary(sample) {
            return Err(binary_file(name));
        }
        return read_text(file, input, context).map(OpenedFile::Finished);
    }

    let bytes = read_whole(&path, name)?;
    if let Some(format) = images::detect_format(&bytes) {
        return read_image(bytes, format, name, context).map(OpenedFile::Finished);
    }
    let seen = vec![FileVersion { path: path.clone(), digest: Digest::of(&bytes) }];
    if pdf::is_pdf(&bytes, is_named_pdf) {
        return Ok(OpenedFile::Pdf(bytes, seen));
    }
    if looks_binary(&bytes) {
        return Err(binary_file(name));
    }

    // A Script that reads a whole notebook may parse or copy it, so it gets the JSON.
    let is_whole = input.offset.is_none() && input.limit.is_none() && !input.line_numbers;
    let wants_json = is_whole && context.returns_to_script();
    let listing = if wants_json { None } else { notebook::listing_of(&path, &bytes) };
    let text = listing.as_ref().map_or(bytes.as_slice(), String::as_bytes);
    Ok(OpenedFile::Finished(ToolOutput { seen, ..read_text(text, input, context)? }))
}

fn binary_file(name: &str) -> ToolError {
    ToolError::Failed(format!("{name} is a binary file, not text or an image."))
}

async fn read_pdf(
    bytes: Vec<u8>,
    input: Arc<Input>,
    context: Context,
) -> Result<ToolOutput<Content>, ToolError> {
    // The pages after the lines that can be shown are not parsed.
    let is_for_model = !context.returns_to_script();
    let max_chars = if is_for_model { 2 * context.workspace.output_chars } else { usize::MAX };
    let skipped_lines = input.first_line() - 1;
    let last_line = skipped_lines.saturating_add(input.max_lines());
    let mut line_count = 0;
    let mut chars = 0;
    let is_enough = move |line: &str| {
        line_count += 1;
        // One more line is read after the page is full, so that the page ends with a cut.
        let was_full = chars > max_chars;
        if line_count > skipped_lines {
            chars += line.chars().take(LINE_CHARS).count();
        }
        was_full || line_count >= last_line
    };

    let reading = pdf::read_text(&bytes, &context.workspace.host_env.resources, is_enough);
    let text = context.cancel.run_until_cancelled(reading).await.ok_or(ToolError::Cancelled)?;
    let text = text.map_err(|error| ToolError::Failed(format!("{} {error}.", input.file_path)))?;
    let page = move |context: &Context| read_text(text.as_bytes(), &input, context);
    context.run_blocking(WorkKind::FileTool, page).await
}

fn read_image(
    bytes: Vec<u8>,
    format: image::ImageFormat,
    name: &str,
    context: &Context,
) -> Result<ToolOutput<Content>, ToolError> {
    let prepared_image = PreparedImage::decode(bytes, format, name)?;
    let image = prepared_image.store(&context.workspace.files).map_err(ToolError::at(name))?;
    let (width, height) = prepared_image.size;
    let summary = format!("image, {width}×{height}");
    Ok(ToolOutput {
        images: vec![image.clone()],
        ..ToolOutput::new(Content::Image(image), summary)
    })
}

fn read_text(
    bytes: impl io::Read,
    input: &Input,
    context: &Context,
) -> Result<ToolOutput<Content>, ToolError> {
    let name = &input.file_path;
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes);
    let mut reader = BufReader::new(decoded);
    let first = input.first_line();
    skip_to_line(&mut reader, first, name, context)?;

    let is_for_model = !context.returns_to_script();
    let max_line_chars = LINE_CHARS.min(context.workspace.output_chars);
    // A character takes up to four bytes.
    let max_line_bytes = if is_for_model { 4 * (max_line_chars + 1) } else { MAX_FILE_BYTES + 1 };

    let mut page = String::new();
    let mut page_chars = 0;
    let mut line_count = 0;
    let mut bytes = Vec::new();
    for number in (first..).take(input.max_lines()) {
        bytes.clear();
        reader
            .by_ref()
            .take(max_line_bytes as u64)
            .read_until(b'\n', &mut bytes)
            .map_err(ToolError::at(name))?;
        if bytes.is_empty() {
            break;
        }
        if line_count < BINARY_CHECK_LINES && bytes.contains(&0) {
            return Err(binary_file(name));
        }

        let mut line = String::from_utf8_lossy(&bytes);
        if is_for_model {
            let mut unread = 0;
            if !bytes.ends_with(b"\n") {
                unread = reader.skip_until(b'\n').map_err(ToolError::at(name))?;
            }
            if unread > 0 || text::head(&line, max_line_chars).len() < line.trim_end().len() {
                // Mask first, because the cut could leave an unrecognisable part of a secret.
                context.workspace.host_env.secrets.mask(line.to_mut());
                let kept = text::head(&line, max_line_chars);
                let length = bytes.len() + unread;
                line = format!("{kept}… [line {number} has {length} bytes; Grep shows any part]\n")
                    .into();
            }

            page_chars +=
                line.chars().count() + if input.line_numbers { LINE_NUMBER_CHARS } else { 0 };
            if page_chars > context.workspace.output_chars && line_count > 0 {
                let _ = write!(page, "[Cut here; go on with offset {number}.]");
                break;
            }
        }

        if input.line_numbers {
            let _ = write!(page, "{number}\t");
        }
        page += &line;
        line_count += 1;
        if page.len() > MAX_FILE_BYTES {
            return Err(ToolError::Failed(format!(
                "{name}: one Read gives at most {} MiB; use offset and limit, or Grep.",
                MAX_FILE_BYTES >> 20
            )));
        }
    }
    Ok(ToolOutput::new(Content::Text(page), text::count(line_count, "line")))
}

/// Advances `reader` to the line numbered `first`, or fails if the file is shorter.
fn skip_to_line(
    reader: &mut impl BufRead,
    first: usize,
    name: &str,
    context: &Context,
) -> Result<(), ToolError> {
    let mut skipped = 0;
    while skipped + 1 < first && reader.skip_until(b'\n').map_err(ToolError::at(name))? > 0 {
        context.check_cancelled()?;
        skipped += 1;
    }

    if first > 1 && reader.fill_buf().map_err(ToolError::at(name))?.is_empty() {
        let lines = text::count(skipped, "line");
        return Err(ToolError::Failed(format!(
            "{name} has {lines}, so offset {first} is past its end."
        )));
    }
    Ok(())
}
