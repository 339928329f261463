//! `ps`.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Query, Reply};
use bulkhead_node::state::network::Binding;
use bulkhead_node::state::{self, Exit, Record, State, Status, Text};
use indicatif::HumanDuration;

use crate::network::ports;
use crate::output::{self, Format};

const COMMAND_WIDTH: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Also show those that have ended
    #[arg(short, long)]
    all: bool,
    /// Print only IDs
    #[arg(short, long, conflicts_with = "format")]
    quiet: bool,
    /// Print whole IDs and commands
    #[arg(long)]
    no_trunc: bool,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Newest first. A record that cannot be read is reported, and left out.
pub fn records(home: &Home, all: bool) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for reply in client::query(home, Query::List { all })? {
        match reply {
            Reply::Record(record) => records.push(*record),
            Reply::Warning(warning) => output::warn(warning),
            _ => {}
        }
    }
    records.sort_by_key(|record| Reverse(record.created));
    Ok(records)
}

pub fn list(home: &Home, options: &Options) -> Result<()> {
    let records = records(home, options.all)?;
    let mut records = records.iter();
    match options.format {
        _ if options.quiet => records.try_for_each(|record| output::line(options.id(record))),
        Format::Json => records.try_for_each(|record| output::line(json_row(record))),
        Format::Table => {
            let heading =
                ["COMPARTMENT ID", "IMAGE", "COMMAND", "CREATED", "STATUS", "PORTS", "NAMES"];
            let mut table = vec![heading.map(Into::into)];
            table.extend(records.map(|record| options.table_row(record)));
            if table[1..].iter().any(|[.., ports, _]| !ports.is_empty()) {
                return output::table(&table);
            }
            let without_ports = |[id, image, command, created, status, _, name]: [String; 7]| {
                [id, image, command, created, status, name]
            };
            output::table(&table.into_iter().map(without_ports).collect::<Vec<_>>())
        }
    }
}

impl Options {
    fn id<'a>(&self, record: &'a Record) -> &'a str {
        if self.no_trunc { record.id.as_str() } else { record.id.short() }
    }

    fn table_row(&self, record: &Record) -> [String; 7] {
        let mut command = words(&record.spec.process.arguments).join(" ");
        if !self.no_trunc && command.chars().count() > COMMAND_WIDTH {
            command = command.chars().take(COMMAND_WIDTH - 3).chain("...".chars()).collect();
        }
        [
            self.id(record).to_owned(),
            record.spec.image_name.escape_debug().to_string(),
            format!("{command:?}"),
            format!("{} ago", since(record.created)),
            describe(&record.state),
            ports::summary(ports::of(&record.state)),
            record.name.clone(),
        ]
    }
}

pub fn words(texts: &[Text]) -> Vec<String> {
    texts.iter().map(Text::lossy).collect()
}

fn since(time: u64) -> HumanDuration {
    HumanDuration(Duration::from_nanos(state::now().saturating_sub(time)))
}

fn describe(state: &State) -> String {
    let code = state.exit.map_or(0, Exit::code);
    let ago = since(state.finished.unwrap_or(state.started));
    let cause = match state.exit {
        Some(Exit::OutOfMemory) => ", out of memory",
        Some(Exit::TimedOut) => ", timed out",
        Some(Exit::NodeLost) => ", node lost",
        _ => "",
    };
    match state.status {
        Status::Running => format!("Up {}", since(state.started)),
        Status::Paused => format!("Up {} (Paused)", since(state.started)),
        Status::Restarting => format!("Restarting ({code}) {ago} ago{cause}"),
        Status::Exited => format!("Exited ({code}) {ago} ago{cause}"),
    }
}

fn json_row(Record { id, name, created, spec, state }: &Record) -> serde_json::Value {
    let ports = ports::of(state).iter().map(|Binding { protocol, port, host }| {
        serde_json::json!({ "host_ip": host.ip(), "host_port": host.port(), "port": port, "protocol": protocol })
    });
    serde_json::json!({
        "id": id,
        "name": name,
        "image": spec.image_name,
        "image_id": spec.image,
        "command": words(&spec.process.arguments),
        "created": created / 1_000_000_000,
        "state": state.status,
        "status": describe(state),
        "exit_code": state.exit.map(Exit::code),
        "cause": state.exit.map(Exit::cause),
        "budget": spec.budget,
        "network": spec.network.as_ref().map(|access| &access.name),
        "ports": ports.collect::<Vec<_>>(),
    })
}
