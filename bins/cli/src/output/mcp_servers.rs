//! The status of MCP servers, for `troupe mcp list` and `/mcp`.

use troupe_actors::mcp::{ServerReport, Status};
use troupe_actors::text;

use super::style::{BAD, FAINT, GOOD, PLAIN, WARN, paint};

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
        for remark in report.problem.clone().into_iter().chain(dropped_tools) {
            for line in remark.lines() {
                table += &format!("    {}\n", paint(PLAIN, line));
            }
        }
    }
    table
}
