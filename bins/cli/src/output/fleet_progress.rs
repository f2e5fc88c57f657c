//! A running fleet's progress on stderr: a line for each task that ends and, on a terminal, a
//! status line.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use troupe_actors::fleet::{FleetProgress, FleetUpdate, Retry, TaskReport, TaskStatus};
use troupe_actors::text;

use super::fleet_tasks::{result_summary, status_label, task_counts, task_line};
use super::style::{FAINT, WARN, cache_share, format_cost, paint};
use super::{console, print_stderr_line, warn};

/// How often the totals are printed when there is no status line.
const TOTALS_INTERVAL: Duration = Duration::from_secs(30);
/// At most one retry is printed in this time. The others are only counted.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const SPINNER_INTERVAL: Duration = Duration::from_millis(200);
const DRAWS_PER_SECOND: u8 = 20;

pub(crate) struct FleetProgressPrinter {
    fleet_id: String,
    /// Hidden unless stderr is a terminal.
    status_line: ProgressBar,
    /// The tasks that ended before this run. They are left out of the estimate of the time left.
    ended_earlier: usize,
    started: Instant,
    /// When the heading or the totals were last printed.
    totals_printed_at: Option<Instant>,
    retries: usize,
    retry_printed_at: Option<Instant>,
}

impl FleetProgressPrinter {
    pub(crate) fn new(fleet_id: &str) -> Self {
        let target = if console::has_status_line() {
            let line = Box::new(console::StatusLine::default());
            ProgressDrawTarget::term_like_with_hz(line, DRAWS_PER_SECOND)
        } else {
            ProgressDrawTarget::hidden()
        };
        let style = ProgressStyle::with_template("{spinner} {wide_msg}");
        let status_line = ProgressBar::with_draw_target(None, target)
            .with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        if !status_line.is_hidden() {
            status_line.enable_steady_tick(SPINNER_INTERVAL);
        }

        Self {
            fleet_id: fleet_id.into(),
            status_line,
            ended_earlier: 0,
            started: Instant::now(),
            totals_printed_at: None,
            retries: 0,
            retry_printed_at: None,
        }
    }

    pub(crate) fn show(&mut self, update: &FleetUpdate) {
        match update {
            FleetUpdate::Earlier(_) => self.ended_earlier += 1,
            FleetUpdate::Ended(report) => self.show_ended_task(report),
            FleetUpdate::Progress(progress) => self.show_progress(progress),
            FleetUpdate::Retrying(retry) => self.show_retry(retry),
            FleetUpdate::Warning(message) => self.without_status_line(|| warn(message)),
            _ => {}
        }
    }

    /// Clears the status line while `write` runs.
    pub(crate) fn without_status_line<T>(&self, write: impl FnOnce() -> T) -> T {
        self.status_line.suspend(write)
    }

    /// Prints a line above the status line.
    pub(crate) fn print_line(&self, line: &str) {
        self.without_status_line(|| print_stderr_line(line));
    }

    fn show_ended_task(&self, report: &TaskReport) {
        // A cancellation may leave thousands of tasks that never started.
        if report.status == TaskStatus::Unfinished && report.session_id.is_none() {
            return;
        }
        let task = text::first_line(&report.task, 60);
        self.print_line(&task_line(
            status_label(report.status),
            &task,
            &result_summary(report, 100),
        ));
    }

    fn show_retry(&mut self, Retry { count, task, cause, .. }: &Retry) {
        self.retries = *count;
        if self.retry_printed_at.is_some_and(|time| time.elapsed() < RETRY_INTERVAL) {
            return;
        }
        let task = text::first_line(task, 60);
        let cause = text::first_line(&cause.replace('\n', " "), 300);
        self.print_line(&paint(WARN, format_args!("{:<10} {task}  {cause}", "↻ retry")));
        self.retry_printed_at = Some(Instant::now());
    }

    fn show_progress(&mut self, progress: &FleetProgress) {
        if self.totals_printed_at.is_none() {
            let tasks = text::count(progress.tasks(), "task");
            let mut heading = format!("fleet {} · {tasks}", self.fleet_id);
            if self.ended_earlier > 0 {
                heading += &format!(", {} ended earlier", self.ended_earlier);
            }
            self.print_line(&paint(FAINT, heading));
        }

        let printed_at = *self.totals_printed_at.get_or_insert_with(Instant::now);
        if !self.status_line.is_hidden() {
            self.status_line.set_message(self.totals(progress));
        } else if printed_at.elapsed() >= TOTALS_INTERVAL {
            self.print_line(&self.totals(progress));
            self.totals_printed_at = Some(Instant::now());
        }
    }

    fn totals(&self, progress: &FleetProgress) -> String {
        let mut parts = vec![task_counts(progress), format_cost(&progress.tally)];
        if let Some(share) = cache_share(&progress.tally) {
            parts.push(format!("{share}% cached"));
        }

        let remaining = progress.waiting + progress.running;
        let ended = (progress.tasks() - remaining).saturating_sub(self.ended_earlier);
        if ended > 0 {
            let time_left = self.started.elapsed().mul_f64(remaining as f64 / ended as f64);
            parts.push(format!("{:#} left", HumanDuration(time_left)));
        }
        if self.retries > 0 {
            parts.push(format!("{} retried", self.retries));
        }
        parts.join(" · ")
    }
}

impl Drop for FleetProgressPrinter {
    fn drop(&mut self) {
        self.status_line.finish_and_clear();
    }
}
