//! `stats`: what running compartments use, from two measurements a second apart.

use std::collections::HashMap;
use std::io::{IsTerminal, stdout};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Action, Measurement, Reply};
use bulkhead_node::state::{Id, Record};
use indicatif::HumanBytes;

use crate::output::{self, Format};
use crate::ps;

const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// Print once, and exit
    #[arg(long)]
    no_stream: bool,
    /// How to print the figures
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Which to show [default: all that run]
    #[arg(value_name = "COMPARTMENT")]
    compartments: Vec<String>,
}

struct Row {
    record: Record,
    now: Measurement,
    cpu_percent: f64,
}

/// `None` unless it is in the node.
pub fn measure(home: &Home, id: &Id) -> Result<Option<Measurement>> {
    match client::act(home, id.as_str(), Action::Measure).map(|mut replies| replies.pop()) {
        Ok(Some(Reply::Measurement(measurement))) => Ok(Some(measurement)),
        Err(error) if !error.is_no_such_compartment() => Err(error.into()),
        _ => Ok(None),
    }
}

pub fn show(home: &Home, options: &Options) -> Result<()> {
    let named = options.compartments.iter().map(|name| client::find(home, name));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    let mut rows = sample(home, &named, &[])?;
    loop {
        if !(options.no_stream && rows.is_empty()) {
            sleep(INTERVAL);
            rows = sample(home, &named, &rows)?;
        }
        match options.format {
            Format::Json => rows.iter().try_for_each(|row| output::line(row.json()))?,
            Format::Table => {
                if !options.no_stream && stdout().is_terminal() {
                    output::write(CLEAR_SCREEN)?;
                }
                let heading =
                    ["COMPARTMENT ID", "NAME", "CPU %", "MEM USAGE / LIMIT", "MEM %", "PIDS"];
                let table =
                    [heading.map(Into::into)].into_iter().chain(rows.iter().map(Row::cells));
                output::table(&table.collect::<Vec<_>>())?;
            }
        }
        if options.no_stream {
            return Ok(());
        }
    }
}

fn sample(home: &Home, named: &[Record], earlier: &[Row]) -> Result<Vec<Row>> {
    let earlier: HashMap<_, _> = earlier.iter().map(|row| (&row.record.id, row.now)).collect();
    let records = if named.is_empty() { ps::records(home, false)? } else { named.to_vec() };
    let rows = records.into_iter().map(|record| {
        let now = measure(home, &record.id)?.unwrap_or_default();
        let then = earlier.get(&record.id).filter(|then| then.monotonic != 0).unwrap_or(&now);
        let used = now.cpu_time.saturating_sub(then.cpu_time);
        let cpu_percent = percent(used, now.monotonic.saturating_sub(then.monotonic));
        Ok(Row { record, now, cpu_percent })
    });
    rows.collect()
}

fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64 * 10_000.0).round() / 100.0 }
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let Measurement { memory, memory_limit, threads, .. } = self.now;
        [
            self.record.id.short().to_owned(),
            self.record.name.clone(),
            format!("{:.2}%", self.cpu_percent),
            format!("{} / {}", HumanBytes(memory), HumanBytes(memory_limit)),
            format!("{:.2}%", percent(memory, memory_limit)),
            threads.to_string(),
        ]
    }

    fn json(&self) -> serde_json::Value {
        serde_json::json!({
            "id": self.record.id,
            "name": self.record.name,
            "cpu_percent": self.cpu_percent,
            "cpu_time": self.now.cpu_time,
            "memory": self.now.memory,
            "peak_memory": self.now.peak_memory,
            "memory_limit": self.now.memory_limit,
            "pids": self.now.threads,
        })
    }
}
