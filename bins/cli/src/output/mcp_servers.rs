//! The status of MCP servers, for `troupe mcp list` and `/mcp`.

use troupe_actors::mcp::{ServerReport, Status};
use troupe_actors::text;

use super::style::{BAD, FAINT, GOOD, PLAIN, WARN, paint};

const MAX_LISTED_PROMPTS: usize = 20;

pub(crate) fn table(reports: &[ServerReport]) -> String {
    let name = |report: &ServerReport| text::first_line(&report.name, 60);
    let Some(name_width) = reports.iter().map(|report| name(report).chars().count()).max() else {
        return "No MCP servers. Add one with `troupe mcp add`.\n".into();
    };

    let mut table = String::new();
    for report in reports {
        let (style, status) = match report.status {
            Status::Connected => (GOOD, text::count(report.tools.len(), "tool")),
            Status::Disabled => (FAINT, "disabled".into()),
            Status::Untrusted => (WARN, "untrusted".into()),
            _ => (BAD, "failed".into()),
        };
        let cells = [
            paint(PLAIN, format!("{:<name_width$}", name(report))),
            paint(style, format!("{status:<9}")),
            paint(FAINT, report.target.replace('\n', " ")),
        ];
        table += &format!("{}\n", cells.join("  "));

        let dropped_tools = report.dropped.iter().map(|tool| format!("left out {tool}"));
        let contents = describe_contents(report);
        for remark in report.problem.clone().into_iter().chain(contents).chain(dropped_tools) {
            for line in remark.lines() {
                table += &format!("    {}\n", paint(PLAIN, line));
            }
        }
    }
    table
}

/// A line for the server's resources, and one for each of its first prompts.
fn describe_contents(report: &ServerReport) -> Vec<String> {
    let mut lines = Vec::new();
    if !report.resources.is_empty() || !report.resource_templates.is_empty() {
        let resources = text::count(report.resources.len(), "resource");
        let templates = text::count(report.resource_templates.len(), "resource template");
        let more = if report.has_more_resources { ", and more" } else { "" };
        lines.push(format!("{resources}, {templates}{more}"));
    }
    lines.extend(report.prompts.iter().take(MAX_LISTED_PROMPTS).cloned());
    if report.prompts.len() > MAX_LISTED_PROMPTS {
        lines.push(text::count(report.prompts.len() - MAX_LISTED_PROMPTS, "more prompt"));
    }
    lines
}
