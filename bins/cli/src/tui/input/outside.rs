//! What a prompt takes from outside the UI: images by their paths, and text from an editor.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use troupe_actors::text;

const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A path in a longer prompt is more likely part of a pasted log.
const LONGEST_LOOKED_AT: usize = 4000;
const MOST_IMAGES: usize = 20;

/// The image files that `prompt` names: as typed, behind `@`, or as a terminal writes a dropped file.
pub(crate) fn image_paths(prompt: &str, cwd: &Path) -> Vec<PathBuf> {
    let lines = prompt.lines().filter(|line| line.len() <= LONGEST_LOOKED_AT);
    let mut found = Vec::new();
    for line in lines {
        let lower = line.to_ascii_lowercase();
        let ends = IMAGE_ENDINGS.iter().flat_map(|it| lower.match_indices(it));
        let mut ends = Vec::from_iter(ends.map(|(start, ending)| start + ending.len()));
        ends.sort_unstable();
        for end in ends.into_iter().filter(|&end| !line[end..].starts_with(char::is_alphanumeric)) {
            // A name may hold spaces, so the longest that is a file counts.
            let gaps = line[..end].match_indices([' ', '\t', '\'', '"', '`', '(', '@']);
            let starts = [0].into_iter().chain(gaps.map(|(gap, _)| gap + 1));
            let path =
                starts.filter_map(|start| spelled(&line[start..end], cwd)).find(|it| it.is_file());
            found.extend(path.filter(|path| !found.contains(path)));
        }
    }
    found.truncate(MOST_IMAGES);
    found
}

fn spelled(words: &str, cwd: &Path) -> Option<PathBuf> {
    if words.starts_with("file://") {
        return url::Url::parse(words).ok()?.to_file_path().ok();
    }
    let unescaped = shlex::split(words).filter(|it| it.len() == 1).and_then(|mut it| it.pop());
    let path = unescaped.filter(|_| words.contains('\\')).unwrap_or(words.into());
    match path.strip_prefix("~/") {
        Some(rest) => Some(std::env::home_dir()?.join(rest)),
        None => Some(cwd.join(path)),
    }
}

/// Has the user edit `draft` in `$VISUAL` or `$EDITOR`.
pub(crate) fn edit_outside(draft: &str) -> io::Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var).find(|it| !it.is_empty());
    let editor = named.unwrap_or("vi".into());
    let mut file = tempfile::Builder::new().prefix("troupe-").suffix(".md").tempfile()?;
    file.write_all(draft.as_bytes())?;
    // As for git, the variable is shell text; and the keys come from the terminal, whatever stdin is.
    let script = format!("{editor} \"$1\" </dev/tty");
    let status = Command::new("sh").args(["-c", &script, "sh"]).arg(file.path()).status()?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    Ok(text::decode(&std::fs::read(file.path())?).trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_image_is_found_however_its_path_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let (path, root) = (folder.path().join("my shot (1).PNG"), folder.path().display());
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
