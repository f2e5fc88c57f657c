//! What `FetchUrl` needs besides HTTP: deciding which URLs need approval, and converting pages.

pub(crate) mod expected_urls;
pub(crate) mod html;
