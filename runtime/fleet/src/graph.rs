//! The dependency graph of a plan. Tasks with the same dependency pattern share one group of the tasks
//! that it matches, so a thousand tasks that each need another thousand cost two thousand edges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use troupe_core::text;

use crate::{DependencyPattern, FleetTask, PlanIssue};

const MAX_ID_CHARS: usize = 200;
/// The most ids that may be compared with patterns, over the whole plan.
const MAX_COMPARISONS: usize = 20_000_000;
/// A suggestion compares every id, so only the first few unknown dependencies get one.
const MAX_SUGGESTIONS: usize = 20;

/// Tasks are identified by their index in the plan.
#[derive(Default)]
pub(crate) struct DependencyGraph {
    pub(crate) groups: Vec<Group>,
    /// For each task, the groups that it needs.
    pub(crate) needs: Vec<Vec<usize>>,
    /// For each task, the groups that it is a member of.
    pub(crate) member_of: Vec<Vec<usize>>,
}

/// The tasks that one pattern matches, and the tasks that have the pattern.
pub(crate) struct Group {
    pub(crate) members: Vec<usize>,
    pub(crate) needed_by: Vec<usize>,
}

/// Counts the dependencies that are not done yet.
#[derive(Default)]
pub(crate) struct UnmetCounts {
    /// For each group, how many of its members are not done.
    members: Vec<usize>,
    /// For each task, how many of the groups that it needs are not done.
    groups: Vec<usize>,
}

impl DependencyGraph {
    /// Builds the graph, or lists the invalid ids, unknown dependencies and any cycle.
    pub(crate) fn build(tasks: &[FleetTask]) -> Result<Self, Vec<PlanIssue>> {
        let mut problems = Self::invalid_tasks(tasks);
        let ids = BTreeMap::from_iter(
            tasks.iter().enumerate().map(|(index, task)| (task.id.as_str(), index)),
        );
        let none = vec![Vec::new(); tasks.len()];
        let mut graph = Self { groups: Vec::new(), needs: none.clone(), member_of: none };
        let mut known = HashMap::new();
        let mut comparisons = 0;

        for (index, task) in tasks.iter().enumerate() {
            for need in &task.needs {
                // A pattern never matches its own task, which therefore needs a separate group.
                let own = (!need.is_exact() && need.matches(&task.id)).then_some(index);
                let group = *known.entry((need, own)).or_insert_with(|| {
                    let mut members = matching_tasks(&ids, need, &mut comparisons);
                    members.retain(|&member| Some(member) != own);
                    if members.is_empty() {
                        let ids = ids.keys().copied().filter(|_| problems.len() < MAX_SUGGESTIONS);
                        problems.push(unknown_dependency(
                            task,
                            need,
                            text::nearest(&need.to_string(), ids),
                        ));
                    }
                    graph.add_group(members)
                });
                graph.groups[group].needed_by.push(index);
                graph.needs[index].push(group);
                if comparisons > MAX_COMPARISONS {
                    let problem = "there are too many `needs` to resolve; have tasks share a pattern, or start each with plain text";
                    return Err(vec![PlanIssue::new(task.location(), problem)]);
                }
            }
        }

        problems.extend(graph.find_cycle(tasks));
        if problems.is_empty() { Ok(graph) } else { Err(problems) }
    }

    /// Lists the tasks whose id is invalid or taken, or whose prompt is empty.
    pub(crate) fn invalid_tasks(tasks: &[FleetTask]) -> Vec<PlanIssue> {
        let mut first_with_id = HashMap::new();
        let mut problems = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            let id = &task.id;
            let first = *first_with_id.entry(id).or_insert(index);
            let problem = if text::head(id, MAX_ID_CHARS) != id || id.trim().is_empty() {
                format!("an id has 1 to {MAX_ID_CHARS} characters")
            } else if first != index {
                format!("the id `{id}` is taken, by {}", tasks[first].location())
            } else if task.prompt.trim().is_empty() {
                format!("the prompt of `{id}` is empty")
            } else {
                continue;
            };
            problems.push(PlanIssue::new(task.location(), problem));
        }
        problems
    }

    /// Lists the tasks that `task` needs, in the plan's order.
    pub(crate) fn dependencies(&self, task: usize) -> Vec<usize> {
        let mut all = Vec::from_iter(self.needed_members(task));
        all.sort_unstable();
        all.dedup();
        all
    }

    fn needed_members(&self, task: usize) -> impl Iterator<Item = usize> {
        self.needs[task].iter().flat_map(|&group| &self.groups[group].members).copied()
    }

    /// Returns the counts before any task is done, and the tasks that need nothing.
    pub(crate) fn initial_counts(&self) -> (UnmetCounts, Vec<usize>) {
        let members = Vec::from_iter(self.groups.iter().map(|group| group.members.len()));
        let groups = Vec::from_iter(
            self.needs
                .iter()
                .map(|needs| needs.iter().filter(|&&group| members[group] > 0).count()),
        );
        let free = (0..groups.len()).filter(|&task| groups[task] == 0).collect();
        (UnmetCounts { members, groups }, free)
    }

    /// Records that `task` is done, and returns the tasks whose dependencies are now all done.
    pub(crate) fn mark_done(&self, unmet: &mut UnmetCounts, task: usize) -> Vec<usize> {
        let mut unblocked = Vec::new();
        for &group in &self.member_of[task] {
            if !count_down(&mut unmet.members[group]) {
                continue;
            }
            for &dependent in &self.groups[group].needed_by {
                if count_down(&mut unmet.groups[dependent]) {
                    unblocked.push(dependent);
                }
            }
        }
        unblocked
    }

    fn add_group(&mut self, members: Vec<usize>) -> usize {
        for &member in &members {
            self.member_of[member].push(self.groups.len());
        }
        self.groups.push(Group { members, needed_by: Vec::new() });
        self.groups.len() - 1
    }

    fn find_cycle(&self, tasks: &[FleetTask]) -> Option<PlanIssue> {
        let (mut unmet, mut free) = self.initial_counts();
        while let Some(task) = free.pop() {
            free.extend(self.mark_done(&mut unmet, task));
        }

        // Each remaining task needs another remaining task, so following them must lead to a cycle.
        let is_left = |task: &usize| unmet.groups[*task] > 0;
        let mut path = Vec::new();
        let mut positions = HashMap::new();
        let mut task = (0..tasks.len()).find(is_left)?;
        while !positions.contains_key(&task) {
            positions.insert(task, path.len());
            path.push(task);
            task = self.needed_members(task).find(is_left)?;
        }

        let cycle = &path[positions[&task]..];
        let names =
            Vec::from_iter(cycle.iter().take(10).map(|&member| format!("`{}`", tasks[member].id)));
        let gap = if cycle.len() > names.len() { " needs …" } else { "" };
        let problem =
            format!("there is a cycle: {}{gap} needs `{}`", names.join(" needs "), tasks[task].id);
        Some(PlanIssue::new(tasks[task].location(), problem))
    }
}

/// Lists the tasks that `pattern` matches, and adds the number of ids examined to `comparisons`.
fn matching_tasks(
    ids: &BTreeMap<&str, usize>,
    pattern: &DependencyPattern,
    comparisons: &mut usize,
) -> Vec<usize> {
    let prefix = pattern.prefix();
    let mut matches = Vec::new();
    for (id, &task) in ids.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)) {
        if !id.starts_with(prefix) {
            break;
        }
        *comparisons += 1;
        if pattern.matches(id) {
            matches.push(task);
        }
        if pattern.is_exact() {
            break;
        }
    }
    matches
}

/// Decrements `count`, and returns whether it has just reached zero.
fn count_down(count: &mut usize) -> bool {
    let was_one = *count == 1;
    *count = count.saturating_sub(1);
    was_one
}

fn unknown_dependency(
    task: &FleetTask,
    need: &DependencyPattern,
    suggestion: Option<&str>,
) -> PlanIssue {
    let hint = suggestion.map(|id| format!("; did you mean `{id}`?")).unwrap_or_default();
    let need = text::first_line(&need.to_string(), MAX_ID_CHARS);
    PlanIssue::new(
        task.location(),
        format!("`{}` needs `{need}`, which names no other task{hint}", task.id),
    )
}
