//! `volume create`, `ls`, `inspect`, `rm`, `export` and `kill`.

pub mod describe;
mod flags;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bulkhead_abi::storage::BLOCK_SIZE;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::Query;
use bulkhead_volumes::{DEFAULT_BANDWIDTH, DEFAULT_SIZE, Error, MAX_SIZE, Store, Volume};
use indicatif::HumanBytes;
use signal_hook::consts::SIGXFSZ;

pub use self::flags::StorageFlags;
use crate::network::rate;
use crate::output::{self, Format, Listing};
use crate::{control, inspect, ps, run, size, whole_file};

const LEAST_SIZE: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a volume, unless there is one of that name
    Create {
        /// The most that it holds. It takes room on the host only as it fills [default: 64g]
        #[arg(long, value_name = "SIZE", value_parser = disk_size)]
        size: Option<u64>,
        /// The most that its disk moves, or 0 for no limit [default: 1GB/s]
        #[arg(long, value_name = "RATE", value_parser = rate::parse)]
        bandwidth: Option<u64>,
        #[arg(value_parser = run::options::name)]
        name: String,
    },
    /// List volumes
    #[command(alias = "list")]
    Ls(Listing),
    /// Print volumes and the compartments that use them, as JSON
    Inspect {
        /// Text in which each {{.Name}} or the like is replaced, or json for one line
        #[arg(short, long, value_name = "TEMPLATE")]
        format: Option<String>,
        #[arg(required = true, value_name = "VOLUME")]
        names: Vec<String>,
    },
    /// Remove volumes that no compartment uses, with all of their files
    #[command(alias = "remove")]
    Rm {
        /// Succeed if there is none
        #[arg(short, long)]
        force: bool,
        #[arg(required = true, value_name = "VOLUME")]
        names: Vec<String>,
    },
    /// Write the files of a volume that no running compartment uses, as a tar
    Export {
        /// Write to this file, instead of standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[arg(value_name = "VOLUME")]
        name: String,
    },
    /// Kill a volume's file server. That fails its mounts, and the next start gets a new one
    Kill {
        #[arg(value_name = "VOLUME")]
        name: String,
    },
}

fn disk_size(text: &str) -> Result<u64> {
    let size = size::parse(text).map_err(anyhow::Error::msg)?;
    ensure!((LEAST_SIZE..=MAX_SIZE).contains(&size), "the range is from 1m to just under 16t");
    Ok(size)
}

pub fn execute(home: &Home, command: Command) -> Result<ExitCode> {
    // A file beyond `ulimit -f` is to be an error, and not a core dump.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let store = Store::new(home.path());
    match command {
        Command::Create { size, bandwidth, name } => create(&store, &name, size, bandwidth)?,
        Command::Ls(Listing { quiet: true, .. }) => {
            store.names()?.iter().try_for_each(output::line)?
        }
        Command::Ls(Listing { format, .. }) => list(&store, format)?,
        Command::Inspect { format, names } => {
            let compartments = ps::records(home, true)?;
            let describe = |name: &str| describe::volume(&store, name, &compartments);
            return inspect::print_each(&names, format.as_deref(), describe);
        }
        Command::Rm { force, mut names } => {
            names.retain(|name| !force || store.disk_path(name).is_ok());
            return control::remove_each(home, names, Query::RemoveVolume);
        }
        Command::Export { output, name } => export(&store, &name, output.as_deref())?,
        Command::Kill { name } => {
            client::query(home, Query::KillFileServer(name.clone()))?;
            output::line(name)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn create(store: &Store, name: &str, size: Option<u64>, bandwidth: Option<u64>) -> Result<()> {
    let volume =
        store.create(name, size.unwrap_or(DEFAULT_SIZE), bandwidth.unwrap_or(DEFAULT_BANDWIDTH))?;
    ensure!(
        size.is_none_or(|size| size / BLOCK_SIZE == volume.size / BLOCK_SIZE)
            && bandwidth.is_none_or(|bandwidth| bandwidth == volume.bandwidth),
        "the volume {name} exists already, with another size or bandwidth"
    );
    output::line(name)
}

fn export(store: &Store, name: &str, path: Option<&Path>) -> Result<()> {
    whole_file::write_archive(path, |file| match store.export(name, file) {
        Err(Error::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe => {
            Err(output::NobodyReads.into())
        }
        result => Ok(result?),
    })
}

/// One that cannot be read is reported, and passed over.
fn list(store: &Store, format: Format) -> Result<()> {
    let read = |name: String| Ok((store.get(&name)?, store.bytes_on_host(&name)?, name));
    let mut rows = store.names()?.into_iter().map(read).filter_map(|row| match row {
        Err(Error::NotFound(_)) => None,
        row => row.map_err(output::warn).ok(),
    });
    match format {
        Format::Json => rows.try_for_each(|row| output::line(json_row(row))),
        Format::Table => {
            let heading = ["NAME", "SIZE", "ON HOST"].map(Into::into);
            output::table(&[heading].into_iter().chain(rows.map(table_row)).collect::<Vec<_>>())
        }
    }
}

fn json_row((volume, on_host, name): (Volume, u64, String)) -> serde_json::Value {
    serde_json::json!({
        "name": name,
        "created": volume.created / 1_000_000_000,
        "size": volume.size,
        "on_host": on_host,
        "bandwidth": volume.bandwidth,
    })
}

fn table_row((volume, on_host, name): (Volume, u64, String)) -> [String; 3] {
    [name, HumanBytes(volume.size).to_string(), HumanBytes(on_host).to_string()]
}
