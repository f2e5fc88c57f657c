//! The calls of a Script that were not allowed. They are listed even if the Script caught the error.

use troupe_core::text;

/// The room that the list may take in a Script's result.
const MAX_CHARS: usize = 6000;
const REASON_CHARS: usize = 1000;

#[derive(Default)]
pub(super) struct Refusals {
    listed: Vec<Refusal>,
    /// The distinct sentences on what is allowed instead, and then those of general advice.
    advice: [Vec<String>; 2],
    chars: usize,
    left_out: usize,
}

struct Refusal {
    number: u32,
    label: String,
    reason: String,
}

impl Refusals {
    pub(super) fn add(&mut self, number: u32, label: &str, reason: &str, advice: [&str; 2]) {
        if self.chars >= MAX_CHARS {
            self.left_out += 1;
            return;
        }
        let reason = text::clip(reason, REASON_CHARS);
        self.chars += label.len() + reason.len();
        self.listed.push(Refusal { number, label: label.into(), reason });

        for (known, sentence) in self.advice.iter_mut().zip(advice) {
            if !known.iter().any(|known| known == sentence) {
                self.chars += sentence.len();
                known.push(sentence.into());
            }
        }
    }

    /// The list, unless `shown` has every refusal already.
    pub(super) fn to_text(&self, shown: &str) -> String {
        let is_shown = |refusal: &Refusal| {
            let call_count =
                self.listed.iter().filter(|other| other.reason == refusal.reason).count();
            shown.matches(&refusal.reason).count() >= call_count
        };
        if self.left_out == 0 && self.listed.iter().all(is_shown) {
            return String::new();
        }

        let mut in_order = Vec::from_iter(&self.listed);
        in_order.sort_by_key(|refusal| refusal.number);
        let mut lines = String::from("These calls were refused, and did not run:\n");
        for Refusal { number, label, reason } in in_order {
            let reason = if shown.contains(reason) { "as above" } else { reason };
            lines += &format!("  {number}. {label}: {reason}\n");
        }
        if self.left_out > 0 {
            let more = self.left_out;
            lines += &format!("  and {more} more; Grep the log for ^failed: (Refused|Blocked)\n");
        }
        for sentence in self.advice.iter().flatten().filter(|sentence| !shown.contains(*sentence)) {
            lines += &format!("{sentence}\n");
        }
        lines
    }
}
