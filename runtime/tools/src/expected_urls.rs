//! The URLs that `FetchUrl` gets unasked. Any other could carry data out in its path or its name.
//!
//! What a session's user named is read from its journal, and the links that it has seen from a file
//! beside that. So both outlast a compaction and a resume, and take no memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Parser, Tag, TextMergeStream};
use reqwest::Url;
use troupe_core::journal::{Past, Reader, SessionFiles, Store};
use troupe_core::named_hosts::names_host;
use troupe_core::{Digest, Event, SessionId};

use crate::Workspace;

/// No stranger can read these sites' logs, run a server under their names, or have them fetch a URL.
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
const MOST_LINKS_PER_PAGE: usize = 20_000;
/// Far more than `limits.agent_depth` allows, so that damaged journals cannot make a loop.
const MOST_ANCESTORS: usize = 256;

/// What one session may expect to fetch. Its methods block.
pub(crate) struct ExpectedUrls {
    /// The session, and then its ancestors, each with whether it is a sub-agent.
    lineage: Vec<(SessionFiles, bool)>,
    /// One file for a whole tree of agents, since they pass links to each other.
    links_file: PathBuf,
}

impl ExpectedUrls {
    pub(crate) fn of(workspace: &Workspace) -> Self {
        let store = Store::new(&workspace.machine.home);
        let mut lineage = Vec::new();
        let mut top = workspace.files.clone();
        loop {
            let parent = parent_of(&top);
            lineage.push((top.clone(), parent.is_some()));
            match parent.and_then(|id| store.exactly(&id)) {
                Some(files) if lineage.len() < MOST_ANCESTORS => top = files,
                _ => return Self { lineage, links_file: top.journal().with_file_name(LINKS_FILE) },
            }
        }
    }

    /// Whether `url` is on a documentation site, or on a host that the user named.
    pub(crate) fn is_on_known_host(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let is_named = |(files, is_sub_agent): &(SessionFiles, bool)| {
            let mut records = Past::open(files).into_iter().flatten().map_while(Result::ok);
            records.any(|(record, counts)| match record.event {
                // What a parent's model tells its sub-agent always has a key.
                Event::Prompt { key: Some(_), .. } if *is_sub_agent => false,
                Event::Prompt { text, .. } => counts && names_host(&text, host),
                _ => false,
            })
        };
        is_documentation(url) || self.lineage.iter().any(is_named)
    }

    /// Whether a page that was fetched held `url`.
    pub(crate) fn is_linked(&self, url: &Url) -> bool {
        std::fs::read(&self.links_file).is_ok_and(|lines| lines.contains_str(line_for(url)))
    }

    /// Notes the `links` that came in answer to `requested`.
    pub(crate) fn add_links(&self, requested: &Url, links: &[Url]) -> io::Result<()> {
        let known = std::fs::read(&self.links_file).unwrap_or_default();
        let mut known = HashSet::<_>::from_iter(known.lines_with_terminator().map(<[u8]>::to_vec));
        let is_models_own = !known.contains(line_for(requested).as_bytes());
        let mut lines = Vec::new();
        for link in links.iter().filter(|link| !is_models_own || !is_echo(requested, link)) {
            let line = line_for(link).into_bytes();
            if known.insert(line.clone()) {
                lines.extend(line);
            }
        }
        File::options().create(true).append(true).open(&self.links_file)?.write_all(&lines)
    }
}

fn is_documentation(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    url.port().is_none() && DOCUMENTATION_HOSTS.contains(&host.strip_prefix("www.").unwrap_or(host))
}

/// The links in `text`, which is the Markdown or the plain text of the page at `page`.
pub(crate) fn links_in(text: &str, page: &Url) -> Vec<Url> {
    let mut targets = Vec::from_iter(spelled_out_urls(text).map(str::to_owned));
    for event in TextMergeStream::new(Parser::new(text)) {
        match event {
            pulldown_cmark::Event::Start(
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. },
            ) => {
                targets.push(dest_url.into_string());
            }
            // Here Markdown's escapes are undone.
            pulldown_cmark::Event::Text(text) => {
                targets.extend(spelled_out_urls(&text).map(str::to_owned));
            }
            _ => {}
        }
    }
    let mut seen = HashSet::new();
    let distinct = targets.iter().filter(|target| seen.insert(*target));
    distinct.filter_map(|target| page.join(target).ok()).take(MOST_LINKS_PER_PAGE).collect()
}

/// Each is given with and without the punctuation at its end, which may be the sentence's.
fn spelled_out_urls(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|character: char| character.is_whitespace() || "<>\"`".contains(character));
    let urls = words.filter_map(|word| {
        let start = word.find("http://").into_iter().chain(word.find("https://")).min()?;
        Some(&word[start..])
    });
    urls.flat_map(|url| [url, url.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '\''])])
}

/// A search page or an open redirect gives back a URL that the model put in its request. The page
/// did not choose that link.
fn is_echo(requested: &Url, link: &Url) -> bool {
    let Some(host) = link.host_str().filter(|_| link.host() != requested.host()) else {
        return false;
    };
    let mut request = format!("{}?{}", requested.path(), requested.query().unwrap_or_default());
    // A server may decode a parameter more than once.
    for _ in 0..3 {
        request = percent_decode_str(&request).decode_utf8_lossy().into_owned();
    }
    request.to_lowercase().contains(host)
}

fn line_for(url: &Url) -> String {
    let without_fragment = url.as_str().split('#').next().unwrap_or_default();
    format!("{:.32}\n", Digest::of(without_fragment).to_string())
}

/// A sub-agent's journal says who its parent is before it has any prompt.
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
