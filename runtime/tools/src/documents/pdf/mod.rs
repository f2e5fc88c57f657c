//! Reads the text of a PDF.
//!
//! A small file can make a parser allocate without end, overflow its stack or never finish, and a
//! thread can be saved from none of these. So each file is parsed by a copy of this executable.

mod layout;
mod reader_process;

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use bstr::ByteSlice;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use troupe_process::deadline::timeout;
use troupe_process::own_executable;
use troupe_process::resources::{Resources, WorkKind, retry};

pub use self::reader_process::serve_if_pdf_reader;
use self::reader_process::{MAX_MEMORY_BYTES, READER_NAME, Unreadable};
use super::{SAMPLE_BYTES, looks_binary};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TEXT_BYTES: usize = 16 << 20;
const HEADER: &[u8] = b"%PDF-";
/// Viewers accept this many other bytes before the header.
const MAX_HEADER_OFFSET: usize = 1024;

/// Why a PDF gave no text, or not all of its text. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PdfError {
    #[error("{0}")]
    Unreadable(Unreadable),
    #[error("is a damaged PDF, or needs over {} MiB of memory to read", MAX_MEMORY_BYTES >> 20)]
    Crashed,
    #[error("is a PDF that takes over {} s to read", TIMEOUT.as_secs())]
    TimedOut,
    #[error("is a PDF with over {} MiB of text", MAX_TEXT_BYTES >> 20)]
    TooMuchText,
    #[error("is a PDF, which a program can read only if it calls `serve_if_script_worker`")]
    NoReader,
    #[error("is a PDF, and its reader failed: {0}")]
    Process(#[from] io::Error),
}

/// Whether `bytes` start like a PDF. Text may mention the header, so unless a name or a media type
/// says that this is a PDF, the header must come first, and an object or binary data must follow.
pub(crate) fn is_pdf(bytes: &[u8], is_labelled_pdf: bool) -> bool {
    if is_labelled_pdf {
        return bytes[..bytes.len().min(MAX_HEADER_OFFSET)].contains_str(HEADER);
    }
    bytes.starts_with(HEADER) && (starts_with_object(bytes) || looks_binary(bytes))
}

pub(crate) fn has_pdf_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pdf"))
}

/// Whether the first thing after the comments, of which the header is one, is like `1 0 obj`.
fn starts_with_object(bytes: &[u8]) -> bool {
    let lines = bytes[..bytes.len().min(SAMPLE_BYTES)].split(|byte| b"\r\n".contains(byte));
    let code = lines.filter(|line| !line.trim_ascii_start().starts_with(b"%"));
    let mut words = code.flat_map(ByteSlice::fields);
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    words.next().is_some_and(is_number)
        && words.next().is_some_and(is_number)
        && words.next().is_some_and(|word| word.starts_with(b"obj"))
}

/// The text of the PDF `bytes`, with a line before each page. `is_enough` sees each line, and can
/// stop the work. If the reader fails partway, the pages so far are followed by the reason.
pub(crate) async fn read_text(
    bytes: &[u8],
    resources: &Resources,
    is_enough: impl FnMut(&str) -> bool,
) -> Result<String, PdfError> {
    if !reader_process::is_available() {
        return Err(PdfError::NoReader);
    }
    let _permit = resources.acquire(WorkKind::Command).await;
    let reader = retry(start_reader).await?;

    let mut text = String::new();
    let outcome = timeout(TIMEOUT, collect_text(reader, bytes, &mut text, is_enough)).await;
    match outcome.unwrap_or(Err(PdfError::TimedOut)) {
        Ok(()) => Ok(text),
        Err(error) if text.is_empty() => Err(error),
        Err(error) => Ok(format!("{text}[Cut here: this {error}.]\n")),
    }
}

fn start_reader() -> io::Result<Child> {
    let mut command = Command::new(own_executable()?);
    command.arg0(READER_NAME).env_clear().current_dir("/").kill_on_drop(true);
    // In its own process group, the reader does not receive the terminal's Ctrl-C.
    command.process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
}

async fn collect_text(
    mut reader: Child,
    bytes: &[u8],
    text: &mut String,
    mut is_enough: impl FnMut(&str) -> bool,
) -> Result<(), PdfError> {
    let (mut input, output) =
        reader.stdin.take().zip(reader.stdout.take()).ok_or(PdfError::Crashed)?;
    // The reader writes nothing until its input has ended.
    input.write_all(bytes).await?;
    drop(input);

    let mut output = BufReader::new(output.take(MAX_TEXT_BYTES as u64));
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).await? > 0 && line.ends_with(b"\n") {
        let decoded = line.to_str_lossy();
        text.push_str(&decoded);
        if is_enough(&decoded) {
            return Ok(());
        }
        line.clear();
    }
    if output.get_ref().limit() == 0 {
        return Err(PdfError::TooMuchText);
    }
    check_exit(reader.wait().await?)
}

fn check_exit(status: ExitStatus) -> Result<(), PdfError> {
    match status.code().and_then(Unreadable::from_exit_code) {
        Some(reason) => Err(PdfError::Unreadable(reason)),
        None if status.success() => Ok(()),
        None => Err(PdfError::Crashed),
    }
}
