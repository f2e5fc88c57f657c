//! Root certificates beyond the system's, as a company's network may need.

use std::io;
use std::path::{Path, PathBuf};

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use troupe_core::text;
use troupe_journal::disk;

/// A variable that names a file of certificates, or folders of such files.
#[derive(Clone, Debug)]
pub(crate) struct RootSource {
    pub(crate) variable: &'static str,
    pub(crate) value: String,
}

impl RootSource {
    /// Its certificates, or why it has none.
    pub(crate) fn load(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let Self { variable, value } = self;
        let found = match *variable {
            "SSL_CERT_DIR" => Ok(std::env::split_paths(value).flat_map(in_folder).collect()),
            _ => in_file(value.as_ref()),
        };
        match found {
            Ok(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err(format!("{variable} names {value}, which holds no certificate")),
            Err(error) => Err(format!("{variable} names {value}, which cannot be read: {error}")),
        }
    }
}

fn in_folder(folder: PathBuf) -> Vec<CertificateDer<'static>> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    paths.filter(|path| path.is_file()).flat_map(|path| in_file(&path)).flatten().collect()
}

/// The file is PEM, or DER as Windows exports it.
fn in_file(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let bytes = disk::read(path)?;
    // Files that were joined may each have begun with a byte order mark.
    let pem = text::decode(&bytes).replace('\u{feff}', "");
    let candidates = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().chain([bytes.into()]);
    Ok(candidates.filter(|it| RootCertStore::empty().add(it.clone()).is_ok()).collect())
}
