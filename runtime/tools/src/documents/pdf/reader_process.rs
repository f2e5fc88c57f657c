//! The process that parses one PDF. It takes the file on stdin and writes the text to stdout, a page
//! at a time. Its exit code says why there is no text.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::TIMEOUT;
use super::layout::{PageContent, read_page};

/// A process that is started under this name is a reader.
pub(super) const READER_NAME: &str = "troupe-pdf-reader";
pub(super) const MAX_MEMORY_BYTES: u64 = 512 << 20;

/// Whether `main` has called [`serve_if_pdf_reader`], so that this executable can be a reader.
static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Why a PDF has no text to give. The values are the reader's exit codes.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("is an encrypted PDF, and needs a password")]
    NeedsPassword = 10,
    #[error("is a PDF that is encrypted in a way that cannot be read")]
    UnknownEncryption,
    #[error("is a damaged PDF")]
    Damaged,
    #[error("is a PDF with no text. If it is a scan, it needs OCR")]
    NoText,
    #[error("is a PDF whose fonts do not say which characters they draw, so it needs OCR")]
    UnknownCharacters,
}

impl Unreadable {
    pub(super) fn from_exit_code(code: i32) -> Option<Self> {
        let all = [
            Self::NeedsPassword,
            Self::UnknownEncryption,
            Self::Damaged,
            Self::NoText,
            Self::UnknownCharacters,
        ];
        all.into_iter().find(|reason| *reason as i32 == code)
    }
}

pub(super) fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}

/// Returns at once, unless this process was started to read a PDF. Then it does that, and exits. It
/// must come first in `main`.
pub fn serve_if_pdf_reader() {
    if std::env::args_os().next().is_none_or(|name| name != READER_NAME) {
        return IS_AVAILABLE.store(true, Ordering::Relaxed);
    }

    // The limit on processor time ends a reader whose parent has died. A limit that cannot be set
    // is one that is already lower.
    let limits = [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Cpu, 2 * TIMEOUT.as_secs()),
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }

    let mut bytes = Vec::new();
    let outcome = match io::stdin().read_to_end(&mut bytes) {
        Ok(_) => write_pages(bytes),
        Err(_) => Err(Unreadable::Damaged),
    };
    std::process::exit(outcome.map_or_else(|reason| reason as i32, |()| 0));
}

fn write_pages(bytes: Vec<u8>) -> Result<(), Unreadable> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => Unreadable::NeedsPassword,
        LoadPdfError::Decryption(_) => Unreadable::UnknownEncryption,
        LoadPdfError::Invalid => Unreadable::Damaged,
    })?;
    let pages = pdf.pages();
    let cache = InterpreterCache::new();

    // Pages are held back until one has text, so that a scan gives one message and no pages.
    let mut pending = String::new();
    let mut outcome = Err(if pages.is_empty() { Unreadable::Damaged } else { Unreadable::NoText });
    for (page, number) in pages.iter().zip(1..) {
        pending += &format!("[page {number} of {}]\n", pages.len());
        let content = catch_unwind(AssertUnwindSafe(|| read_page(page, &cache)));
        match content.unwrap_or(PageContent::Damaged) {
            PageContent::Text(text) => {
                pending += &text;
                outcome = Ok(());
            }
            PageContent::NoText => pending += "[This page has no text.]\n",
            PageContent::UnknownCharacters => {
                pending += "[This page's fonts do not say which characters they draw.]\n";
                outcome = outcome.or(Err(Unreadable::UnknownCharacters));
            }
            PageContent::Damaged => {
                pending += "[This page is damaged.]\n";
                outcome = outcome.or(Err(Unreadable::Damaged));
            }
        }
        // A write fails once the parent has all that it wants.
        if outcome.is_ok()
            && io::stdout().write_all(std::mem::take(&mut pending).as_bytes()).is_err()
        {
            break;
        }
    }
    outcome
}
