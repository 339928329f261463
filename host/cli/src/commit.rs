//! `commit`: a compartment's files and settings become an image.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::{Config, Reference, Store};
use bulkhead_node::client::{self, Transfer};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::Job;
use bulkhead_node::state::{Folder, Spec, Status, Text};

use crate::{control, images, output, progress, signal};

#[derive(clap::Args)]
pub struct Options {
    /// Apply a Dockerfile's CMD, ENTRYPOINT, ENV, STOPSIGNAL, USER or WORKDIR instruction
    #[arg(short, long, value_name = "INSTRUCTION")]
    change: Vec<String>,
    compartment: String,
    /// The image's name, as REPOSITORY[:TAG]
    name: Option<Reference>,
}

pub fn commit(home: &Home, options: &Options) -> Result<()> {
    let record = client::find(home, &options.compartment)?;
    let store = Store::open(home.path())?;
    let base = match record.spec.overlay {
        Some(_) => Store::open_roots(home.path())?.resolve(&record.spec.image)?,
        None => store.resolve(&record.spec.image)?,
    };
    let mut config = config_of(&record.spec, base.config())?;
    for change in &options.change {
        apply(&mut config, change).with_context(|| format!("cannot apply {change:?}"))?;
    }
    let add = |layer: Option<&mut dyn Read>| {
        store.commit(&base, layer, options.name.as_ref(), &config, &mut *progress::reporter())
    };

    let image = if record.state.status == Status::Exited {
        control::last_error(&record).into_iter().for_each(output::warn);
        match File::open(Folder::of(home, &record.id).changes()) {
            Err(error) if error.kind() == ErrorKind::NotFound => add(None)?,
            layer => add(Some(&mut layer.context("cannot read the compartment's files")?))?,
        }
    } else {
        // GAP: Docker pauses it meanwhile. Here the compartment itself writes the layer, which is
        // accepted only with its end marker.
        let mut transfer = Transfer::begin(home, &record.id, Job::SaveChanges)?;
        let added = add(Some(&mut transfer));
        if added.is_err() && transfer.has_ended() {
            transfer.finish().context("cannot read the compartment's files")?;
        }
        added?
    };
    images::place_early(home, &image);
    output::line(image.id())
}

/// As in Docker, what `run` was told becomes the default, and what it filled in does not.
fn config_of(spec: &Spec, base: &Config) -> Result<Config> {
    let process = &spec.process;
    let text = |text: &Text| {
        String::from_utf8(text.0.clone())
            .with_context(|| format!("an image's configuration cannot hold {text:?}"))
    };
    let mut entrypoint = process.arguments.iter().map(text).collect::<Result<Vec<_>>>()?;
    let cmd = entrypoint.split_off(spec.entrypoint_length.min(entrypoint.len()));
    let mut env = process.environment.entries().iter().map(text).collect::<Result<Vec<_>>>()?;
    env.retain(|entry| {
        let was_filled_in = entry.strip_prefix("HOSTNAME=") == Some(&spec.host_name)
            || (process.default_home && entry.starts_with("HOME="))
            || (process.terminal && entry == "TERM=xterm");
        !was_filled_in || base.env.contains(entry)
    });
    let (working_dir, user) = (text(&process.working_directory)?, process.user.clone());
    Ok(Config { entrypoint, cmd, env, working_dir, user, stop_signal: base.stop_signal.clone() })
}

fn apply(config: &mut Config, change: &str) -> Result<()> {
    let parts = change.trim().split_once(char::is_whitespace);
    let (instruction, rest) = parts.context("expected an instruction and its value")?;
    let rest = rest.trim();
    let command = || {
        serde_json::from_str(rest)
            .unwrap_or_else(|_| ["/bin/sh", "-c", rest].map(Into::into).into())
    };
    match instruction.to_ascii_uppercase().as_str() {
        "CMD" => config.cmd = command(),
        "ENTRYPOINT" => config.entrypoint = command(),
        "USER" => config.user = rest.to_owned(),
        "STOPSIGNAL" => config.stop_signal = signal::parse(rest).map(|_| rest.to_owned())?,
        "WORKDIR" => {
            config.working_dir = Path::new(&config.working_dir).join(rest).display().to_string();
        }
        "ENV" => {
            // GAP: a Dockerfile also has quotes and expansion.
            ensure!(!rest.contains(['"', '\'', '\\', '$']), "quotes, \\ and $ are not supported");
            for (name, value) in variables(rest).context("expected NAME=VALUE")? {
                config.env.retain(|entry| entry.split('=').next() != Some(name));
                config.env.push(format!("{name}={value}"));
            }
        }
        _ => bail!("only CMD, ENTRYPOINT, ENV, STOPSIGNAL, USER and WORKDIR are supported"),
    }
    Ok(())
}

/// `A=1 B=2`, or `NAME any value`.
fn variables(text: &str) -> Option<Vec<(&str, &str)>> {
    match text.split_once(char::is_whitespace) {
        Some((name, value)) if !name.contains('=') => Some(vec![(name, value.trim())]),
        _ => (text.split_whitespace())
            .map(|pair| pair.split_once('=').filter(|(name, _)| !name.is_empty()))
            .collect(),
    }
}
