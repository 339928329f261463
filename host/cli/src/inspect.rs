//! `inspect`. Where Docker has a key for something, it is Docker's.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::call::{ObjectKind, Rights};
use bulkhead_abi::control::MAX_HOLDINGS;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Action, Holding, Reply};
use bulkhead_node::state::{Exit, Id, Record, Restart, Spec, Status, log};
use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};

use crate::control::Names;
use crate::limits::cpu_list;
use crate::ps::words;
use crate::run::capabilities;
use crate::{network, output, stats, volume};

/// A node that lists more is not believed.
const MAX_CAPABILITIES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Text in which each {{.State.ExitCode}} or the like is replaced, or json for one line
    #[arg(short, long, value_name = "TEMPLATE")]
    format: Option<String>,
    #[command(flatten)]
    names: Names,
}

pub fn inspect(home: &Home, options: &Options) -> Result<ExitCode> {
    print_each(&options.names.compartments, options.format.as_deref(), |name| describe(home, name))
}

pub fn print_each(
    names: &[String],
    format: Option<&str>,
    describe: impl Fn(&str) -> Result<Value>,
) -> Result<ExitCode> {
    let (mut found, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for name in names {
        match describe(name) {
            Ok(description) => found.push(description),
            Err(error) => {
                output::warn(format_args!("{error:#}"));
                code = ExitCode::FAILURE;
            }
        }
    }
    match format {
        None => output::line(format_args!("{:#}", Value::from(found)))?,
        Some("json") => output::line(Value::from(found))?,
        Some(template) => found.iter().try_for_each(|each| output::line(fill(template, each)?))?,
    }
    Ok(code)
}

fn describe(home: &Home, name: &str) -> Result<Value> {
    let Record { id, name, created, spec, state } = client::find(home, name)?;
    let now = stats::measure(home, &id)?;
    let process = &spec.process;
    let arguments = words(&process.arguments);
    let error = state.error.clone().or_else(|| {
        let failure = state.exit.filter(|exit| exit.cause() == "error");
        failure?.explain(process)
    });
    Ok(json!({
        "Id": id,
        "Name": format!("/{name}"),
        "Created": time(created),
        "Image": spec.image,
        "Path": arguments.first(),
        "Args": arguments.get(1..),
        "RestartCount": state.restarts,
        "State": {
            "Status": state.status,
            "Running": state.status != Status::Exited,
            "Paused": state.status == Status::Paused,
            "Restarting": state.status == Status::Restarting,
            "OOMKilled": state.exit == Some(Exit::OutOfMemory),
            "ExitCode": state.exit.map_or(0, Exit::code),
            "Cause": state.exit.map(Exit::cause),
            "Error": error.unwrap_or_default(),
            "StartedAt": time(state.started),
            "FinishedAt": state.finished.map_or("0001-01-01T00:00:00Z".to_owned(), time),
        },
        "Usage": {
            "CpuTime": now.map(|now| now.cpu_time).or(state.usage.map(|all| all.cpu_time)),
            "PeakMemory": now.map(|now| now.peak_memory).or(state.usage.map(|all| all.peak_memory)),
            "Memory": now.map(|now| now.memory),
            "MemoryLimit": now.map(|now| now.memory_limit),
            "Pids": now.map(|now| now.threads),
        },
        "Config": {
            "Image": spec.image_name,
            "Hostname": spec.host_name,
            "User": process.user,
            "Env": words(process.environment.entries()),
            "WorkingDir": process.working_directory.lossy(),
            "Tty": process.terminal,
            "OpenStdin": process.interactive,
            "StopSignal": spec.stop_signal.unwrap_or(15).to_string(),
        },
        "Pod": spec.pod.as_ref().map(|_| spec.head().unwrap_or(&id)),
        "HostConfig": host_config(&spec),
        "Mounts": volume::describe::mounts(&spec),
        "NetworkSettings": network::describe::settings(&spec, &state),
        "Capabilities": holdings(home, &id)?.iter().map(capability).collect::<Value>(),
    }))
}

pub fn time(time: u64) -> String {
    DateTime::from_timestamp_nanos(time as i64).to_rfc3339_opts(SecondsFormat::Nanos, true)
}

fn host_config(spec: &Spec) -> Value {
    let (policy, retries) = match spec.restart {
        Restart::No => ("no", 0),
        Restart::OnFailure(most) => ("on-failure", most),
        Restart::Always => ("always", 0),
        Restart::UnlessStopped => ("unless-stopped", 0),
    };
    let tmpfs =
        spec.tmpfs.iter().map(|mount| (mount.path.clone(), crate::run::tmpfs::options(mount)));
    let mut flags = json!({
        "AutoRemove": !spec.keep,
        "Budget": spec.budget,
        "Memory": spec.limits.memory,
        "MemoryReservation": spec.limits.reservation,
        "NanoCpus": spec.limits.quota.saturating_mul(1_000_000),
        "CpusetCpus": cpu_list(spec.limits.cpus),
        "CpuShares": spec.limits.shares,
        "PidsLimit": spec.limits.threads,
        "Timeout": spec.timeout.map(|time| time.as_secs_f64()),
        "LogConfig": { "Config": { "max-size": log::limit(spec).to_string() } },
        "RestartPolicy": { "Name": policy, "MaximumRetryCount": retries },
        "ReadonlyRootfs": spec.read_only,
        "Tmpfs": tmpfs.collect::<Value>(),
        "Binds": volume::describe::binds(spec),
        "StorageOpt": volume::describe::storage_options(spec),
        "ShmSize": if spec.shm_size == 0 { 64 << 20 } else { spec.shm_size },
        "Init": spec.init,
        "CapDrop": capabilities::names(spec.dropped_capabilities),
    });
    for (key, value) in network::describe::flags(spec) {
        flags[key] = value;
    }
    flags
}

fn holdings(home: &Home, id: &Id) -> Result<Vec<Holding>> {
    let mut all: Vec<Holding> = Vec::new();
    loop {
        let index = all.last().map_or(0, |last| last.index.saturating_add(1));
        let page = match client::act(home, id.as_str(), Action::Holdings { index }) {
            Err(error) if error.is_no_such_compartment() => Vec::new(),
            page => page?,
        };
        let is_last = page.len() < MAX_HOLDINGS;
        all.extend(page.into_iter().filter_map(|reply| match reply {
            Reply::Holding(holding) => Some(holding),
            _ => None,
        }));
        ensure!(all.len() <= MAX_CAPABILITIES, "the node lists capabilities without end");
        if is_last {
            return Ok(all);
        }
    }
}

fn capability(holding: &Holding) -> Value {
    let kind = ObjectKind::from_number(holding.kind.into());
    let rights = Rights::from_bits_retain(holding.rights);
    json!({
        "Index": holding.index,
        "Name": Some(&holding.name).filter(|name| !name.is_empty()),
        "Kind": kind.map(|kind| format!("{kind:?}")),
        "Rights": rights.iter_names().map(|(name, _)| name.to_lowercase()).collect::<Value>(),
        "Size": (kind == Some(ObjectKind::Memory)).then_some(holding.size),
        "Revoked": holding.revoked,
    })
}

/// The part of Go's templates that scripts use most: `{{.A.B}}` and `{{json .A.B}}`.
fn fill(mut template: &str, root: &Value) -> Result<String> {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once("{{") {
        let (field, after) = rest.split_once("}}").context("the template lacks a }}")?;
        let (as_json, path) = match field.trim().strip_prefix("json ") {
            Some(path) => (true, path.trim()),
            None => (false, field.trim()),
        };
        let value = root.pointer(path.replace('.', "/").trim_end_matches('/'));
        ensure!(
            value.is_some() || path.starts_with('.') && !path.contains(' '),
            "the template's {field:?} is not supported; there are only {{{{.A.B}}}} and {{{{json .A.B}}}}"
        );
        text += before;
        match value.with_context(|| format!("the template's {field:?} is no key of `inspect`"))? {
            Value::String(string) if !as_json => text += string,
            value => text += &value.to_string(),
        }
        template = after;
    }
    Ok(text + template)
}
