//! The factory's reports, on stdout.

use std::process::ExitCode;

use anstyle::Style;
use troupe_actors::Outcome;
use troupe_factory::report::{Block, Report, Tone};

use crate::error::CliError;
use crate::output::result::exit_code;
use crate::output::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARN, paint};
use crate::output::table::format_table;
use crate::output::{
    OutputFormat, ignore_closed_pipe, print_json, print_stderr_line, print_styled,
};

/// Prints the report, and returns the exit code.
pub(super) fn print(report: &Report, format: OutputFormat) -> Result<ExitCode, CliError> {
    if format == OutputFormat::Text {
        let mut parts: Vec<_> = report.blocks.iter().filter_map(format_block).collect();
        if let Some(page) = &report.page {
            parts.push(paint(FAINT, format_args!("Page: {}", page.display())) + "\n");
        }
        print_styled(&format!("\n{}", parts.join("\n")))?;
    } else {
        ignore_closed_pipe(print_json(&report.json))?;
    }

    let problem = match &report.outcome {
        Outcome::Failed { message } => Some((paint(BAD, "error:"), message)),
        Outcome::Stopped { message, .. } => Some((paint(WARN, "stopped:"), message)),
        _ => None,
    };
    if let Some((label, message)) = problem {
        print_stderr_line(format_args!("{label} {}", paint(PLAIN, message)));
    }
    Ok(exit_code(&report.outcome).into())
}

pub(super) fn tone_style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Good => GOOD,
        Tone::Bad => BAD,
        Tone::Unsure => WARN,
    }
}

/// Returns `None` for a block that only the report's web page can show.
fn format_block(block: &Block) -> Option<String> {
    let indent = |text: &str, line_style: fn(&str) -> Style| {
        text.lines().map(|line| format!("  {}\n", paint(line_style(line), line))).collect()
    };
    Some(match block {
        Block::Heading(text) => paint(STRONG, text) + "\n",
        Block::Text(tone, text) => paint(tone_style(*tone), text) + "\n",
        Block::Table(headings, rows) => format_table(
            headings.iter().map(|heading| heading.to_uppercase()),
            rows.iter().map(|(tone, cells)| (tone_style(*tone), cells)),
        ),
        Block::Code(text) => indent(text, |_| PLAIN),
        Block::Diff(text) => indent(text, |line| match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => FAINT,
        }),
        Block::Link(page, text) => {
            format!("{}\n  {}\n", paint(PLAIN, text), paint(FAINT, page.display()))
        }
        Block::Plots(_) => return None,
    })
}
