//! The URLs that `FetchUrl` may fetch without approval. Any other URL could leak data in its path
//! or its host name.
//!
//! The hosts that the user named are read from the journal, and the links seen so far from a file
//! beside the journal. So both survive a compaction and a resume, and take no memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Parser, Tag, TextMergeStream};
use reqwest::Url;
use troupe_core::named_hosts::mentions_host;
use troupe_core::{Digest, Event, SessionId};
use troupe_journal::{HistoryIter, Reader, SessionFiles};

use crate::workspace::Workspace;

/// An attacker cannot read these sites' logs, run a server under their names, or make them fetch a
/// URL.
const DOCUMENTATION_HOSTS: [&str; 24] = [
    "cmake.org",
    "developer.android.com",
    "developer.apple.com",
    "developer.mozilla.org",
    "doc.rust-lang.org",
    "docs.aws.amazon.com",
    "docs.djangoproject.com",
    "docs.docker.com",
    "docs.github.com",
    "docs.oracle.com",
    "docs.python.org",
    "docs.rs",
    "docs.ruby-lang.org",
    "en.cppreference.com",
    "git-scm.com",
    "kotlinlang.org",
    "kubernetes.io",
    "learn.microsoft.com",
    "man7.org",
    "nodejs.org",
    "postgresql.org",
    "react.dev",
    "sqlite.org",
    "typescriptlang.org",
];
const LINKS_FILE: &str = "links";
const MAX_LINKS_PER_PAGE: usize = 20_000;
/// Far more than `limits.agent_depth` allows. Stops damaged journals from causing an endless loop.
const MAX_ANCESTORS: usize = 256;

/// The URLs that one session may fetch without approval. The methods block on the disk.
pub(crate) struct ExpectedUrls {
    /// The session and then its ancestors, each with whether it is a sub-agent.
    lineage: Vec<(SessionFiles, bool)>,
    /// A whole tree of agents shares this file, because they pass links to each other.
    links_file: PathBuf,
}

impl ExpectedUrls {
    pub(crate) fn for_workspace(workspace: &Workspace) -> Self {
        let store = workspace.files.store();
        let mut lineage = Vec::new();
        let mut top = workspace.files.clone();
        loop {
            let parent = parent_of(&top);
            lineage.push((top.clone(), parent.is_some()));
            match parent.and_then(|id| store.get(&id)) {
                Some(files) if lineage.len() < MAX_ANCESTORS => top = files,
                _ => {
                    return Self {
                        lineage,
                        links_file: top.journal_path().with_file_name(LINKS_FILE),
                    };
                }
            }
        }
    }

    /// Whether `url` is on a documentation site, or on a host that the user named.
    pub(crate) fn is_on_known_host(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        is_documentation(url)
            || self
                .lineage
                .iter()
                .any(|(files, is_sub_agent)| user_named_host(files, *is_sub_agent, host))
    }

    /// Whether an earlier page or search linked to `url`.
    pub(crate) fn is_linked(&self, url: &Url) -> bool {
        std::fs::read(&self.links_file).is_ok_and(|lines| lines.contains_str(line_for(url)))
    }

    /// Stores the `links` found in the response to `requested`.
    pub(crate) fn add_links(&self, requested: &Url, links: &[Url]) -> io::Result<()> {
        let was_chosen_by_model = !self.is_linked(requested);
        self.store(links.iter().filter(|link| !was_chosen_by_model || !is_echo(requested, link)))
    }

    /// Stores the `links` that a search for `query` found, except those to a host that the model
    /// put in the query. `site:HOST` only narrows a search, so it does not count.
    pub(crate) fn add_search_results(&self, query: &str, links: &[Url]) -> io::Result<()> {
        let words = query.split_whitespace().filter(|word| !word.starts_with("site:"));
        let query = decode_request(Vec::from_iter(words).join(" "));
        self.store(links.iter().filter(|link| !query.contains(link.host_str().unwrap_or_default())))
    }

    fn store<'a>(&self, links: impl Iterator<Item = &'a Url>) -> io::Result<()> {
        let known = std::fs::read(&self.links_file).unwrap_or_default();
        let mut known = HashSet::<_>::from_iter(known.lines_with_terminator().map(<[u8]>::to_vec));

        let mut lines = Vec::new();
        for link in links {
            let line = line_for(link).into_bytes();
            if known.insert(line.clone()) {
                lines.extend(line);
            }
        }
        File::options().create(true).append(true).open(&self.links_file)?.write_all(&lines)
    }
}

/// Whether a prompt from the user, and not undone by a rewind, names `host`.
fn user_named_host(files: &SessionFiles, is_sub_agent: bool, host: &str) -> bool {
    let Ok(records) = HistoryIter::open(files) else { return false };
    for (record, is_current) in records.map_while(Result::ok) {
        let Event::Prompt { text, key, .. } = record.event else { continue };
        // A prompt that a parent's model wrote for its sub-agent always has a key.
        let is_from_model = is_sub_agent && key.is_some();
        if is_current && !is_from_model && mentions_host(&text, host) {
            return true;
        }
    }
    false
}

fn is_documentation(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    url.port().is_none() && DOCUMENTATION_HOSTS.contains(&host.strip_prefix("www.").unwrap_or(host))
}

/// The links in `text`, which is the Markdown or the plain text of the page at `page`.
pub(crate) fn links_in(text: &str, page: &Url) -> Vec<Url> {
    let mut targets = Vec::from_iter(bare_urls(text).map(str::to_owned));
    for event in TextMergeStream::new(Parser::new(text)) {
        match event {
            pulldown_cmark::Event::Start(
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. },
            ) => {
                targets.push(dest_url.into_string());
            }
            // The parser has undone Markdown's escapes in this text.
            pulldown_cmark::Event::Text(text) => {
                targets.extend(bare_urls(&text).map(str::to_owned));
            }
            _ => {}
        }
    }

    let mut seen = HashSet::new();
    let distinct = targets.iter().filter(|target| seen.insert(*target));
    distinct.filter_map(|target| page.join(target).ok()).take(MAX_LINKS_PER_PAGE).collect()
}

/// The URLs written out in `text`. Each is returned with and without its trailing punctuation,
/// which may belong to the sentence.
fn bare_urls(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|character: char| character.is_whitespace() || "<>\"`".contains(character));
    let urls = words.filter_map(|word| {
        let start = word.find("http://").into_iter().chain(word.find("https://")).min()?;
        Some(&word[start..])
    });
    urls.flat_map(|url| [url, url.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '\''])])
}

/// Whether `link` repeats a host that the model put in its own request, as a search page or an open
/// redirect does. The page did not choose such a link.
fn is_echo(requested: &Url, link: &Url) -> bool {
    let Some(host) = link.host_str().filter(|_| link.host() != requested.host()) else {
        return false;
    };

    let request = format!("{}?{}", requested.path(), requested.query().unwrap_or_default());
    decode_request(request).contains(host)
}

/// The text of a request as a server may read it, in lower case.
fn decode_request(mut request: String) -> String {
    // A server may decode a parameter more than once.
    for _ in 0..3 {
        request = percent_decode_str(&request).decode_utf8_lossy().into_owned();
    }
    request.to_lowercase()
}

/// The line that stands for `url` in the links file.
fn line_for(url: &Url) -> String {
    let without_fragment = url.as_str().split('#').next().unwrap_or_default();
    format!("{:.32}\n", Digest::of(without_fragment).to_string())
}

/// The parent of a sub-agent, which its journal names before the first prompt.
fn parent_of(files: &SessionFiles) -> Option<SessionId> {
    for record in Reader::open(files).ok()?.map_while(Result::ok) {
        match record.event {
            Event::Assigned(origin) => return origin.parent.clone(),
            Event::Prompt { .. } => break,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_documentation_site_is_known_and_its_look_alikes_are_not() {
        let is_known = |url: &str| is_documentation(&url.parse().unwrap());
        assert!(is_known("https://Docs.Python.org/3/") && is_known("https://www.sqlite.org"));
        for url in [
            "https://docs.python.org.invalid",
            "https://docs.python.org@a.invalid",
            "https://data.docs.python.org",
            "https://docs.python.org:8443",
        ] {
            assert!(!is_known(url), "{url}");
        }
    }
}
