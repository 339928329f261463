//! `snapshot`, `clone`, `snapshots` and `rms`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Query, Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::network::Publication;
use bulkhead_node::state::{self, Id, Snapshot};
use indicatif::HumanDuration;

use crate::attach::{self, Streams};
use crate::control;
use crate::network::Publications;
use crate::output::{self, Format, Listing};

#[derive(clap::Args)]
pub struct Take {
    compartment: String,
    /// What the snapshot is to be called
    name: String,
}

#[derive(clap::Args)]
pub struct Start {
    /// Leave it running, and print its ID
    #[arg(short, long)]
    detach: bool,
    /// Pass standard input on, if the original was run with -i
    #[arg(short, long)]
    interactive: bool,
    /// Keep nothing of it once it has ended
    #[arg(long)]
    rm: bool,
    /// What the clone is to be called
    #[arg(long)]
    name: Option<String>,
    /// Publish a port on the host. The original's are not published again
    #[arg(short, long, value_name = "[[IP:]HOST:]PORT[/udp]", value_parser = Publication::parse)]
    publish: Vec<Publications>,
    snapshot: String,
}

#[derive(clap::Args)]
pub struct Remove {
    #[arg(required = true, value_name = "SNAPSHOT")]
    names: Vec<String>,
}

pub fn take(home: &Home, Take { compartment, name }: Take) -> Result<()> {
    client::query(home, Query::TakeSnapshot { compartment, name: name.clone() })?;
    output::line(name)
}

pub fn all(home: &Home) -> Result<Vec<Snapshot>> {
    let snapshots =
        client::query(home, Query::Snapshots)?.into_iter().filter_map(|reply| match reply {
            Reply::Snapshot(snapshot) => Some(*snapshot),
            _ => None,
        });
    Ok(snapshots.collect())
}

/// Returns the exit code.
pub fn clone(home: &Home, options: &Start) -> Result<u8> {
    let snapshot = all(home)?.into_iter().find(|snapshot| snapshot.name == options.snapshot);
    let process = snapshot.ok_or_else(|| Snapshot::not_found(&options.snapshot))?.spec.process;
    let id = Id::random()?;
    let request = |attach| Request::Clone {
        id: id.clone(),
        name: options.name.clone(),
        snapshot: options.snapshot.clone(),
        keep: !options.rm,
        published: options.publish.concat(),
        attach,
    };
    if options.detach {
        let exit = attach::detached(home, &request(None))?;
        output::line(&id)?;
        return Ok(exit.map_or(0, |exit| attach::report(exit, &process)));
    }
    if options.interactive && !process.interactive {
        output::warn("the original was run without -i, so the clone gets no input");
    }
    let streams = Streams::new(options.interactive && process.interactive, process.terminal)?;
    let request = request(Some(streams.attach()));
    let (mut connection, first) = client::request(home, &Wishes::default(), &request)?;
    Ok(attach::report(streams.attend(&mut connection, first)?.exit, &process))
}

pub fn list(home: &Home, options: &Listing) -> Result<()> {
    let snapshots = all(home)?;
    match options.format {
        _ if options.quiet => snapshots.iter().try_for_each(|it| output::line(&it.name)),
        Format::Json => snapshots.iter().try_for_each(|it| output::line(json_row(it))),
        Format::Table => {
            let heading = ["NAME", "COMPARTMENT", "IMAGE", "CREATED"].map(Into::into);
            output::table(
                &[heading]
                    .into_iter()
                    .chain(snapshots.into_iter().map(table_row))
                    .collect::<Vec<_>>(),
            )
        }
    }
}

fn json_row(Snapshot { name, compartment, spec, created }: &Snapshot) -> serde_json::Value {
    serde_json::json!({
        "name": name,
        "compartment": compartment,
        "image": spec.image_name,
        "created": created / 1_000_000_000,
    })
}

fn table_row(Snapshot { name, compartment, spec, created }: Snapshot) -> [String; 4] {
    let age = HumanDuration(Duration::from_nanos(state::now().saturating_sub(created)));
    [name, compartment, spec.image_name, format!("{age} ago")]
}

pub fn remove(home: &Home, options: Remove) -> Result<ExitCode> {
    control::remove_each(home, options.names, Query::RemoveSnapshot)
}
