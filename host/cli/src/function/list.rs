//! `fn ls`.

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::state::function::{Activity, Function, Mode};
use indicatif::HumanBytes;

use crate::output::{self, Format, Listing};

pub fn list(home: &Home, options: &Listing) -> Result<()> {
    let (functions, warnings) = client::function::list(home)?;
    warnings.iter().for_each(output::warn);
    let mut functions = functions.iter();
    match options.format {
        _ if options.quiet => functions.try_for_each(|(function, _)| output::line(&function.name)),
        Format::Json => functions.try_for_each(|row| output::line(json_row(row))),
        Format::Table => {
            let heading = [
                "NAME", "IMAGE", "HANDLER", "MODE", "MEMORY", "TIMEOUT", "RUNNING", "CALLS",
                "ERRORS",
            ];
            let rows = [heading.map(Into::into)].into_iter().chain(functions.map(table_row));
            output::table(&rows.collect::<Vec<_>>())
        }
    }
}

fn mode_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Template => "template",
        Mode::Cold => "cold",
        Mode::Reuse => "reuse",
    }
}

fn json_row((function, activity): &(Function, Activity)) -> serde_json::Value {
    serde_json::json!({
        "name": function.name,
        "revision": function.revision,
        "modified": function.modified / 1_000_000_000,
        "image": function.image_name,
        "image_id": function.image,
        "code": function.code,
        "handler": function.handler,
        "command": function.command,
        "mode": mode_name(function.mode),
        "memory": function.memory,
        "timeout": function.timeout.as_secs_f64(),
        "concurrency": function.concurrency,
        "network": function.network.as_ref().map(|access| &access.name),
        "budget": function.budget,
        "running": activity.running,
        "waiting": activity.waiting,
        "events": activity.events,
        "calls": activity.calls,
        "errors": activity.errors,
        "throttles": activity.throttles,
    })
}

fn table_row((function, activity): &(Function, Activity)) -> [String; 9] {
    let handler = if function.handler.is_empty() { "-" } else { &function.handler };
    [
        function.name.clone(),
        function.image_name.escape_debug().to_string(),
        handler.escape_debug().to_string(),
        mode_name(function.mode).to_owned(),
        HumanBytes(function.memory).to_string(),
        format!("{}s", function.timeout.as_secs_f64()),
        format!("{}/{}", activity.running, function.concurrency),
        activity.calls.to_string(),
        activity.errors.to_string(),
    ]
}
