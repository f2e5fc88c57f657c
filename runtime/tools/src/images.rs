//! Prepares images for a model. An image that a provider rejects would stay in the history and fail
//! every later request, so each image is fully decoded first.

use std::io::{self, Cursor};
use std::path::Path;

use image::{GenericImageView, ImageFormat, ImageResult};
use troupe_core::Image;
use troupe_journal::SessionFiles;

use crate::editing::read_whole;
use crate::error::ToolError;

/// The providers' limit in pixels once a request holds more than 20 images.
const MAX_SIDE: u32 = 2000;
/// 5 MB as base64, the smallest of the providers' limits.
const MAX_BYTES: usize = 3_750_000;

/// An image that every provider accepts.
pub struct PreparedImage {
    bytes: Vec<u8>,
    media_type: &'static str,
    pub(crate) size: (u32, u32),
}

impl PreparedImage {
    /// Reads the image file at `path`.
    pub fn load(path: &Path) -> Result<Self, ToolError> {
        let name = &path.to_string_lossy();
        Self::from_bytes(read_whole(path, name)?, name)
    }

    /// Prepares an image from a file's bytes. `name` is used in error messages.
    pub fn from_bytes(bytes: Vec<u8>, name: &str) -> Result<Self, ToolError> {
        let format = detect_format(&bytes).ok_or_else(|| {
            ToolError::Failed(format!("{name} is not a PNG, JPEG, GIF or WebP image."))
        })?;
        Self::decode(bytes, format, name)
    }

    pub(crate) fn decode(
        bytes: Vec<u8>,
        format: ImageFormat,
        name: &str,
    ) -> Result<Self, ToolError> {
        prepare(bytes, format)
            .map_err(|error| ToolError::Failed(format!("{name} is not a usable image: {error}")))
    }

    /// Stores the image as a blob beside a session's journal.
    pub fn store(&self, files: &SessionFiles) -> io::Result<Image> {
        Ok(Image { media_type: self.media_type.into(), blob: files.put_blob(&self.bytes)? })
    }
}

/// The format of `bytes`, if they start like an image that models accept.
pub(crate) fn detect_format(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled)
}

fn prepare(bytes: Vec<u8>, format: ImageFormat) -> ImageResult<PreparedImage> {
    let mut image = image::load_from_memory_with_format(&bytes, format)?;
    let mut prepared_image =
        PreparedImage { bytes, media_type: format.to_mime_type(), size: image.dimensions() };

    let is_oversized = image.width().max(image.height()) > MAX_SIDE;
    if is_oversized {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }

    // PNG keeps a screenshot's text sharp; JPEG is for what is too large that way.
    if is_oversized && format != ImageFormat::Jpeg {
        prepared_image = encode(&image, ImageFormat::Png)?;
    }
    if prepared_image.size != image.dimensions() || prepared_image.bytes.len() > MAX_BYTES {
        prepared_image = encode(&image.into_rgb8().into(), ImageFormat::Jpeg)?;
    }
    Ok(prepared_image)
}

fn encode(image: &image::DynamicImage, format: ImageFormat) -> ImageResult<PreparedImage> {
    let mut bytes = Vec::new();
    image.write_to(&mut Cursor::new(&mut bytes), format)?;
    Ok(PreparedImage { bytes, media_type: format.to_mime_type(), size: image.dimensions() })
}
