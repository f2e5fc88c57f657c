//! The factory's progress, on stderr.

use tokio::sync::mpsc::Receiver;
use troupe_actors::fleet::FleetUpdate;
use troupe_actors::text;
use troupe_factory::FactoryProgress;

use super::report::tone_style;
use crate::output::fleet_progress::FleetProgressPrinter;
use crate::output::fleet_tasks::task_line;
use crate::output::print_stderr_line;
use crate::output::style::{FAINT, PLAIN, WARN, paint};

/// Prints events until their channel closes. A repeated warning is printed only once.
pub(super) async fn print_events(mut events: Receiver<FactoryProgress>) {
    let mut fleet_printer: Option<FleetProgressPrinter> = None;
    let mut printed_warnings = Vec::new();
    let print = |fleet_printer: &Option<FleetProgressPrinter>, line: String| match fleet_printer {
        Some(printer) => printer.print_line(&line),
        None => print_stderr_line(line),
    };

    while let Some(event) = events.recv().await {
        match event {
            FactoryProgress::Step(step) => {
                fleet_printer = None;
                print_stderr_line(paint(FAINT, step));
            }
            FactoryProgress::Fleet(id) => {
                // The old printer must clear the status line before the new printer draws it.
                drop(fleet_printer.take());
                fleet_printer = Some(FleetProgressPrinter::new(&id));
            }
            // A fleet counts a failed trial as done, so the trial's own event is printed instead.
            FactoryProgress::Update(FleetUpdate::Ended(_)) => {}
            FactoryProgress::Update(update) => {
                if let Some(printer) = &mut fleet_printer {
                    printer.show(&update);
                }
            }
            FactoryProgress::Trial(tone, label, name, reason) => {
                let reason = text::first_line(&reason, 100);
                print(&fleet_printer, task_line((tone_style(tone), label), &name, &reason));
            }
            FactoryProgress::Warning(message) if !printed_warnings.contains(&message) => {
                let line = format!("{} {}", paint(WARN, "warning:"), paint(PLAIN, &message));
                print(&fleet_printer, line);
                printed_warnings.push(message);
            }
            _ => {}
        }
    }
}
