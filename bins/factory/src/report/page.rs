//! Renders a report as one self-contained HTML file with no scripts.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Block, Document, PAGE_FILE, Tone};

/// Even if a model's text became markup, it could neither run code nor use the network.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn render(title: &str, document: &Document) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main { h1 { (title) } @for entry in &document.entries { (render_block(&entry.block)) } } }
        }
    };
    page.into_string()
}

fn css_class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Good => Some("good"),
        Tone::Bad => Some("bad"),
        Tone::Unsure => Some("unsure"),
    }
}

fn render_block(block: &Block) -> Markup {
    let diff_tone = |line: &str| match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        _ => Tone::Plain,
    };
    html! {
        @match block {
            Block::Heading(text) => h2 { (text) },
            Block::Text(tone, text) => p class=[css_class(*tone)] { (text) },
            Block::Table(headings, rows) => div.scrolls { table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody {
                    @for (tone, row) in rows {
                        tr class=[css_class(*tone)] { @for cell in row { td { (cell) } } }
                    }
                }
            } },
            Block::Code(text) => pre { (text) },
            Block::Diff(text) => pre { @for line in text.lines() { span class=[css_class(diff_tone(line))] { (line) "\n" } } },
            Block::Link(page, text) => p {
                a href={ "../" (page.iter().nth_back(1).unwrap_or_default().display()) "/" (PAGE_FILE) } { (text) }
            },
            Block::Plots(plots) => div.plots { @for plot in plots { (plot.draw()) } },
        }
    }
}
