//! Builds the request for a summary, and the start of the conversation that follows the summary.

use super::message::{Message, UserTurn, runtime_note};
use crate::text::{self, BYTES_PER_TOKEN};
use crate::{State, SummaryPlan};

const SUMMARY_HEADING: &str =
    "Your earlier conversation was replaced by this summary, which you wrote:";
/// How many of the latest entries count as recent work, whose tool traffic is not shortened first.
const RECENT_ENTRIES: usize = 6;

/// A request for a summary, which does not become part of the conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct SummaryRequest {
    /// The text to send.
    pub turn: UserTurn,
    /// Whether `turn` holds the condensed history, and so is sent without the messages.
    pub replaces_messages: bool,
    /// The output limit.
    pub max_tokens: u64,
}

pub(super) fn build_request(plan: SummaryPlan, messages: &[Message]) -> SummaryRequest {
    let mut texts = Vec::new();
    if let Some(tokens) = plan.history_tokens {
        texts.push(condense(messages, (tokens as f64 * BYTES_PER_TOKEN) as usize));
    }
    // Ask for much less than the limit, because reasoning counts against it too.
    let words = (plan.summary_tokens / 4).to_string();
    texts.push(runtime_note(include_str!("summary_request.md").replace("{words}", &words).trim()));

    SummaryRequest {
        turn: UserTurn { texts, ..UserTurn::default() },
        replaces_messages: plan.history_tokens.is_some(),
        max_tokens: plan.summary_tokens,
    }
}

/// Whether `text` is the summary that a compacted conversation begins with.
pub(super) fn is_summary(text: &str) -> bool {
    text.strip_prefix("<runtime>\n").is_some_and(|note| note.starts_with(SUMMARY_HEADING))
}

/// Returns the texts that a compacted conversation begins with.
pub(super) fn opening_texts(summary: &str, open_work: &str, state: &State) -> Vec<String> {
    let mut texts: Vec<_> =
        state.background_notes.values().map(|note| runtime_note(note)).collect();
    texts.push(runtime_note(&format!("{SUMMARY_HEADING}\n\n{summary}")));
    let lead = "Only the request that follows is open. Go on from where the summary leaves off.";
    texts.push(runtime_note(format!("{open_work}\n\n{lead}").trim_start()));
    texts.extend(state.prompts.iter().cloned());
    texts
}

/// One text, call or result of a conversation that is being condensed.
struct Entry {
    speaker: &'static str,
    text: String,
    is_tool_traffic: bool,
}

/// Renders the conversation as plain text of about `budget` bytes. Old calls and results are
/// shortened first, and then the oldest entries are dropped. An earlier summary always stays.
fn condense(messages: &[Message], budget: usize) -> String {
    let (summaries, entries): (Vec<_>, Vec<_>) =
        messages.iter().flat_map(entries).partition(|entry| entry.text.contains(SUMMARY_HEADING));
    let earlier_summary = match summaries.first() {
        Some(summary) => clip_to_bytes(&summary.text, budget / 3),
        None => String::new(),
    };
    let budget = budget.saturating_sub(earlier_summary.len());

    let mut lines = Vec::new();
    for old_traffic_bytes in [8000, 2000, 600, 200] {
        lines = render_newest_first(&entries, old_traffic_bytes, budget / RECENT_ENTRIES);
        if lines.iter().map(String::len).sum::<usize>() <= budget {
            break;
        }
    }

    let mut used = 0;
    lines.retain(|line| {
        used += line.len();
        used <= budget
    });
    let gap = match entries.len() - lines.len() {
        0 => String::new(),
        dropped => format!("[{dropped} older entries left out]\n\n"),
    };
    let recent: String = lines.into_iter().rev().collect();
    format!("Your conversation so far, shortened:\n\n{earlier_summary}\n\n{gap}{recent}")
}

fn render_newest_first(
    entries: &[Entry],
    old_traffic_bytes: usize,
    max_bytes: usize,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (age, entry) in entries.iter().rev().enumerate() {
        let is_old_traffic = entry.is_tool_traffic && age >= RECENT_ENTRIES;
        let bytes = if is_old_traffic { old_traffic_bytes.min(max_bytes) } else { max_bytes };
        lines.push(format!("{}: {}\n\n", entry.speaker, clip_to_bytes(&entry.text, bytes)));
    }
    lines
}

fn entries(message: &Message) -> Vec<Entry> {
    let mut entries = Vec::new();
    match message {
        Message::User(turn) => {
            for result in &turn.results {
                let text = result.text.clone();
                entries.push(Entry { speaker: "Result", text, is_tool_traffic: true });
            }
            for text in &turn.texts {
                entries.push(Entry { speaker: "User", text: text.clone(), is_tool_traffic: false });
            }
        }
        Message::Assistant { reply, .. } => {
            let text = reply.text();
            if !text.trim().is_empty() {
                entries.push(Entry { speaker: "You", text, is_tool_traffic: false });
            }
            for call in reply.calls() {
                let text = format!("{} {}", call.name, call.arguments);
                entries.push(Entry { speaker: "You called", text, is_tool_traffic: true });
            }
        }
    }
    entries
}

/// Keeps about `bytes` bytes from the two ends of `text`, however wide its characters are.
fn clip_to_bytes(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text::clip(text, bytes);
    }
    let bytes_per_char = text.len().div_ceil(text.chars().count().max(1)).max(1);
    text::clip(text, bytes / bytes_per_char)
}
