//! Parses unified diffs. Models miscount, so a hunk's lengths are ignored and its start is only a
//! hint.

use super::{FilePatch, Hunk, Operation, SyntaxError};

const NO_FILE: &str = "/dev/null";

pub(super) fn parse<'a>(lines: &[&'a str]) -> Result<Vec<FilePatch<'a>>, SyntaxError> {
    let mut patches: Vec<FilePatch<'a>> = Vec::new();
    // Whether the last patch began with `diff --git`, and its `---` and `+++` lines are still to
    // come.
    let mut in_git_header = false;
    let mut index = 0;
    while let Some(&line) = lines.get(index) {
        index += 1;
        let error = |problem| Err(SyntaxError::Line(index, problem));
        if let Some(names) = line.strip_prefix("diff --git ") {
            let path = names.rsplit_once(" b/").map_or(names, |(_, path)| path);
            patches.push(FilePatch::new(path, Operation::Update { move_to: None }));
            in_git_header = true;
        } else if let Some(mut patch) = parse_file_header(&lines[index - 1..]) {
            if patch.path.starts_with('"') {
                return error("write the path plainly, without quotes or escapes");
            }
            if let Some(announced) = patches.pop_if(|_| std::mem::take(&mut in_git_header)) {
                patch.executable = announced.executable;
            }
            patches.push(patch);
            index += 1;
        } else if line.starts_with("Binary files ")
            || line.starts_with("copy from ")
            || line == "GIT binary patch"
        {
            return error("binary patches and copies are not supported");
        } else if let Some(patch) = patches.last_mut() {
            if in_git_header {
                apply_git_header(patch, line);
            } else if line.starts_with("@@") {
                patch.hunks.push(open_hunk(line));
            } else {
                let was_added = patch.hunks.last_mut().is_some_and(|hunk| add_line(hunk, line));
                if !was_added && !is_between_files(line) {
                    return error("every line of a hunk starts with a space, `-` or `+`");
                }
            }
        }
    }
    Ok(patches)
}

/// The index of the `---` line of the first file.
pub(super) fn first_file(lines: &[&str]) -> Option<usize> {
    (0..lines.len()).find(|&index| parse_file_header(&lines[index..]).is_some())
}

/// The hunk that `@@ -1,2 +3,4 @@ heading` opens.
pub(super) fn open_hunk(header: &str) -> Hunk<'_> {
    let heading =
        header.splitn(3, "@@").nth(2).map(str::trim).filter(|heading| !heading.is_empty());
    Hunk { line: hunk_start(header), anchors: Vec::from_iter(heading), ..Hunk::default() }
}

/// How many old lines come before the hunk.
fn hunk_start(header: &str) -> Option<usize> {
    let range = header.strip_prefix("@@ -")?.split(' ').next()?;
    let (start, length) = range.split_once(',').unwrap_or((range, "1"));
    // An empty range is named by the line before it.
    Some(start.parse::<usize>().ok()?.saturating_sub(usize::from(length != "0")))
}

/// Parses a file's `---` and `+++` lines. A removed line may look like `--- x` too, so the next two
/// lines are checked as well.
fn parse_file_header<'a>(lines: &[&'a str]) -> Option<FilePatch<'a>> {
    let [old, new, hunk, ..] = lines else { return None };
    let path = |line: &'a str, mark| Some(line.strip_prefix(mark)?.split('\t').next()?.trim());
    let old = path(old, "--- ")?;
    let new = path(new, "+++ ")?;
    if !hunk.starts_with("@@") {
        return None;
    }

    let bare_old = old.strip_prefix("a/");
    let bare_new = new.strip_prefix("b/");
    Some(match (old, new, bare_old.zip(bare_new)) {
        (NO_FILE, ..) => FilePatch::new(bare_new.unwrap_or(new), Operation::Add),
        (_, NO_FILE, _) => FilePatch::new(bare_old.unwrap_or(old), Operation::Delete),
        (.., Some((old, new))) => {
            FilePatch::new(old, Operation::Update { move_to: (old != new).then_some(new) })
        }
        // Plain `diff` compares a backup with the file, which is not a rename.
        _ => FilePatch::new(new, Operation::Update { move_to: None }),
    })
}

fn apply_git_header<'a>(patch: &mut FilePatch<'a>, line: &'a str) {
    if let Some(path) = line.strip_prefix("rename from ") {
        patch.path = path;
    } else if let Some(path) = line.strip_prefix("rename to ") {
        patch.operation = Operation::Update { move_to: Some(path) };
    } else if line.starts_with("deleted file mode ") {
        patch.operation = Operation::Delete;
    } else if line.starts_with("new file mode ") {
        patch.operation = Operation::Add;
    }
    if line.starts_with("new file mode ") || line.starts_with("new mode ") {
        patch.executable = Some(line.ends_with("755"));
    }
}

/// Adds `line` and returns true if it belongs to the hunk.
fn add_line<'a>(hunk: &mut Hunk<'a>, line: &'a str) -> bool {
    if !line.starts_with('\\') {
        return hunk.push(line);
    }
    // "\ No newline at end of file" refers to the previous line.
    hunk.at_end = true;
    hunk.final_newline = Some(hunk.lines.last().is_some_and(|line| line.starts_with('-')));
    true
}

fn is_between_files(line: &str) -> bool {
    ["diff ", "index ", "Index: ", "===", "Only in ", "```"]
        .iter()
        .any(|prefix| line.starts_with(prefix))
}
