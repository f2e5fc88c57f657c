//! A report as one HTML file, which needs no other and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Block, Document, PAGE, Tone};

/// Even if a model's text became markup, it could neither run nor reach out.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn render(title: &str, document: &Document) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main { h1 { (title) } @for (_, it) in &document.blocks { (block(it)) } } }
        }
    };
    page.into_string()
}

fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Good => Some("good"),
        Tone::Bad => Some("bad"),
        Tone::Unsure => Some("unsure"),
    }
}

fn block(block: &Block) -> Markup {
    let tone = |line: &str| match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        _ => Tone::Plain,
    };
    html! {
        @match block {
            Block::Heading(text) => h2 { (text) },
            Block::Text(tone, text) => p class=[class(*tone)] { (text) },
            Block::Table(headings, rows) => div.scrolls { table {
                thead { tr { @for it in headings { th scope="col" { (it) } } } }
                tbody { @for (tone, row) in rows { tr class=[class(*tone)] { @for it in row { td { (it) } } } } }
            } },
            Block::Code(text) => pre { (text) },
            Block::Diff(text) => pre { @for line in text.lines() { span class=[class(tone(line))] { (line) "\n" } } },
            Block::Link(page, text) => p {
                a href={ "../" (page.iter().nth_back(1).unwrap_or_default().display()) "/" (PAGE) } { (text) }
            },
            Block::Plots(plots) => div.plots { @for plot in plots { (plot.draw()) } },
        }
    }
}
