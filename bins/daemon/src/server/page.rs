//! The page's files, which are in the binary. They hold nothing private.

use std::borrow::Cow;

#[derive(rust_embed::Embed)]
#[folder = "page"]
struct Files;

/// Even if a model's text became markup, it could neither run nor reach out.
pub(super) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data: blob:; connect-src 'self'; manifest-src 'self'; worker-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The media type and the bytes of what is served at `path`.
pub(super) fn file(path: &str) -> Option<(&'static str, Cow<'static, [u8]>)> {
    let name = Some(path.strip_prefix('/')?).filter(|it| !it.is_empty()).unwrap_or("index.html");
    let kind = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "webmanifest" => "application/manifest+json",
        _ => return None,
    };
    Some((kind, Files::get(name)?.data))
}
