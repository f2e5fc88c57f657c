//! What a user gives with a prompt, beside its text.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use troupe_context::skills::Skill;
use troupe_core::{Note, NoteKind};
use troupe_journal::SessionFiles;
use troupe_tools::PreparedImage;

use crate::base::Error;

/// An image or a skill, for [`Prompt::attach`](crate::Prompt::attach). Making one reads its file,
/// and so blocks.
#[derive(Clone)]
pub struct Attachment {
    pub(super) text: String,
    pub(super) prepared_image: Option<Arc<PreparedImage>>,
}

impl Attachment {
    /// A PNG, JPEG, GIF or WebP file. An image that is too large for a provider is scaled down.
    pub fn image(path: &Path) -> Result<Self, Error> {
        let prepared_image =
            PreparedImage::load(path).map_err(|why| Error::Attachment(why.to_string()))?;
        let text = format!("The user attached the image {}", path.display());
        Ok(Self { text, prepared_image: Some(prepared_image.into()) })
    }

    /// An image from the bytes of such a file.
    pub fn image_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let prepared_image = PreparedImage::from_bytes(bytes, "The attachment");
        let prepared_image = prepared_image.map_err(|why| Error::Attachment(why.to_string()))?;
        Ok(Self {
            text: "The user attached an image".into(),
            prepared_image: Some(prepared_image.into()),
        })
    }

    /// The instructions of one of [`SessionHandle::skills`](crate::SessionHandle::skills).
    pub fn skill(skill: &Skill) -> Result<Self, Error> {
        Self::skill_with_arguments(skill, "")
    }

    /// A skill's instructions, with `arguments` in place of `$ARGUMENTS` and its like.
    pub fn skill_with_arguments(skill: &Skill, arguments: &str) -> Result<Self, Error> {
        let name = &skill.name;
        let body = skill.read(Some(arguments)).map_err(Error::Attachment)?;
        Ok(Self {
            text: format!("The user called on the skill {name}\n\n{body}"),
            prepared_image: None,
        })
    }

    pub(crate) fn is_image(&self) -> bool {
        self.prepared_image.is_some()
    }

    /// Stores any image as a blob, and so blocks.
    pub(crate) fn into_note(self, files: &SessionFiles) -> io::Result<Note> {
        let mut note = Note::new(NoteKind::Attachment, self.text);
        if let Some(prepared_image) = self.prepared_image {
            note.images.push(prepared_image.store(files)?);
        }
        Ok(note)
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.lines().next().fmt(f)
    }
}
