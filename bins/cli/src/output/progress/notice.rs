//! How the terminal writes a notice.

use troupe_actors::view::{Notice, NoticeKind};

/// The notice's text, after a sign and a space.
pub(crate) fn notice_line(notice: &Notice) -> String {
    let sign = match notice.kind {
        NoticeKind::Recovered | NoticeKind::Restarted | NoticeKind::Retry => '↻',
        NoticeKind::Routed | NoticeKind::Forked => '→',
        NoticeKind::Compacted => '≡',
        NoticeKind::Attachment => '+',
        NoticeKind::JobEnded => '●',
        NoticeKind::RunStopped => '■',
        NoticeKind::RunFailed => '✗',
        NoticeKind::Warning
        | NoticeKind::Nudge
        | NoticeKind::Woken
        | NoticeKind::Hook
        | NoticeKind::CacheLost
        | NoticeKind::CacheRewritten => '!',
        _ => return format!("… {}", lowercase_first_letter(&notice.text)),
    };
    format!("{sign} {}", notice.text)
}

fn lowercase_first_letter(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().map(|first| first.to_ascii_lowercase());
    first.into_iter().chain(characters).collect()
}
