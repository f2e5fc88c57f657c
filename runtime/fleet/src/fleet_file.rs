//! Parses a fleet file into a plan, with one task for each row.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use troupe_config::parse_toml;
use troupe_core::limits::{Budget, Dollars};
use troupe_core::{Autonomy, Effort, Schema, ToolMode};

use crate::graph::DependencyGraph;
use crate::rows::{self, MAX_TASKS, Row, Rows};
use crate::template::{self, Template};
use crate::variables::{self, fits_a_variable};
use crate::{FleetError, FleetPlan, FleetTask, PlanIssue};

/// The limit on the total size of all prompts, commands and rows, after the templates are filled.
const MAX_PLAN_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FleetFile {
    concurrency: Option<NonZeroUsize>,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_turns: Option<NonZeroU32>,
    #[serde(default, with = "humantime_serde")]
    max_time: Option<Duration>,
    #[serde(default)]
    defaults: Entry,
    #[serde(default)]
    task: Vec<Spanned<Entry>>,
}

type TextField = Option<Spanned<String>>;

/// A `[[task]]` table, or the `[defaults]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    id: TextField,
    each: TextField,
    prompt: TextField,
    needs: Option<Vec<Spanned<String>>>,
    model: TextField,
    reasoning_effort: Option<Effort>,
    tool_mode: Option<ToolMode>,
    auto: Option<Autonomy>,
    git: TextField,
    commit: TextField,
    cwd: TextField,
    schema: Option<Spanned<serde_json::Value>>,
    verify: TextField,
    attempts: Option<NonZeroU32>,
    worktree: Option<bool>,
    setup: TextField,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_turns: Option<NonZeroU32>,
    #[serde(with = "humantime_serde")]
    max_time: Option<Duration>,
}

impl Entry {
    fn budget(&self) -> Budget {
        budget(self.max_cost, self.max_tokens, self.max_turns, self.max_time)
    }
}

impl FleetPlan {
    /// Reads a fleet file, and the files that it names relative to its folder. The error lists every
    /// issue, with its file and line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FleetError> {
        let path = path.as_ref();
        let source = rows::read_text(path, "the fleet file")?;
        let file: FleetFile = parse_toml(&source).map_err(|error| {
            let (line, problem) = error.into_parts();
            PlanIssue::new(format!("{}, line {line}", path.display()), problem)
        })?;

        let newlines = source.match_indices('\n').map(|(offset, _)| offset).collect();
        let mut reader =
            PlanReader { path, newlines, defaults: &file.defaults, tasks: Vec::new(), bytes: 0 };
        let mut problems = Vec::new();
        for entry in &file.task {
            if let Err(problem) = reader.add_entry(entry) {
                problems.push(problem);
            }
        }
        problems.dedup();

        let budget = budget(file.max_cost, file.max_tokens, file.max_turns, file.max_time);
        let plan =
            Self { concurrency: file.concurrency, budget, tasks: reader.tasks, ..Self::default() };
        if file.task.is_empty() {
            problems.push(PlanIssue::new(
                path.display(),
                "it has no tasks; each is a [[task]] with an id and a prompt",
            ));
        }

        // If some tasks failed to parse, a dependency that matches nothing may still be right.
        if problems.is_empty() {
            problems.extend(DependencyGraph::build(&plan.tasks).err().unwrap_or_default());
        } else {
            problems.extend(DependencyGraph::invalid_tasks(&plan.tasks));
        }
        FleetError::from_issues(problems)?;
        Ok(plan)
    }
}

fn budget(
    cost: Option<Dollars>,
    tokens: Option<NonZeroU64>,
    turns: Option<NonZeroU32>,
    time: Option<Duration>,
) -> Budget {
    let mut budget = Budget::default();
    budget.cost = cost;
    budget.tokens = tokens;
    budget.turns = turns;
    budget.time = time;
    budget
}

/// The fields of an entry that may contain `{{column}}`.
struct EntryTemplates {
    id: Template,
    prompt: Template,
    needs: Vec<Template>,
    /// The model's template, and its place for errors.
    model: Option<(Template, String)>,
    cwd: Option<Template>,
    git: Option<Template>,
    commit: Option<Template>,
}

impl EntryTemplates {
    /// Lists the columns that any of the templates uses.
    fn columns(&self) -> Vec<usize> {
        let mut templates = vec![&self.id, &self.prompt];
        templates.extend(&self.needs);
        templates.extend([&self.cwd, &self.git, &self.commit].into_iter().flatten());
        templates.extend(self.model.iter().map(|(model, _)| model));
        templates.into_iter().flat_map(Template::columns).collect()
    }

    /// Returns `common` with the templates filled from `row`.
    fn fill(&self, common: &FleetTask, row: &Row) -> Result<FleetTask, PlanIssue> {
        let mut task = common.clone();
        task.id = self.id.fill(row);
        task.prompt = self.prompt.fill(row);
        task.needs = self.needs.iter().map(|need| need.fill_pattern(row)).collect();
        // A row may leave its dependency blank.
        task.needs.retain(|need| !need.is_exact() || !need.prefix().is_empty());
        task.cwd = self.cwd.as_ref().map(|cwd| cwd.fill(row).into());
        task.git = self.git.as_ref().map(|git| git.fill(row).trim().into());
        task.commit = self.commit.as_ref().map(|commit| commit.fill(row).trim().into());
        if let Some((model, place)) = &self.model {
            task.model =
                Some(model.fill(row).parse().map_err(|error| PlanIssue::new(place, error))?);
        }
        Ok(task)
    }
}

/// Turns the entries of one fleet file into tasks.
struct PlanReader<'a> {
    path: &'a Path,
    /// The offset of each newline in the file, for line numbers.
    newlines: Vec<usize>,
    defaults: &'a Entry,
    tasks: Vec<FleetTask>,
    /// The size of `tasks`, as [`MAX_PLAN_BYTES`] counts it.
    bytes: usize,
}

impl PlanReader<'_> {
    fn place<T>(&self, value: &Spanned<T>) -> String {
        let line = 1 + self.newlines.partition_point(|&newline| newline < value.span().start);
        format!("{}, line {line}", self.path.display())
    }

    /// Resolves `name` against the fleet file's folder.
    fn resolve_path(&self, name: &str) -> PathBuf {
        self.path.parent().unwrap_or("".as_ref()).join(name)
    }

    /// Returns a text field of `entry`, or else its default. An empty string unsets the default.
    fn text_field<'a>(
        &'a self,
        entry: &'a Entry,
        field: fn(&Entry) -> &TextField,
    ) -> Option<&'a Spanned<String>> {
        let value = field(entry).as_ref().or(field(self.defaults).as_ref())?;
        (!value.get_ref().trim().is_empty()).then_some(value)
    }

    /// Adds the tasks of one entry: one for each row, or a single task if the entry has no `each`.
    fn add_entry(&mut self, spanned: &Spanned<Entry>) -> Result<(), PlanIssue> {
        let entry = spanned.get_ref();
        let required = |name, field| {
            self.text_field(entry, field).ok_or_else(|| {
                PlanIssue::new(self.place(spanned), format!("this task has no `{name}`"))
            })
        };
        let id = required("id", |entry| &entry.id)?;
        let prompt = required("prompt", |entry| &entry.prompt)?;
        let place = self.place(id);

        let rows = match self.text_field(entry, |entry| &entry.each) {
            Some(each) => Some(Rows::load(&self.resolve_path(each.get_ref()), &self.place(each))?),
            None => None,
        };
        let rows = rows.as_ref();
        let templates = self.parse_templates(entry, id, prompt, rows)?;

        let verify = self.text_field(entry, |entry| &entry.verify);
        let setup = self.text_field(entry, |entry| &entry.setup);
        let mut variable_columns = Vec::new();
        for command in [verify, setup].into_iter().flatten() {
            variable_columns.extend(self.variable_columns(command, rows)?);
        }

        let mut common = self.common_fields(entry)?;
        common.verify = verify.map(|command| command.get_ref().clone());
        common.setup = setup.map(|command| command.get_ref().clone());

        // A setup from `[defaults]` is allowed on a task with no worktree.
        let has_worktree = common.worktree || templates.git.is_some();
        if let Some(setup) = setup
            && entry.setup.is_some()
            && !has_worktree
        {
            let problem = "`setup` prepares a worktree; add `worktree = true`";
            return Err(PlanIssue::new(self.place(setup), problem));
        }
        let has_many_rows = rows.is_some_and(|rows| rows.rows.len() > 1);
        if has_many_rows && templates.id.columns().next().is_none() {
            let problem =
                "every row would have this same id; put a column in it, as in \"fix-{{name}}\"";
            return Err(PlanIssue::new(place, problem));
        }

        let Some(rows) = rows else {
            return self.add_task(templates.fill(&common, &Row::default())?, place);
        };
        let template_columns = templates.columns();
        for row in &rows.rows {
            check_row(rows, row, &templates.id, &template_columns, &variable_columns)?;
            let mut task = templates.fill(&common, row)?;
            for (&column, cell) in &row.cells {
                task.row.push((rows.columns[column].clone(), cell.clone()));
            }
            self.add_task(task, format!("{place} ({})", rows.place(row.line)))?;
        }
        Ok(())
    }

    fn parse_templates(
        &self,
        entry: &Entry,
        id: &Spanned<String>,
        prompt: &Spanned<String>,
        rows: Option<&Rows>,
    ) -> Result<EntryTemplates, PlanIssue> {
        let parse = |source: &Spanned<String>| {
            Template::parse(source.get_ref(), rows)
                .map_err(|problem| PlanIssue::new(self.place(source), problem))
        };
        let parse_optional = |field| self.text_field(entry, field).map(parse).transpose();
        let needs = entry.needs.as_ref().or(self.defaults.needs.as_ref());

        Ok(EntryTemplates {
            id: parse(id)?,
            prompt: parse(prompt)?,
            needs: needs.into_iter().flatten().map(parse).collect::<Result<_, _>>()?,
            model: match self.text_field(entry, |entry| &entry.model) {
                Some(model) => Some((parse(model)?, self.place(model))),
                None => None,
            },
            cwd: parse_optional(|entry| &entry.cwd)?,
            git: parse_optional(|entry| &entry.git)?,
            commit: parse_optional(|entry| &entry.commit)?,
        })
    }

    /// Returns a task with the fields that are the same for every row of `entry`.
    fn common_fields(&self, entry: &Entry) -> Result<FleetTask, PlanIssue> {
        let schema = match entry.schema.as_ref().or(self.defaults.schema.as_ref()) {
            Some(given) if given.get_ref() != "" => Some(self.schema(given)?),
            _ => None,
        };
        Ok(FleetTask {
            effort: entry.reasoning_effort.or(self.defaults.reasoning_effort),
            tool_mode: entry.tool_mode.or(self.defaults.tool_mode),
            auto: entry.auto.or(self.defaults.auto),
            budget: entry.budget().or(self.defaults.budget()),
            schema,
            attempts: entry.attempts.or(self.defaults.attempts),
            worktree: entry.worktree.or(self.defaults.worktree).unwrap_or(false),
            ..FleetTask::default()
        })
    }

    /// A schema is a table, or the name of a JSON file.
    fn schema(&self, given: &Spanned<serde_json::Value>) -> Result<Schema, PlanIssue> {
        let place = self.place(given);
        let Some(path) = given.get_ref().as_str().map(|name| self.resolve_path(name)) else {
            return Schema::new(given.get_ref().clone())
                .map_err(|error| PlanIssue::new(place, error));
        };
        rows::read_text(&path, &place)?
            .parse()
            .map_err(|error| PlanIssue::new(path.display(), error))
    }

    /// Lists the columns that `command` reads as variables.
    fn variable_columns(
        &self,
        command: &Spanned<String>,
        rows: Option<&Rows>,
    ) -> Result<Vec<usize>, PlanIssue> {
        let issue = |problem| PlanIssue::new(self.place(command), problem);
        if let Some(name) =
            rows.and_then(|rows| template::find_placeholder(command.get_ref(), rows))
        {
            let variable = variables::column_key(name);
            return Err(issue(format!(
                "a row's text is never spliced into a command; for `{{{{{name}}}}}` write \"$ROW_{variable}\""
            )));
        }
        let column = |name| match rows {
            Some(rows) => rows.column(name).ok_or_else(|| {
                issue(format!("`$ROW_{name}`: {}", rows.describe_missing_column(name)))
            }),
            None => Err(issue(format!("`$ROW_{name}`: the task has no `each` to take it from"))),
        };
        variables::row_variables_in(command.get_ref()).map(column).collect()
    }

    /// Checks `task`, which was defined at `source`, and adds it to the plan.
    fn add_task(&mut self, mut task: FleetTask, source: String) -> Result<(), PlanIssue> {
        task.source = Some(source);
        task.validate_git_source().map_err(|problem| PlanIssue::new(task.location(), problem))?;

        let texts = [&task.prompt].into_iter().chain(&task.verify).chain(&task.setup);
        let cells = task.row.iter().flat_map(|(name, value)| [name, value]);
        self.bytes += texts.chain(cells).map(String::len).sum::<usize>();
        if self.tasks.len() == MAX_TASKS {
            let problem = format!("a fleet has {MAX_TASKS} tasks at most");
            return Err(PlanIssue::new(self.path.display(), problem));
        }
        if self.bytes > MAX_PLAN_BYTES {
            let problem = format!("its prompts and rows come to over {} MiB", MAX_PLAN_BYTES >> 20);
            return Err(PlanIssue::new(self.path.display(), problem));
        }

        self.tasks.push(task);
        Ok(())
    }
}

/// Checks that `row` has a usable value in each column that templates or variables read.
fn check_row(
    rows: &Rows,
    row: &Row,
    id: &Template,
    used: &[usize],
    variables: &[usize],
) -> Result<(), PlanIssue> {
    let issue = |column: usize, problem| {
        Err(PlanIssue::new(rows.place(row.line), format!("`{}` {problem}", rows.columns[column])))
    };

    for &column in used.iter().chain(variables) {
        if row.cell(column).is_none() {
            return issue(column, "is missing from this row");
        }
    }
    for column in id.columns() {
        if row.cell(column) == Some("") {
            return issue(column, "is empty, and the task's id is made from it");
        }
    }
    for &column in variables {
        if !row.cell(column).is_some_and(fits_a_variable) {
            return issue(
                column,
                "cannot be a variable, since it is over 100,000 bytes or holds a NUL",
            );
        }
    }
    Ok(())
}
