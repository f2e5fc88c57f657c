//! Ranks tools against a keyword query, using BM25.

/// BM25's `k1`.
const SATURATION: f64 = 1.2;
/// BM25's `b`.
const LENGTH_WEIGHT: f64 = 0.75;
/// A word in a name counts as this many in a description.
const NAME_WEIGHT: usize = 4;
/// A result that scores less than this share of the best score is dropped.
const MIN_SCORE_SHARE: f64 = 0.25;
const STOP_WORDS: [&str; 12] =
    ["a", "an", "and", "by", "for", "from", "in", "of", "on", "the", "to", "with"];

/// Returns the indexes of the `(name, description)` pairs that match `query`, best first.
pub(crate) fn rank(query: &str, tools: impl Iterator<Item = (String, String)>) -> Vec<usize> {
    let mut documents = Vec::new();
    for (name, description) in tools {
        let mut terms = words(&description);
        for _ in 0..NAME_WEIGHT {
            terms.extend(words(&name));
        }
        documents.push(terms);
    }

    let scores = score(query, &documents);
    let threshold = scores.iter().copied().fold(0.0, f64::max) * MIN_SCORE_SHARE;
    let mut ranked = Vec::from_iter((0..scores.len()).filter(|&index| scores[index] > threshold));
    ranked.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
    ranked
}

fn score(query: &str, documents: &[Vec<String>]) -> Vec<f64> {
    let count = documents.len() as f64;
    let average_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / count;
    let mut scores = vec![0.0; documents.len()];
    for word in words(query) {
        let containing = documents.iter().filter(|terms| terms.contains(&word)).count() as f64;
        let rarity = (1.0 + (count - containing + 0.5) / (containing + 0.5)).ln();
        for (score, terms) in scores.iter_mut().zip(documents) {
            let frequency = terms.iter().filter(|term| **term == word).count() as f64;
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * terms.len() as f64 / average_length;
            *score += rarity * frequency / (frequency + SATURATION * length);
        }
    }
    scores
}

/// The stems of the words in `text`. `listIssues` and `list_issues` are two words each.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in text.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }

    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)).map(stem).collect()
}

fn stem(word: &str) -> String {
    let endings = ["ies", "ing", "ed", "es", "s", "e", "y"];
    let stem =
        endings.iter().find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() >= 3));
    stem.unwrap_or(word).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tool_that_is_meant_comes_first() {
        let tools = [
            ("tracker listIssues", "Lists the issues of a repository, with their comments."),
            ("tracker add_comment", "Adds a comment to an issue."),
            ("tracker move-ticket", "Changes the column of a ticket on the board."),
            ("db query", "Runs SQL against the database."),
            ("FetchUrl", "A web page as Markdown."),
        ];
        let first = |query| {
            let ranked = rank(query, tools.iter().map(|&(name, text)| (name.into(), text.into())));
            ranked.first().map(|&index| tools[index].0)
        };
        assert_eq!(first("list an issue"), Some("tracker listIssues"));
        assert_eq!(first("commenting"), Some("tracker add_comment"));
        assert_eq!(first("Moving tickets"), Some("tracker move-ticket"));
        assert_eq!(first("sql queries"), Some("db query"));
        assert_eq!(first("read a url from the web"), Some("FetchUrl"));
        assert_eq!(first("the weather"), None);
    }
}
