use std::fmt::Write;
use std::sync::Arc;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::{Event, Leave, TOOL_SEARCH, ToolSpec, text};

use crate::server::{Offer, Server};
use crate::typescript::{field_notes, member, typescript};
use crate::{Access, Context, Done, Tool, ToolError, search};

/// How many tools a search by keywords declares, and how many more it names.
const DECLARED: usize = 8;
const NAMED: usize = 40;
const QUERY_CHARS: usize = 1000;
const INSTRUCTION_CHARS: usize = 2000;

pub(super) struct ToolSearch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    query: String,
}

/// A tool that can be found.
struct Candidate {
    spec: ToolSpec,
    /// Its server, and its name there.
    home: Option<(String, String)>,
    /// The type of what a Script gets.
    value: String,
}

impl Tool for ToolSearch {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = TOOL_SEARCH;
    const DESCRIPTION: &'static str = include_str!("tool_search.md");
    const ACCESS: Access = Access::Reads;

    async fn run(&self, input: Input, context: Context) -> Result<Done<String>, ToolError> {
        let query = text::head(&input.query, QUERY_CHARS).trim();
        // Models that know other harnesses write `select:A,B`.
        let names = query.trim_start_matches("select:").split([',', ' ']);
        let names = Vec::from_iter(
            names.filter(|it| !it.is_empty()).map(|it| it.trim_start_matches("tools.")),
        );
        let Shelf { candidates, offers, mut remarks } = context
            .cancel
            .run_until_cancelled(Shelf::gather(&names, &context))
            .await
            .ok_or(ToolError::Cancelled)?;

        let is_called = |name: &&str| candidates.iter().any(|it| it.is_called(name));
        let (order, most) = if !names.is_empty() && names.iter().all(is_called) {
            let named = |index: &usize| names.iter().any(|name| candidates[*index].is_called(name));
            (Vec::from_iter((0..candidates.len()).filter(named)), NAMED)
        } else {
            (search::rank(query, candidates.iter().map(Candidate::document)), DECLARED)
        };
        let (mut answer, mut found) = (String::new(), Vec::<&Candidate>::new());
        for candidate in order.iter().take(most).map(|&index| &candidates[index]) {
            let declaration = candidate.declaration(&context);
            if !found.is_empty()
                && answer.len() + declaration.len() > context.workspace.output_chars / 2
            {
                break;
            }
            answer += &declaration;
            found.push(candidate);
        }
        let (lead, others) = match found.len() {
            0 => ("Nothing fits. There are", Vec::from_iter(&candidates)),
            count => {
                ("These fit too", Vec::from_iter(order[count..].iter().map(|&it| &candidates[it])))
            }
        };
        if !others.is_empty() {
            let names = others.iter().take(NAMED).map(|it| it.name(&context));
            let more = if others.len() > NAMED {
                format!(" and {} more", others.len() - NAMED)
            } else {
                String::new()
            };
            let _ = writeln!(answer, "{lead}: {}{more}.", Vec::from_iter(names).join(", "));
        }
        for (server, offer) in offers {
            let is_found = found.iter().any(|it| it.home.as_ref().is_some_and(|it| it.0 == server));
            if let Some(advice) = offer.instructions.as_deref().filter(|_| is_found) {
                remarks.push(format!(
                    "The server {server} says: {}",
                    text::head(advice.trim(), INSTRUCTION_CHARS)
                ));
            }
        }
        if !context.feeds_script() && !found.is_empty() {
            let tools = found.iter().map(|it| it.spec.clone()).collect();
            context.record(Event::ToolsFound { tools }).await.or(Err(ToolError::Cancelled))?;
        }
        answer += &remarks.join("\n");
        Ok(Done::new(answer.trim_end().into(), text::count(found.len(), "tool")))
    }
}

/// All that one search looks through.
#[derive(Default)]
struct Shelf {
    candidates: Vec<Candidate>,
    offers: Vec<(String, Arc<Offer>)>,
    remarks: Vec<String>,
}

impl Shelf {
    /// Waits only for the servers that `names` could be about.
    async fn gather(names: &[&str], context: &Context) -> Self {
        let (toolbox, mut shelf) = (&context.toolbox, Self::default());
        let own = toolbox.on_demand().map(|(spec, value)| Candidate { spec, home: None, value });
        shelf.candidates.extend(own);
        let servers = Vec::from_iter(toolbox.servers(&context.workspace));
        let is_named = |server: &dyn Server| {
            names.iter().any(|name| {
                let rest = name.trim_start_matches("mcp__").strip_prefix(server.name());
                rest.is_some_and(|it| it.is_empty() || it.starts_with('.') || it.starts_with("__"))
            })
        };
        let is_narrow = servers.iter().any(|it| is_named(*it))
            || names.iter().all(|name| shelf.candidates.iter().any(|it| it.is_called(name)))
                && !names.is_empty();
        let listings = servers.iter().map(|&server| async move {
            if is_narrow && !is_named(server) {
                server.listing()
            } else {
                Some(server.listed().await)
            }
        });
        for (server, listing) in servers.iter().map(|it| it.name()).zip(join_all(listings).await) {
            match listing {
                Some(Ok(offer)) => {
                    for tool in offer.tools.iter().filter(|it| toolbox.offers(it)) {
                        let value = tool.output.as_ref().map_or("string|object".into(), typescript);
                        let home = Some((server.into(), tool.name.clone()));
                        shelf.candidates.push(Candidate { spec: tool.spec(), home, value });
                    }
                    shelf.offers.push((server.into(), offer));
                }
                Some(Err(why)) => {
                    shelf.remarks.push(format!("The server {server} is left out: {why}"))
                }
                None => shelf
                    .remarks
                    .push(format!("The server {server} is left out: it is still starting.")),
            }
        }
        let judge = context.workspace.rights.judge();
        shelf.candidates.retain(|it| judge.decide(&it.spec.name, &[]).leave != Leave::Deny);
        shelf
    }
}

impl Candidate {
    fn is_called(&self, name: &str) -> bool {
        self.spec.name.eq_ignore_ascii_case(name)
            || self.home.as_ref().is_some_and(|(server, tool)| {
                name == tool || name.split_once('.') == Some((server, tool))
            })
    }

    fn document(&self) -> (String, String) {
        let name = self
            .home
            .as_ref()
            .map_or(self.spec.name.clone(), |(server, tool)| format!("{server} {tool}"));
        let fields = self.spec.schema["properties"].as_object().into_iter().flatten();
        (name, fields.fold(self.spec.description.clone(), |all, (field, _)| all + " " + field))
    }

    /// What its caller writes.
    fn name(&self, context: &Context) -> String {
        match &self.home {
            _ if !context.feeds_script() => self.spec.name.clone(),
            Some((server, tool)) => format!("tools{}{}", member(server), member(tool)),
            None => format!("tools.{}", self.spec.name),
        }
    }

    fn declaration(&self, context: &Context) -> String {
        let ToolSpec { description, schema, .. } = &self.spec;
        let call = format!("{}(a:{})", self.name(context), typescript(schema));
        let notes = description.lines().map(str::to_owned).chain(field_notes(schema));
        let comments: String =
            notes.filter(|it| !it.trim().is_empty()).map(|it| format!("// {it}\n")).collect();
        match (context.feeds_script(), context.toolbox.declares_late) {
            (true, _) => format!("{comments}{call}:Promise<{}>\n", self.value),
            // The API carries the rest.
            (false, true) => format!("{call}\n"),
            (false, false) => format!("{comments}{call}\n"),
        }
    }
}
