//! A fleet file, read into a plan with one task for each row.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use troupe_config::parse_toml;
use troupe_core::limits::{Budget, Dollars};
use troupe_core::{Autonomy, Effort, Schema, ToolMode};

use crate::graph::Graph;
use crate::plan::fits_a_variable;
use crate::rows::{
    MAX_TASKS, Row, Rows, {self},
};
use crate::template::{
    Template, {self},
};
use crate::{FleetError, FleetPlan, FleetTask, Problem};

/// Of all prompts, commands and rows together, once they are filled in.
const MAX_PLAN_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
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

type Text = Option<Spanned<String>>;

/// A `[[task]]`, or the `[defaults]` of them all.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    id: Text,
    each: Text,
    prompt: Text,
    needs: Option<Vec<Spanned<String>>>,
    model: Text,
    reasoning_effort: Option<Effort>,
    tool_mode: Option<ToolMode>,
    auto: Option<Autonomy>,
    git: Text,
    commit: Text,
    cwd: Text,
    schema: Option<Spanned<serde_json::Value>>,
    verify: Text,
    attempts: Option<NonZeroU32>,
    worktree: Option<bool>,
    setup: Text,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_turns: Option<NonZeroU32>,
    #[serde(with = "humantime_serde")]
    max_time: Option<Duration>,
}

impl FleetPlan {
    /// Reads a fleet file and the files that it names, which are found from its folder. The error lists
    /// all that is wrong, with files and lines.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FleetError> {
        let path = path.as_ref();
        let source = rows::read_text(path, "the fleet file")?;
        let file: File = parse_toml(&source).map_err(|error| {
            let (line, problem) = error.into_parts();
            Problem::new(format!("{}, line {line}", path.display()), problem)
        })?;
        let newlines = source.match_indices('\n').map(|(at, _)| at).collect();
        let mut reading =
            Reading { path, newlines, defaults: &file.defaults, tasks: Vec::new(), bytes: 0 };
        let mut problems =
            Vec::from_iter(file.task.iter().filter_map(|entry| reading.add(entry).err()));
        problems.dedup();
        let budget = budget(file.max_cost, file.max_tokens, file.max_turns, file.max_time);
        let plan =
            Self { concurrency: file.concurrency, budget, tasks: reading.tasks, ..Self::default() };
        if file.task.is_empty() {
            problems.push(Problem::new(
                path.display(),
                "it has no tasks; each is a [[task]] with an id and a prompt",
            ));
        }
        // With some tasks unread, a need that names nothing may be right.
        let is_whole = problems.is_empty();
        problems.extend(if is_whole {
            Graph::of(&plan.tasks).err().unwrap_or_default()
        } else {
            Graph::bad_ids(&plan.tasks)
        });
        FleetError::unless_empty(problems).map(|()| plan)
    }
}

fn budget(
    cost: Option<Dollars>,
    tokens: Option<NonZeroU64>,
    turns: Option<NonZeroU32>,
    time: Option<Duration>,
) -> Budget {
    let mut budget = Budget::default();
    (budget.cost, budget.tokens, budget.turns, budget.time) = (cost, tokens, turns, time);
    budget
}

struct Reading<'a> {
    path: &'a Path,
    newlines: Vec<usize>,
    defaults: &'a Entry,
    tasks: Vec<FleetTask>,
    bytes: usize,
}

impl Reading<'_> {
    fn place<T>(&self, value: &Spanned<T>) -> String {
        let line = 1 + self.newlines.partition_point(|&newline| newline < value.span().start);
        format!("{}, line {line}", self.path.display())
    }

    fn beside(&self, name: &str) -> std::path::PathBuf {
        self.path.parent().unwrap_or("".as_ref()).join(name)
    }

    /// Adds the tasks of one entry.
    fn add(&mut self, spanned: &Spanned<Entry>) -> Result<(), Problem> {
        let (entry, defaults) = (spanned.get_ref(), self.defaults);
        // An empty string takes a default back.
        let text = |field: fn(&Entry) -> &Text| {
            field(entry)
                .as_ref()
                .or(field(defaults).as_ref())
                .filter(|it| !it.get_ref().trim().is_empty())
        };
        let required = |name, field| {
            text(field).ok_or_else(|| {
                Problem::new(self.place(spanned), format!("this task has no `{name}`"))
            })
        };
        let (id, prompt) = (required("id", |it| &it.id)?, required("prompt", |it| &it.prompt)?);
        let rows = text(|it| &it.each)
            .map(|each| Rows::load(&self.beside(each.get_ref()), &self.place(each)));
        let rows = rows.transpose()?;
        let parse = |source: &Spanned<String>| {
            Template::parse(source.get_ref(), rows.as_ref())
                .map_err(|problem| Problem::new(self.place(source), problem))
        };
        let place = self.place(id);
        let (id, prompt) = (parse(id)?, parse(prompt)?);
        let needs = entry.needs.as_ref().or(defaults.needs.as_ref()).into_iter().flatten();
        let needs = needs.map(parse).collect::<Result<Vec<_>, _>>()?;
        let model = text(|it| &it.model)
            .map(|it| parse(it).map(|model| (model, self.place(it))))
            .transpose()?;
        let cwd = text(|it| &it.cwd).map(parse).transpose()?;
        let git = text(|it| &it.git).map(parse).transpose()?;
        let commit = text(|it| &it.commit).map(parse).transpose()?;
        let commands = [text(|it| &it.verify), text(|it| &it.setup)];
        let mut variables = Vec::new();
        for command in commands.iter().flatten() {
            variables.extend(self.columns_of(command, rows.as_ref())?);
        }
        let mut common = self.common(entry)?;
        [common.verify, common.setup] =
            commands.map(|command| command.map(|it| it.get_ref().clone()));
        if let (Some(setup), false) =
            (entry.setup.as_ref().and(commands[1]), common.worktree || git.is_some())
        {
            return Err(Problem::new(
                self.place(setup),
                "`setup` prepares a worktree; add `worktree = true`",
            ));
        } else if rows.as_ref().is_some_and(|rows| rows.rows.len() > 1)
            && id.columns().next().is_none()
        {
            return Err(Problem::new(
                place,
                "every row would have this same id; put a column in it, as in \"fix-{{name}}\"",
            ));
        }

        let templates = [&id, &prompt]
            .into_iter()
            .chain(&needs)
            .chain([&cwd, &git, &commit].into_iter().flatten())
            .chain(model.iter().map(|it| &it.0));
        let used = Vec::from_iter(templates.flat_map(Template::columns));
        let single = [Row::default()];
        for row in rows.as_ref().map_or(&single[..], |rows| &rows.rows) {
            let mut task =
                FleetTask { id: id.fill(row), prompt: prompt.fill(row), ..common.clone() };
            task.needs = needs.iter().map(|need| need.need(row)).collect();
            // A row may leave its need blank.
            task.needs.retain(|need| !need.is_exact() || !need.stem().is_empty());
            task.cwd = cwd.as_ref().map(|cwd| cwd.fill(row).into());
            [task.git, task.commit] =
                [&git, &commit].map(|it| it.as_ref().map(|it| it.fill(row).trim().into()));
            task.source = Some(place.clone());
            if let Some(rows) = &rows {
                check_row(rows, row, &id, &used, &variables)?;
                task.row = row
                    .cells
                    .iter()
                    .map(|(&at, cell)| (rows.columns[at].clone(), cell.clone()))
                    .collect();
                task.source = Some(format!("{place} ({})", rows.place(row.line)));
            }
            if let Some((model, place)) = &model {
                task.model =
                    Some(model.fill(row).parse().map_err(|error| Problem::new(place, error))?);
            }
            task.check_origin().map_err(|problem| Problem::new(task.place(), problem))?;
            self.keep(task)?;
        }
        Ok(())
    }

    /// What all the rows of `entry` have alike.
    fn common(&self, entry: &Entry) -> Result<FleetTask, Problem> {
        let limits = |it: &Entry| budget(it.max_cost, it.max_tokens, it.max_turns, it.max_time);
        let schema = entry.schema.as_ref().or(self.defaults.schema.as_ref());
        Ok(FleetTask {
            effort: entry.reasoning_effort.or(self.defaults.reasoning_effort),
            tool_mode: entry.tool_mode.or(self.defaults.tool_mode),
            auto: entry.auto.or(self.defaults.auto),
            budget: limits(entry).or(limits(self.defaults)),
            schema: schema.filter(|it| it.get_ref() != "").map(|it| self.schema(it)).transpose()?,
            attempts: entry.attempts.or(self.defaults.attempts),
            worktree: entry.worktree.or(self.defaults.worktree).unwrap_or(false),
            ..FleetTask::default()
        })
    }

    /// A schema is a table, or the name of a JSON file.
    fn schema(&self, given: &Spanned<serde_json::Value>) -> Result<Schema, Problem> {
        let place = self.place(given);
        let Some(path) = given.get_ref().as_str().map(|name| self.beside(name)) else {
            return Schema::new(given.get_ref().clone())
                .map_err(|error| Problem::new(place, error));
        };
        rows::read_text(&path, &place)?.parse().map_err(|error| Problem::new(path.display(), error))
    }

    /// The columns that a command takes as variables.
    fn columns_of(
        &self,
        command: &Spanned<String>,
        rows: Option<&Rows>,
    ) -> Result<Vec<usize>, Problem> {
        let wrong = |problem| Problem::new(self.place(command), problem);
        if let Some(name) = rows.and_then(|rows| template::spliced(command.get_ref(), rows)) {
            let variable = rows::key(name);
            return Err(wrong(format!(
                "a row's text is never spliced into a command; for `{{{{{name}}}}}` write \"$ROW_{variable}\""
            )));
        }
        let column = |name| match rows {
            Some(rows) => rows
                .column(name)
                .ok_or_else(|| wrong(format!("`$ROW_{name}`: {}", rows.lacks(name)))),
            None => Err(wrong(format!("`$ROW_{name}`: the task has no `each` to take it from"))),
        };
        template::variables(command.get_ref()).map(column).collect()
    }

    fn keep(&mut self, task: FleetTask) -> Result<(), Problem> {
        let texts = [&task.prompt].into_iter().chain(&task.verify).chain(&task.setup);
        self.bytes += texts
            .chain(task.row.iter().flat_map(|(name, value)| [name, value]))
            .map(String::len)
            .sum::<usize>();
        let problem = match self.tasks.len() {
            MAX_TASKS => format!("a fleet has {MAX_TASKS} tasks at most"),
            _ if self.bytes > MAX_PLAN_BYTES => {
                format!("its prompts and rows come to over {} MiB", MAX_PLAN_BYTES >> 20)
            }
            _ => {
                self.tasks.push(task);
                return Ok(());
            }
        };
        Err(Problem::new(self.path.display(), problem))
    }
}

fn check_row(
    rows: &Rows,
    row: &Row,
    id: &Template,
    used: &[usize],
    variables: &[usize],
) -> Result<(), Problem> {
    let wrong = |column: usize, problem| {
        Err(Problem::new(rows.place(row.line), format!("`{}` {problem}", rows.columns[column])))
    };
    if let Some(&column) = used.iter().chain(variables).find(|&&column| row.cell(column).is_none())
    {
        wrong(column, "is missing from this row")
    } else if let Some(column) = id.columns().find(|&column| row.cell(column) == Some("")) {
        wrong(column, "is empty, and the task's id is made from it")
    } else if let Some(&column) =
        variables.iter().find(|&&column| !row.cell(column).is_some_and(fits_a_variable))
    {
        wrong(column, "cannot be a variable, since it is over 100,000 bytes or holds a NUL")
    } else {
        Ok(())
    }
}
