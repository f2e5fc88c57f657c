//! Ranking tools against a few words, by BM25.

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// A word in a name counts as this many in a description.
const NAME_WEIGHT: usize = 4;
/// What scores less than this share of the best is noise.
const LEAST_SHARE: f64 = 0.25;
const FILLERS: [&str; 12] =
    ["a", "an", "and", "by", "for", "from", "in", "of", "on", "the", "to", "with"];

/// The indexes of the `(name, description)` pairs that fit `query`, best first.
pub(crate) fn rank(query: &str, tools: impl Iterator<Item = (String, String)>) -> Vec<usize> {
    let document = |(name, description): (String, String)| {
        let mut all = words(&description);
        (0..NAME_WEIGHT).for_each(|_| all.extend(words(&name)));
        all
    };
    let documents = Vec::from_iter(tools.map(document));
    let count = documents.len() as f64;
    let usual_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / count;
    let mut scores = vec![0.0; documents.len()];
    for word in words(query) {
        let hits = Vec::from_iter(
            documents.iter().map(|it| it.iter().filter(|it| **it == word).count() as f64),
        );
        let holders = hits.iter().filter(|&&it| it > 0.0).count() as f64;
        let rarity = (1.0 + (count - holders + 0.5) / (holders + 0.5)).ln();
        for ((score, hits), document) in scores.iter_mut().zip(hits).zip(&documents) {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * document.len() as f64 / usual_length;
            *score += rarity * hits / (hits + SATURATION * length);
        }
    }
    let least = scores.iter().copied().fold(0.0, f64::max) * LEAST_SHARE;
    let mut ranked = Vec::from_iter((0..scores.len()).filter(|&it| scores[it] > least));
    ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    ranked
}

/// The stems of the words in `text`, where `listIssues` and `list_issues` are two each.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for letter in text.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    let words = spaced.split(|it: char| !it.is_alphanumeric());
    words.filter(|it| !it.is_empty() && !FILLERS.contains(it)).map(stem).collect()
}

fn stem(word: &str) -> String {
    let endings = ["ies", "ing", "ed", "es", "s", "e", "y"];
    let stem = endings.iter().find_map(|it| word.strip_suffix(it).filter(|stem| stem.len() >= 3));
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
