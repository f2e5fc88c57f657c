//! The page's files, which are embedded in the binary. They hold nothing private.

use std::borrow::Cow;

#[derive(rust_embed::Embed)]
#[folder = "page"]
struct Files;

/// Even if a model's text became markup, it could neither run nor make requests.
pub(super) const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; \
    script-src 'self'; style-src 'self'; \
    img-src 'self' data: blob:; connect-src 'self'; manifest-src 'self'; worker-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) struct PageFile {
    pub(super) media_type: &'static str,
    pub(super) bytes: Cow<'static, [u8]>,
}

/// The file that is served at the URL path `path`.
pub(super) fn file(path: &str) -> Option<PageFile> {
    let name = match path.strip_prefix('/')? {
        "" => "index.html",
        name => name,
    };
    let (_, extension) = name.rsplit_once('.')?;
    let media_type = match extension {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "webmanifest" => "application/manifest+json",
        _ => return None,
    };
    Some(PageFile { media_type, bytes: Files::get(name)?.data })
}
