use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};

use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Digest, FileVersion, Image, text};

use crate::editing::{MAX_FILE_BYTES, read_whole, regular_file};
use crate::resources::retry_blocking;
use crate::{Access, Context, Done, Tool, ToolError, picture};

/// What the model is shown of one line. A Script gets all of it.
const LINE_CHARS: usize = 2000;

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
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<Content>, ToolError> {
        context.permit_reading(Some(&input.file_path)).await?;
        context
            .blocking(move |context| retry_blocking(&context.cancel, || read(&input, context)))
            .await
    }

    fn render(content: Content) -> String {
        match content {
            Content::Text(text) if text.is_empty() => "(empty)".into(),
            Content::Text(text) => text,
            Content::Image(image) => format!("({})", image.media_type),
        }
    }
}

fn read(input: &Input, context: &Context) -> Result<Done<Content>, ToolError> {
    let name = &input.file_path;
    let path = context.workspace.resolve(name)?;
    if regular_file(&path, name)?.len() > MAX_FILE_BYTES as u64 {
        return read_text(File::open(&path).map_err(ToolError::at(name))?, input, context);
    }
    let bytes = read_whole(&path, name)?;
    if let Some(format) = picture::format_of(&bytes) {
        return read_image(bytes, format, name, context);
    }
    let seen = vec![FileVersion { path, digest: Digest::of(&bytes) }];
    Ok(Done { seen, ..read_text(bytes.as_slice(), input, context)? })
}

fn read_image(
    bytes: Vec<u8>,
    format: image::ImageFormat,
    name: &str,
    context: &Context,
) -> Result<Done<Content>, ToolError> {
    let picture = picture::Picture::decode(bytes, format, name)?;
    let image = picture.keep(&context.workspace.files).map_err(ToolError::at(name))?;
    let summary = format!("image, {}×{}", picture.size.0, picture.size.1);
    Ok(Done { images: vec![image.clone()], ..Done::new(Content::Image(image), summary) })
}

fn read_text(
    bytes: impl io::Read,
    input: &Input,
    context: &Context,
) -> Result<Done<Content>, ToolError> {
    let (name, failed) = (&input.file_path, ToolError::at(&input.file_path));
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes);
    let mut reader = BufReader::new(decoded);
    let first = input.offset.unwrap_or(1).max(1);
    let mut skipped = 0;
    while skipped + 1 < first && reader.skip_until(b'\n').map_err(&failed)? > 0 {
        context.check_cancelled()?;
        skipped += 1;
    }
    if first > 1 && reader.fill_buf().map_err(&failed)?.is_empty() {
        let has = text::count(skipped, "line");
        return Err(ToolError::Failed(format!(
            "{name} has {has}, so offset {first} is past its end."
        )));
    }

    let whole = context.feeds_script();
    let longest = LINE_CHARS.min(context.workspace.output_chars);
    let line_bytes = if whole { MAX_FILE_BYTES + 1 } else { 4 * (longest + 1) };
    let (mut page, mut chars, mut lines, mut bytes) = (String::new(), 0, 0, Vec::new());
    for number in (first..).take(input.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)) {
        bytes.clear();
        reader.by_ref().take(line_bytes as u64).read_until(b'\n', &mut bytes).map_err(&failed)?;
        if bytes.is_empty() {
            break;
        } else if lines < 10 && bytes.contains(&0) {
            return Err(ToolError::Failed(format!(
                "{name} is a binary file, not text or an image."
            )));
        }
        let mut line = String::from_utf8_lossy(&bytes);
        if !whole {
            let unread = if bytes.ends_with(b"\n") { Ok(0) } else { reader.skip_until(b'\n') };
            let (length, kept) =
                (bytes.len() + unread.map_err(&failed)?, text::head(&line, longest));
            if kept.len() < line.trim_end().len() || length > bytes.len() {
                // The cut could leave a part of a secret that no longer looks like one.
                context.workspace.machine.secrets.mask(line.to_mut());
                let kept = text::head(&line, longest);
                line = format!("{kept}… [line {number} has {length} bytes; Grep shows any part]\n")
                    .into();
            }
            chars += line.chars().count() + if input.line_numbers { 8 } else { 0 };
            if chars > context.workspace.output_chars && lines > 0 {
                let _ = write!(page, "[Cut here; go on with offset {number}.]");
                break;
            }
        }
        if input.line_numbers {
            let _ = write!(page, "{number}\t");
        }
        page += &line;
        lines += 1;
        if page.len() > MAX_FILE_BYTES {
            return Err(ToolError::Failed(format!(
                "{name}: one Read gives at most {} MiB; use offset and limit, or Grep.",
                MAX_FILE_BYTES >> 20
            )));
        }
    }
    Ok(Done::new(Content::Text(page), text::count(lines, "line")))
}
