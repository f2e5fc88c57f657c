//! One open session: its conversation, the user's draft, and the requests in flight to it.

mod autonomy;
mod dialog;
mod outbox;
mod runs;
mod status;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use ratatui::style::Style;
use troupe_actors::journal::{Restore, Rewound};
use troupe_actors::view::UserAsk;
use troupe_actors::{
    Autonomy, Cursor, Decision, Error, Event, JobId, ModelName, Outcome, Schema, SessionId, Status,
    StopReason, StopReport, text,
};
use troupe_daemon::client::{Session, Subscription};
use troupe_daemon::protocol::{Attachment, Fault, FaultKind, Prompt, RunOutcome, Skill, Update};

use self::autonomy::AutonomyChoice;
use self::dialog::Dialog;
use self::outbox::Outbox;
use self::runs::{RunEnd, RunTracker};
use self::status::StatusCache;
use super::menus::Action;
use super::project::Project;
use super::requests::Requests;
use crate::tui::conversation::{Conversation, RECORDS_READ, pending_prompt_row, prompt_rows};
use crate::tui::input::{Editor, History, Menu, image_paths};
use crate::tui::terminal::LiveArea;
use crate::tui::text::theme::{ACCENT, FAINT, GOOD, WARN};
use crate::tui::text::{Row, row, styled_span};

/// During a run, a new level applies after this delay, so that cycling past a level never grants it.
const AUTONOMY_DELAY: Duration = Duration::from_millis(600);
const CLOSED_BY_DAEMON: &str = "The daemon has closed this session. Its journal is intact.";
const PLAN_APPROVAL_PROMPT: &str = "I approve the plan. Go ahead.";

pub(crate) struct Tab {
    session: Session,
    /// `None` once the session has stopped, and during a rewind.
    updates: Option<Subscription<Update>>,
    requests: Requests<TabEvent>,
    conversation: Conversation,
    status: StatusCache<Status>,
    autonomy: AutonomyChoice,
    runs: RunTracker<RunOutcome>,
    outbox: Outbox,
    editor: Editor,
    /// The session's skills and, once its MCP servers have started, their prompts.
    skills: Vec<Skill>,
    dialog: Option<Dialog>,
    /// The start of the session's first prompt. Empty until there is one.
    title: String,
    /// The schema that the next run's answer must fit.
    output_schema: Option<Schema>,
    /// Whether a run has ended while another tab was on screen.
    has_unseen_result: bool,
}

/// An update from a tab's session, or the reply to one of the tab's requests.
pub(super) enum TabEvent {
    Update(Result<Option<Update>, Fault>),
    Status(Result<Status, Fault>),
    McpPrompts(Result<Vec<Skill>, Fault>),
    Replied(Result<Feedback, Fault>),
    RunEnded(RunEnd<RunOutcome>),
    Steered { prompt: String, result: Result<(), Fault> },
    QueuedPromptMasked(Result<String, Fault>),
    AutonomyDelayElapsed(Autonomy),
    AutonomySet { requested: Autonomy, granted: Result<Autonomy, Fault> },
}

/// What to show when a request has succeeded.
pub(super) enum Feedback {
    Nothing,
    Notice(String),
    Rows(Vec<Row>),
}

impl Tab {
    /// Waits for the session to open, subscribes to it, and reads its latest records.
    pub(crate) async fn open(
        opening: impl Future<Output = Result<Session, Fault>>,
    ) -> Result<Self, Fault> {
        let mut tab = Self::load(opening.await?).await?;
        tab.requests.track(tab.session.mcp_prompts(), TabEvent::McpPrompts);
        Ok(tab)
    }

    async fn load(session: Session) -> Result<Self, Fault> {
        let updates = session.subscribe(Cursor::Last(RECORDS_READ), true);
        let (mut updates, status, summary) =
            tokio::try_join!(updates, session.status(), session.summary())?;

        let mut conversation = Conversation::new(session.id().clone());
        for update in updates.read_history().await? {
            conversation.apply(&update);
        }
        if !session.opened.is_running {
            conversation.cut_short();
        }
        for warning in &session.opened.warnings {
            conversation.add_notice(WARN, format!("! {warning}"));
        }

        Ok(Self {
            skills: session.opened.skills.clone(),
            session,
            updates: Some(updates),
            requests: Requests::default(),
            conversation,
            status: StatusCache::new(status),
            autonomy: AutonomyChoice::default(),
            runs: RunTracker::default(),
            outbox: Outbox::default(),
            editor: Editor::default(),
            dialog: None,
            title: summary.title,
            output_schema: None,
            has_unseen_result: false,
        })
    }

    /// Stops the session, or releases it if it is in the daemon. Returns `None` if it stays open.
    pub(super) async fn close(&mut self, is_daemon: bool, history: &History) -> Option<StopReport> {
        self.requests = Requests::default();
        if is_daemon {
            self.apply_ready_updates(history);
            self.updates = None;
            return self.session.release().await.ok()?;
        }

        let report = self.session.stop().await;
        while let Some(updates) = &mut self.updates
            && let Ok(Some(update)) = updates.try_next().await
        {
            self.apply_update(&update, history);
        }
        Some(report.unwrap_or_default())
    }

    // State.

    pub(super) fn id(&self) -> &SessionId {
        self.session.id()
    }

    pub(super) fn session(&self) -> &Session {
        &self.session
    }

    pub(super) fn skills(&self) -> &[Skill] {
        &self.skills
    }

    pub(super) fn title(&self) -> &str {
        &self.title
    }

    pub(super) fn status(&self) -> &Status {
        self.status.get()
    }

    pub(super) fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub(super) fn conversation_mut(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    pub(super) fn editor(&self) -> &Editor {
        &self.editor
    }

    pub(super) fn editor_mut(&mut self) -> &mut Editor {
        &mut self.editor
    }

    /// The model as the user would name it, which is `auto` when the router chooses.
    pub(super) fn requested_model(&self) -> ModelName {
        if self.status().is_routed { ModelName::auto() } else { self.status().model.clone() }
    }

    /// Whether a run or a compaction is under way.
    pub(super) fn is_busy(&self) -> bool {
        self.runs.is_busy()
    }

    /// Whether a run is awaited that the records do not show. Records and replies arrive
    /// separately, so this holds for a moment at the start and at the end of each run.
    pub(super) fn is_out_of_sync(&self) -> bool {
        self.is_busy() && !self.conversation.is_running()
    }

    pub(super) fn needs_user(&self) -> bool {
        self.dialog.is_some() || !self.conversation.asks.is_empty()
    }

    pub(super) fn has_unseen_result(&self) -> bool {
        self.has_unseen_result
    }

    pub(super) fn set_has_unseen_result(&mut self, has_unseen_result: bool) {
        self.has_unseen_result = has_unseen_result;
    }

    // Events.

    /// Waits for the next update or reply. This is cancel-safe.
    pub(super) async fn next_event(&mut self) -> TabEvent {
        let Some(updates) = &mut self.updates else { return self.requests.next().await };
        tokio::select! {
            event = self.requests.next() => event,
            update = updates.try_next() => TabEvent::Update(update),
        }
    }

    pub(super) fn handle_event(
        &mut self,
        event: TabEvent,
        project: &mut Project,
        history: &History,
    ) {
        match event {
            TabEvent::Update(Ok(Some(update))) => {
                self.apply_update(&update, history);
                self.apply_ready_updates(history);
            }
            TabEvent::Update(Ok(None)) if project.is_daemon() => self.disconnect(CLOSED_BY_DAEMON),
            TabEvent::Update(Ok(None)) => self.disconnect(Error::Gone),
            TabEvent::Update(Err(fault)) => self.disconnect(fault),
            TabEvent::Status(status) => self.status.finish_refresh(status.ok()),
            TabEvent::McpPrompts(prompts) => {
                self.skills =
                    [self.session.opened.skills.clone(), prompts.unwrap_or_default()].concat();
            }
            TabEvent::Replied(reply) => {
                self.status.invalidate();
                match reply {
                    Ok(Feedback::Nothing) => {}
                    Ok(Feedback::Notice(notice)) => self.show_notice(FAINT, notice),
                    Ok(Feedback::Rows(rows)) => self.show_rows(rows),
                    Err(fault) => self.show_error(fault),
                }
            }
            TabEvent::RunEnded(end) => {
                let last_seq = end.result.as_ref().ok().and_then(|ran| Some(ran.as_ref()?.seq));
                self.runs.record_end(end, last_seq);
            }
            TabEvent::Steered { result: Ok(()), .. } => {}
            TabEvent::Steered { prompt, result: Err(fault) } => {
                self.handle_refused_steer(prompt, fault, project)
            }
            TabEvent::QueuedPromptMasked(masked) => {
                if let Ok(prompt) = masked {
                    history.save(&prompt);
                }
                self.outbox.mark_saved();
            }
            TabEvent::AutonomyDelayElapsed(level) => {
                if self.autonomy.pending() == Some(level) {
                    self.apply_pending_autonomy();
                }
            }
            TabEvent::AutonomySet { granted: Err(_), .. } => {}
            TabEvent::AutonomySet { requested, granted: Ok(granted) } => {
                self.handle_autonomy_set(requested, granted, project)
            }
        }
    }

    /// Does what the latest events call for. Returns whether the session has become idle.
    pub(super) fn sync(&mut self) -> bool {
        let mut has_stopped = false;
        // A run counts as ended only once the status and the conversation show all of it.
        while self.status.is_fresh() {
            let shown_seq = self.updates.is_some().then(|| self.conversation.seq());
            let Some(end) = self.runs.take_ended(shown_seq) else { break };
            has_stopped |= self.finish_run(end);
        }

        // Another client of the daemon may have started a run.
        if self.conversation.is_running() && self.runs.try_join(self.conversation.seq()) {
            self.requests.track(self.session.wait(), |ran| {
                TabEvent::RunEnded(RunEnd { result: Ok(ran.ok().flatten()), prompt: None })
            });
        }

        if self.status.start_refresh() {
            self.requests.track(self.session.status(), TabEvent::Status);
        }
        has_stopped
    }

    fn apply_update(&mut self, update: &Update, history: &History) {
        self.conversation.apply(update);
        let Update::Record(record) = update else { return };
        self.status.invalidate();

        let Event::Prompt { text: prompt, .. } = &record.event else { return };
        // The history gets the journal's text, in which keys are masked.
        if self.outbox.confirm_oldest_sent() {
            history.save(prompt);
        }
        if self.title.is_empty() {
            self.title = text::first_line(prompt, 100);
        }
    }

    fn apply_ready_updates(&mut self, history: &History) {
        let ready: Vec<Update> =
            self.updates.iter_mut().flat_map(Subscription::drain_buffered).collect();
        for update in &ready {
            self.apply_update(update, history);
        }
    }

    fn disconnect(&mut self, reason: impl Display) {
        self.updates = None;
        self.conversation.cut_short();
        self.show_error(reason);
    }

    // Prompts and runs. A prompt that the session does not accept goes back to the editor.

    pub(super) fn set_output_schema(&mut self, schema: Option<Schema>) {
        self.output_schema = schema;
    }

    /// Starts a run, or steers the run that is under way.
    pub(super) fn send(&mut self, text: String) {
        self.apply_pending_autonomy();
        self.close_plan_dialog();
        let mut prompt = self.build_prompt(&text);
        self.outbox.record_sent(text.clone());

        if self.is_busy() {
            let steer = self.session.steer(prompt);
            self.requests.track(steer, |result| TabEvent::Steered { prompt: text, result });
        } else {
            prompt.schema = self.output_schema.take().map(|schema| serde_json::json!(schema));
            self.track_run(self.session.run(prompt), Some(text));
        }
    }

    /// Queues a prompt for after this run. No journal has it yet, so the history saves it.
    pub(super) fn enqueue(&mut self, text: String, project: &Project) {
        self.requests.track(project.mask_secrets(&text), TabEvent::QueuedPromptMasked);
        self.outbox.enqueue(text);
    }

    pub(super) fn has_queued_prompts(&self) -> bool {
        self.outbox.has_queued()
    }

    pub(super) fn edit_last_queued_prompt(&mut self) {
        let last = self.outbox.take_last_queued();
        self.return_to_editor(last);
    }

    /// Puts prompts that will not be sent into the editor, before the draft.
    pub(super) fn return_to_editor(&mut self, prompts: impl IntoIterator<Item = String>) {
        let mut texts: Vec<_> = prompts.into_iter().filter(|prompt| !prompt.is_empty()).collect();
        if texts.is_empty() {
            return;
        }
        if !self.editor.is_empty() {
            texts.push(self.editor.take());
        }
        self.editor.set_text(&texts.join("\n\n"));
    }

    /// The text that quitting would lose. A session that stays open still gets what was sent.
    pub(super) fn unsent_prompts(&self, is_session_open: bool) -> Vec<String> {
        let mut prompts = Vec::new();
        if !is_session_open {
            prompts.extend(self.outbox.sent().cloned());
        }
        prompts.extend(self.outbox.queued().cloned());
        prompts.push(self.editor.text());
        prompts.retain(|prompt| !prompt.is_empty());
        prompts
    }

    pub(super) fn resume_unfinished_run(&mut self) {
        if self.status().is_unfinished && !self.is_busy() {
            self.track_run(self.session.finish(), None);
        }
    }

    pub(super) fn compact(&mut self) {
        self.track_run(self.session.compact(), None);
    }

    fn build_prompt(&mut self, text: &str) -> Prompt {
        let mut prompt = Prompt::from(text);
        prompt.attach_named_skill(self.skills());
        for path in image_paths(text, &self.status().cwd) {
            match troupe_actors::Attachment::image(&path) {
                Ok(_) => prompt.attachments.push(Attachment::ImageFile(path)),
                // The prompt is still sent, since it may be about the broken image.
                Err(error) => self.show_notice(WARN, format!("! Not attached: {error}")),
            }
        }
        prompt
    }

    fn handle_refused_steer(&mut self, prompt: String, fault: Fault, project: &Project) {
        self.outbox.withdraw_sent(&prompt);
        match fault.data {
            FaultKind::NotRunning if self.is_busy() => self.enqueue(prompt, project),
            FaultKind::NotRunning => self.send(prompt),
            _ => {
                self.show_error(fault);
                self.return_to_editor([prompt]);
            }
        }
    }

    fn track_run(
        &mut self,
        run: impl Future<Output = Result<RunOutcome, Fault>> + 'static,
        prompt: Option<String>,
    ) {
        self.runs.start();
        self.requests
            .track(run, |ran| TabEvent::RunEnded(RunEnd { result: ran.map(Some), prompt }));
    }

    /// Returns whether the session is idle, with no queued prompt sent in the run's place.
    fn finish_run(&mut self, RunEnd { result, prompt }: RunEnd<RunOutcome>) -> bool {
        self.status.invalidate();
        let refused_prompt = prompt.and_then(|prompt| self.outbox.take_oldest_sent_if(&prompt));
        let result = match result {
            Ok(ran) => ran.map(|ran| ran.result),
            Err(fault) => {
                self.show_error(fault);
                None
            }
        };

        let outcome = result.as_ref().map(|result| &result.outcome);
        match outcome {
            Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }) => {}
            // A run that never began has no record that says why.
            Some(Outcome::Stopped { message, .. } | Outcome::Failed { message })
                if refused_prompt.is_some() =>
            {
                self.show_error(message)
            }
            _ => {}
        }
        self.return_to_editor(refused_prompt);
        if self.is_busy() {
            return false;
        }

        let is_plan = result.as_ref().is_some_and(|result| result.is_plan);
        if outcome != Some(&Outcome::Done) {
            let queued = self.outbox.take_all_queued();
            self.return_to_editor(queued);
        } else if let Some(next) = self.outbox.take_next_queued() {
            self.send(next);
            return false;
        } else if is_plan && self.autonomy() == Autonomy::ReadOnly {
            self.dialog = Some(Dialog::plan());
        }
        true
    }

    // Autonomy.

    /// The level that the user last chose, even if the session does not have it yet.
    pub(super) fn autonomy(&self) -> Autonomy {
        self.autonomy.pending().unwrap_or(self.status().auto)
    }

    pub(super) fn cycle_autonomy(&mut self, ceiling: Autonomy) {
        let level = self.autonomy.cycle(self.status.get().auto, ceiling);
        if self.is_busy() {
            let delay = tokio::time::sleep(AUTONOMY_DELAY);
            self.requests.track(delay, move |()| TabEvent::AutonomyDelayElapsed(level));
        } else {
            self.apply_pending_autonomy();
        }
    }

    fn apply_pending_autonomy(&mut self) {
        if let Some(requested) = self.autonomy.pending() {
            let request = self.session.set_auto(requested);
            self.requests
                .track(request, move |granted| TabEvent::AutonomySet { requested, granted });
        }
    }

    fn handle_autonomy_set(
        &mut self,
        requested: Autonomy,
        granted: Autonomy,
        project: &mut Project,
    ) {
        self.autonomy.acknowledge(requested);
        self.status.update(|status| status.auto = granted);
        if granted < requested && granted != project.autonomy_ceiling() {
            project.set_autonomy_ceiling(granted);
            let notice = format!("! Your organisation's policy allows no more than {granted}");
            self.show_notice(WARN, notice);
        }
    }

    // Dialogs.

    pub(super) fn has_dialog(&self) -> bool {
        self.dialog.is_some()
    }

    /// The dialog's menu. A dialog never takes the focus from a draft.
    pub(super) fn dialog_menu_unless_drafting(&mut self) -> Option<&mut Menu<Action>> {
        if self.editor.is_empty() { self.dialog.as_mut().map(Dialog::menu_mut) } else { None }
    }

    /// The dialog's choice that `text` stands for, if it is a yes or a no.
    pub(super) fn typed_dialog_answer(&self, text: &str) -> Option<Action> {
        self.dialog.as_ref()?.parse_yes_or_no(text)
    }

    pub(super) fn clear_dialog_text(&mut self) {
        if let Some(dialog) = &mut self.dialog {
            dialog.menu_mut().take_text();
        }
    }

    pub(super) fn close_dialog(&mut self) {
        self.dialog = None;
    }

    pub(super) fn close_plan_dialog(&mut self) {
        self.dialog.take_if(|dialog| dialog.seq().is_none());
    }

    /// Closes a dialog that no longer needs an answer, and opens one for the oldest open request.
    pub(super) fn update_dialog(&mut self) {
        let asks = &self.conversation.asks;
        let is_obsolete =
            |dialog: &mut Dialog| dialog.seq().is_some_and(|seq| !asks.contains_key(&seq));
        if let Some(mut dialog) = self.dialog.take_if(is_obsolete) {
            self.return_to_editor([dialog.menu_mut().take_text()]);
        }

        // The user must be able to read the whole request in the scrollback before answering.
        if self.dialog.is_some() || !self.conversation.is_text_complete() {
            return;
        }
        let Some((&seq, ask)) = self.conversation.asks.first_key_value() else { return };
        self.dialog = Some(match ask.clone() {
            UserAsk::Approval(approval) => {
                self.conversation.show_approval(&approval);
                Dialog::approval(seq, &approval, self.conversation.asks.len())
            }
            UserAsk::Question(question) => {
                let asker = self.conversation.describe_caller(&question.agent, question.call);
                Dialog::question(seq, &question, &asker)
            }
        });
    }

    pub(super) fn answer_approval(&mut self, seq: u64, decision: Decision) {
        self.conversation.asks.remove(&seq);
        self.close_dialog();
        match decision {
            Decision::Allow => self.show_notice(GOOD, "✓ Allowed once"),
            Decision::AllowAlways => self.show_notice(GOOD, "✓ Allowed always, in this session"),
            _ => self.show_notice(WARN, "✗ Not allowed"),
        }
        self.track_request(self.session.approve(seq, decision), |()| Feedback::Nothing);
    }

    pub(super) fn answer_question(&mut self, seq: u64, answer: String) {
        self.conversation.asks.remove(&seq);
        self.close_dialog();
        self.track_request(self.session.respond(seq, Some(answer)), |()| Feedback::Nothing);
    }

    pub(super) fn approve_plan(&mut self, level: Autonomy) {
        self.autonomy.choose(level);
        self.send(PLAN_APPROVAL_PROMPT.into());
    }

    // Commands.

    /// Returns whether the session is between runs, and shows an error if it is not.
    pub(super) fn require_idle(&mut self) -> bool {
        if self.is_busy() {
            self.show_error("Not during a run. Wait for its end, or interrupt it with esc.");
        }
        !self.is_busy()
    }

    pub(super) fn set_model(&mut self, name: String) {
        match name.parse() {
            Ok(model) => self.track_request(self.session.set_model(model), move |()| {
                Feedback::Notice(format!("→ The model is now {name}"))
            }),
            Err(error) => self.show_error(error),
        }
    }

    pub(super) fn stop_job(&mut self, job: JobId) {
        self.track_request(self.session.stop_job(job), |()| Feedback::Nothing);
    }

    /// Shows the rows that `render` makes of the reply to `request`, once that arrives.
    pub(super) fn show_report<T: 'static>(
        &mut self,
        request: impl Future<Output = Result<T, Fault>> + 'static,
        render: fn(T) -> Vec<Row>,
    ) {
        self.track_request(request, move |reply| Feedback::Rows(render(reply)));
    }

    fn track_request<T>(
        &mut self,
        request: impl Future<Output = Result<T, Fault>> + 'static,
        feedback: impl FnOnce(T) -> Feedback + 'static,
    ) {
        self.requests.track(request, |reply| TabEvent::Replied(reply.map(feedback)));
    }

    /// Rewinds to before a prompt, and reads the conversation again into a new tab, which is for
    /// [`replace_with`](Self::replace_with).
    pub(super) fn rewind(
        &mut self,
        number: usize,
        restore: Restore,
    ) -> impl Future<Output = (Result<Rewound, Fault>, Result<Self, Fault>)> + use<> {
        self.updates = None;
        let mut session = self.session.clone();
        // These describe the first opening, and must not be acted on again.
        let opened = Arc::make_mut(&mut session.opened);
        opened.is_running = false;
        opened.warnings.clear();

        let rewound = session.rewind(Some(number), restore);
        async move { (rewound.await, Self::load(session).await) }
    }

    /// Becomes `reopened`, a new tab of the same session, but keeps the draft and the requests.
    pub(super) fn replace_with(&mut self, reopened: Self) {
        let old = std::mem::replace(self, reopened);
        self.editor = old.editor;
        self.requests = old.requests;
        self.skills = old.skills;
        self.output_schema = old.output_schema;
    }

    pub(super) fn show_rewound(&mut self, number: usize, Rewound { prompt, files, .. }: Rewound) {
        if !files.skipped.is_empty() {
            let names = text::list(files.skipped.iter().map(|path| path.display()), 10);
            self.show_error(format!("Ignored or too large, so not restored: {names}"));
        }
        let restored = text::count(files.restored.len(), "file");
        self.show_notice(FAINT, format!("↶ Back to before prompt {number}; {restored} restored"));
        self.return_to_editor([prompt]);
    }

    // Display.

    /// `notice` starts with a symbol and a space.
    pub(super) fn show_notice(&mut self, style: Style, notice: impl Into<String>) {
        self.conversation.add_notice(style, notice);
    }

    pub(super) fn show_error(&mut self, error: impl Display) {
        self.conversation.add_error(error);
    }

    pub(super) fn show_rows(&mut self, rows: Vec<Row>) {
        self.conversation.add_lines(rows);
    }

    /// The prompts that are sent or queued, but not yet part of the conversation.
    pub(super) fn render_pending_prompts(&self, width: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for prompt in self.outbox.sent() {
            rows.push(Row::default());
            rows.extend(prompt_rows(FAINT, prompt, width));
        }
        for prompt in self.outbox.queued_and_saved() {
            rows.push(pending_prompt_row("after this run", prompt, width));
        }
        rows
    }

    pub(super) fn render_editor(&mut self, width: usize, height: usize) -> LiveArea {
        let mut live = LiveArea::default();
        let is_session_waiting = self.dialog.as_ref().is_some_and(|dialog| dialog.seq().is_some());
        if is_session_waiting && !self.editor.is_empty() {
            live.rows.push(row(WARN, "? It waits for your answer. Send or clear this draft."));
        }

        let placeholder = if self.is_busy() {
            "enter steers · tab queues · esc interrupts"
        } else if self.status().is_unfinished {
            "enter goes on with the unfinished run"
        } else if self.title.is_empty() {
            "Describe a task · / commands · @ files"
        } else {
            ""
        };
        live.append(self.editor.render(styled_span(ACCENT, "› "), placeholder, width, height / 2));
        live
    }
}
