//! Which tasks need which. Tasks with the same need share one group of those that it names, so a
//! thousand that each need another thousand cost two thousand links.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use troupe_core::text;

use crate::{FleetTask, Need, Problem};

const MAX_ID_CHARS: usize = 200;
/// Ids looked at for all needs together.
const MAX_COMPARISONS: usize = 20_000_000;
/// A suggestion looks at every id, so only the first few unknown needs get one.
const SUGGESTIONS: usize = 20;

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) groups: Vec<Group>,
    /// For each task, the groups that it needs, and those that it is in.
    pub(crate) needs: Vec<Vec<usize>>,
    pub(crate) member_of: Vec<Vec<usize>>,
}

pub(crate) struct Group {
    pub(crate) members: Vec<usize>,
    pub(crate) needed_by: Vec<usize>,
}

/// How much of a graph is not done yet.
#[derive(Default)]
pub(crate) struct Unmet {
    members: Vec<usize>,
    groups: Vec<usize>,
}

impl Graph {
    pub(crate) fn of(tasks: &[FleetTask]) -> Result<Self, Vec<Problem>> {
        let mut problems = Self::bad_ids(tasks);
        let ids = BTreeMap::from_iter(
            tasks.iter().enumerate().map(|(index, task)| (task.id.as_str(), index)),
        );
        let none = vec![Vec::new(); tasks.len()];
        let mut graph = Self { groups: Vec::new(), needs: none.clone(), member_of: none };
        let (mut known, mut comparisons) = (HashMap::new(), 0);
        for (index, task) in tasks.iter().enumerate() {
            for need in &task.needs {
                // A pattern never names its own task, which then has a group to itself.
                let own = (!need.is_exact() && need.names(&task.id)).then_some(index);
                let group = *known.entry((need, own)).or_insert_with(|| {
                    let from =
                        ids.range::<str, _>((Bound::Included(need.stem()), Bound::Unbounded));
                    let near = from.take_while(|(id, _)| id.starts_with(need.stem()));
                    let near = near
                        .take(if need.is_exact() { 1 } else { usize::MAX })
                        .inspect(|_| comparisons += 1);
                    let named = near
                        .filter(|&(id, &it)| Some(it) != own && need.names(id))
                        .map(|(_, &it)| it);
                    let members = Vec::from_iter(named);
                    if members.is_empty() {
                        let ids = ids.keys().copied().filter(|_| problems.len() < SUGGESTIONS);
                        problems.push(unknown(task, need, text::nearest(&need.to_string(), ids)));
                    }
                    graph.add_group(members)
                });
                graph.groups[group].needed_by.push(index);
                graph.needs[index].push(group);
                if comparisons > MAX_COMPARISONS {
                    let problem = "the needs are too many to work out; have tasks share a pattern, or start each with plain text";
                    return Err(vec![Problem::new(task.place(), problem)]);
                }
            }
        }
        problems.extend(graph.cycle(tasks));
        if problems.is_empty() { Ok(graph) } else { Err(problems) }
    }

    pub(crate) fn bad_ids(tasks: &[FleetTask]) -> Vec<Problem> {
        let mut seen = HashMap::new();
        let problems = tasks.iter().filter_map(|task| {
            let (id, first) = (&task.id, *seen.entry(&task.id).or_insert(task));
            let problem = match text::head(id, MAX_ID_CHARS) {
                head if head != id || id.trim().is_empty() => {
                    format!("an id has 1 to {MAX_ID_CHARS} characters")
                }
                _ if !std::ptr::eq(first, task) => {
                    format!("the id `{id}` is taken, by {}", first.place())
                }
                _ if task.prompt.trim().is_empty() => format!("the prompt of `{id}` is empty"),
                _ => return None,
            };
            Some(Problem::new(task.place(), problem))
        });
        problems.collect()
    }

    /// The tasks that `task` needs, in the plan's order.
    pub(crate) fn needed_by(&self, task: usize) -> Vec<usize> {
        let mut all = Vec::from_iter(
            self.needs[task].iter().flat_map(|&it| &self.groups[it].members).copied(),
        );
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Everything, and the tasks that need nothing.
    pub(crate) fn unmet(&self) -> (Unmet, Vec<usize>) {
        let members = Vec::from_iter(self.groups.iter().map(|group| group.members.len()));
        let groups = Vec::from_iter(
            self.needs.iter().map(|needs| needs.iter().filter(|&&it| members[it] > 0).count()),
        );
        let free = (0..groups.len()).filter(|&task| groups[task] == 0).collect();
        (Unmet { members, groups }, free)
    }

    /// Notes that `task` is done, and gives the tasks that now need nothing.
    pub(crate) fn meet(&self, unmet: &mut Unmet, task: usize) -> Vec<usize> {
        let count_down = |count: &mut usize| std::mem::replace(count, count.saturating_sub(1)) == 1;
        let met =
            self.member_of[task].iter().filter(|&&group| count_down(&mut unmet.members[group]));
        let waiting = met.flat_map(|&group| &self.groups[group].needed_by).copied();
        waiting.filter(|&task| count_down(&mut unmet.groups[task])).collect()
    }

    fn add_group(&mut self, members: Vec<usize>) -> usize {
        members.iter().for_each(|&member| self.member_of[member].push(self.groups.len()));
        self.groups.push(Group { members, needed_by: Vec::new() });
        self.groups.len() - 1
    }

    fn cycle(&self, tasks: &[FleetTask]) -> Option<Problem> {
        let (mut unmet, mut free) = self.unmet();
        while let Some(task) = free.pop() {
            free.extend(self.meet(&mut unmet, task));
        }
        // Each task that is left needs another that is, so following them must come round.
        let is_left = |task: &usize| unmet.groups[*task] > 0;
        let (mut path, mut places) = (Vec::new(), HashMap::new());
        let mut task = (0..tasks.len()).find(is_left)?;
        while *places.entry(task).or_insert(path.len()) == path.len() {
            path.push(task);
            task = self.needs[task]
                .iter()
                .flat_map(|&it| &self.groups[it].members)
                .copied()
                .find(is_left)?;
        }
        let ring = &path[places[&task]..];
        let names = Vec::from_iter(ring.iter().take(10).map(|&it| format!("`{}`", tasks[it].id)));
        let gap = if ring.len() > names.len() { " needs …" } else { "" };
        let problem =
            format!("there is a cycle: {}{gap} needs `{}`", names.join(" needs "), tasks[task].id);
        Some(Problem::new(tasks[task].place(), problem))
    }
}

fn unknown(task: &FleetTask, need: &Need, meant: Option<&str>) -> Problem {
    let hint = meant.map(|id| format!("; did you mean `{id}`?")).unwrap_or_default();
    let need = text::first_line(&need.to_string(), MAX_ID_CHARS);
    Problem::new(
        task.place(),
        format!("`{}` needs `{need}`, which names no other task{hint}", task.id),
    )
}
