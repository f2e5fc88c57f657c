//! Lists resources and prompts in pages of a size that suits a model, whatever the size of the
//! server's own pages. Lists are read as plain JSON, so that a malformed item costs only itself.

use rmcp::model::{
    ClientRequest, ErrorCode, ListPromptsRequest, ListResourceTemplatesRequest,
    ListResourcesRequest, PaginatedRequestParams,
};
use serde_json::{Map, Value, json};
use troupe_core::text;
use troupe_process::deadline::timeout;
use troupe_tools::ToolError;
use troupe_tools::server::McpCallResult;

use super::Connection;
use crate::McpError;

const MAX_ITEMS: usize = 100;
const MAX_BYTES: usize = 16_000;
/// How many of the server's pages are read for one of ours.
const MAX_REQUESTS: usize = 20;
const MAX_DESCRIPTION_CHARS: usize = 500;

/// One of a server's lists.
pub(super) struct List {
    request: fn(PaginatedRequestParams) -> ClientRequest,
    /// The field of the server's response that has the items.
    server_field: &'static str,
    /// The field of our page that has them.
    page_field: &'static str,
    /// The field without which an item is useless.
    key: &'static str,
}

/// Templates come first, since they are few, and the resources may never end.
pub(super) const RESOURCES: &[List] = &[
    List {
        request: |params| ListResourceTemplatesRequest::with_param(params).into(),
        server_field: "resourceTemplates",
        page_field: "templates",
        key: "uriTemplate",
    },
    List {
        request: |params| ListResourcesRequest::with_param(params).into(),
        server_field: "resources",
        page_field: "resources",
        key: "uri",
    },
];

pub(super) const PROMPTS: &[List] = &[List {
    request: |params| ListPromptsRequest::with_param(params).into(),
    server_field: "prompts",
    page_field: "prompts",
    key: "name",
}];

/// Where a page starts. As a cursor, it is `LIST:SKIP:SERVER_CURSOR`.
#[derive(Default)]
pub(super) struct PagePosition {
    list: usize,
    /// How many items of the server's page have been given already.
    skip: usize,
    server_cursor: Option<String>,
}

impl PagePosition {
    pub(super) fn parse(cursor: Option<&str>, lists: &[List]) -> Result<Self, ToolError> {
        let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) else {
            return Ok(Self::default());
        };
        if let [list, skip, server_cursor] = Vec::from_iter(cursor.splitn(3, ':'))[..]
            && let (Ok(list), Ok(skip)) = (list.parse(), skip.parse())
            && list < lists.len()
        {
            let server_cursor = Some(server_cursor.to_owned()).filter(|cursor| !cursor.is_empty());
            return Ok(Self { list, skip, server_cursor });
        }
        Err(ToolError::Input("`cursor` must be the `nextCursor` of an earlier page".into()))
    }

    fn to_cursor(&self) -> String {
        format!("{}:{}:{}", self.list, self.skip, self.server_cursor.as_deref().unwrap_or_default())
    }
}

impl Connection {
    /// The page of `lists` that starts at `position`, as structured content.
    pub(super) async fn list_page(
        &self,
        lists: &[List],
        position: PagePosition,
    ) -> Result<McpCallResult, McpError> {
        let time = self.list_timeout;
        let page =
            timeout(time, Box::pin(self.fill_page(lists, position))).await.map_err(|_| {
                McpError::Timeout { time, limit: "mcp_start", stderr_tail: String::new() }
            })??;
        Ok(McpCallResult { structured: Some(page), ..McpCallResult::default() })
    }

    async fn fill_page(
        &self,
        lists: &[List],
        mut position: PagePosition,
    ) -> Result<Value, McpError> {
        let mut kept = vec![Vec::new(); lists.len()];
        let (mut count, mut bytes) = (0, 0);
        'requests: for _ in 0..MAX_REQUESTS {
            let Some(list) = lists.get(position.list) else { break };
            let (items, next) = self.fetch_items(list, position.server_cursor.clone()).await?;
            for mut item in items.into_iter().skip(position.skip) {
                if count >= MAX_ITEMS || bytes >= MAX_BYTES {
                    break 'requests;
                }
                position.skip += 1;
                self.host_env.secrets.mask_json(&mut item);
                if let Some(item) = summarize(list, &item) {
                    count += 1;
                    bytes += item.to_string().len();
                    kept[position.list].push(item);
                }
            }
            let list = position.list + usize::from(next.is_none());
            position = PagePosition { list, skip: 0, server_cursor: next };
        }

        let fields = lists.iter().zip(kept).map(|(list, items)| (list.page_field, items));
        let mut page = Value::from_iter(fields);
        if position.list < lists.len() {
            page["nextCursor"] = position.to_cursor().into();
        }
        Ok(page)
    }

    /// One of the server's pages, and the cursor of its next.
    async fn fetch_items(
        &self,
        list: &List,
        cursor: Option<String>,
    ) -> Result<(Vec<Value>, Option<String>), McpError> {
        let request = (list.request)(PaginatedRequestParams::default().with_cursor(cursor));
        let mut response = match self.request(self.service.send_request(request)).await {
            // Many servers have only resources, or only templates.
            Err(McpError::JsonRpc { code, .. })
                if ErrorCode(code) == ErrorCode::METHOD_NOT_FOUND =>
            {
                return Ok((Vec::new(), None));
            }
            response => json!(response?),
        };
        let Some(Value::Array(items)) = response.get_mut(list.server_field).map(Value::take) else {
            return Err(McpError::unreadable());
        };
        let next = response["nextCursor"].as_str().filter(|next| !next.is_empty());
        Ok((items, next.map(Into::into)))
    }
}

/// The fields of `item` that help to choose and use it.
fn summarize(list: &List, item: &Value) -> Option<Value> {
    let mut summary = describe(item, list.key)?;
    if list.key == "name" {
        let arguments = item["arguments"].as_array().into_iter().flatten().filter_map(|argument| {
            let mut summary = describe(argument, "name")?;
            summary.insert("required".into(), (argument["required"] == true).into());
            Some(summary)
        });
        summary.insert("arguments".into(), arguments.collect());
    }
    Some(summary.into())
}

fn describe(item: &Value, key: &str) -> Option<Map<String, Value>> {
    let mut fields = Map::from_iter([(key.to_owned(), item[key].as_str()?.into())]);
    let description = item["description"].as_str().or(item["title"].as_str());
    let details = [
        ("name", item["name"].as_str()),
        ("description", description),
        ("mimeType", item["mimeType"].as_str()),
    ];
    for (name, detail) in details {
        if let Some(detail) = detail {
            fields.entry(name).or_insert(text::head(detail, MAX_DESCRIPTION_CHARS).into());
        }
    }
    Some(fields)
}
