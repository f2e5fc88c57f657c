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
    /// Loads the certificates. Finding none is an error.
    pub(crate) fn load(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let Self { variable, value } = self;
        let certificates = match *variable {
            "SSL_CERT_DIR" => Ok(std::env::split_paths(value).flat_map(read_folder).collect()),
            _ => read_file(value.as_ref()),
        };
        match certificates {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            Ok(_) => Err(format!("{variable} names {value}, which holds no certificate")),
            Err(error) => Err(format!("{variable} names {value}, which cannot be read: {error}")),
        }
    }
}

fn read_folder(folder: PathBuf) -> Vec<CertificateDer<'static>> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.is_file()).flat_map(|path| read_file(&path)).flatten().collect()
}

/// Reads a PEM file, or a DER file as Windows exports it.
fn read_file(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let bytes = disk::read(path)?;
    // Files that were joined may each have begun with a byte order mark.
    let pem = text::decode(&bytes).replace('\u{feff}', "");
    let candidates = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().chain([bytes.into()]);
    Ok(candidates
        .filter(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok())
        .collect())
}
