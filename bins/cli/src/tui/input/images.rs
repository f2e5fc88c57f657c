//! Finding the images that a prompt names, so that they can be attached.

use std::path::{Path, PathBuf};

const IMAGE_EXTENSIONS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A path may start after any of these, or at the start of a line.
const DELIMITERS: [char; 7] = [' ', '\t', '\'', '"', '`', '(', '@'];
/// A path in a longer line is more likely part of a pasted log.
const MAX_LINE_BYTES: usize = 4000;
const MAX_IMAGES: usize = 20;

/// The existing image files that `prompt` names: plainly, after `@`, or in the way that a terminal
/// writes the path of a dropped file.
pub(crate) fn image_paths(prompt: &str, cwd: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for line in prompt.lines().filter(|line| line.len() <= MAX_LINE_BYTES) {
        for end in extension_ends(line) {
            if let Some(path) = file_at_end_of(&line[..end], cwd)
                && !paths.contains(&path)
            {
                paths.push(path);
            }
        }
    }
    paths.truncate(MAX_IMAGES);
    paths
}

/// The offsets just after each image extension that ends a word, in order.
fn extension_ends(line: &str) -> Vec<usize> {
    let lowercase = line.to_ascii_lowercase();
    let mut ends = Vec::new();
    for extension in IMAGE_EXTENSIONS {
        ends.extend(lowercase.match_indices(extension).map(|(start, _)| start + extension.len()));
    }
    ends.retain(|&end| !line[end..].starts_with(char::is_alphanumeric));
    ends.sort_unstable();
    ends
}

/// A name may contain spaces, so this takes the longest suffix of `text` that names a file.
fn file_at_end_of(text: &str, cwd: &Path) -> Option<PathBuf> {
    let after_delimiters = text.match_indices(DELIMITERS).map(|(index, _)| index + 1);
    let starts = std::iter::once(0).chain(after_delimiters);
    starts.filter_map(|start| parse_path(&text[start..], cwd)).find(|path| path.is_file())
}

/// Understands `file://` URLs, the shell's backslash escapes, and `~/`.
fn parse_path(text: &str, cwd: &Path) -> Option<PathBuf> {
    if text.starts_with("file://") {
        return url::Url::parse(text).ok()?.to_file_path().ok();
    }
    let path = match shlex::split(text).as_deref() {
        Some([unescaped]) if text.contains('\\') => unescaped.clone(),
        _ => text.to_owned(),
    };
    match path.strip_prefix("~/") {
        Some(rest) => Some(std::env::home_dir()?.join(rest)),
        None => Some(cwd.join(path)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_image_is_found_however_its_path_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("my shot (1).PNG");
        let root = folder.path().display();
        std::fs::write(&path, "").unwrap();
        for prompt in [
            "what's wrong in my shot (1).PNG?".into(),
            "see @\"my shot (1).PNG\" and missing.png".into(),
            format!("'{root}/my shot (1).PNG' twice: {root}/my shot (1).PNG"),
            format!("look: {root}/my\\ shot\\ \\(1\\).PNG "),
            format!("file://{root}/my%20shot%20(1).PNG"),
        ] {
            let found = super::image_paths(&prompt, folder.path());
            assert_eq!(found, std::slice::from_ref(&path), "{prompt}");
        }
    }
}
