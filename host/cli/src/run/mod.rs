//! `run`, `start` and `exec`: the commands that start a process.

pub mod env_file;
pub mod exec;
pub mod options;
mod pod;
mod spec;
pub mod start;

use anyhow::{Result, bail};
pub use bulkhead_bundle::notation::{capabilities, tmpfs};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Id, Usage};

pub use self::options::Options;
use crate::attach::{self, Streams};
use crate::output::{self, warn};

/// Returns the exit code.
pub fn run(home: &Home, options: &Options) -> Result<u8> {
    let image = options.pull.obtain(home, &options.image_name())?;
    let id = Id::random()?;
    let (belonging, account) = (options.pod.settle(home)?, |user: &str| Ok(image.user(user)?));
    let spec = options.spec(&id, belonging, image.id().to_string(), image.config(), account)?;
    let (process, has_network) = (spec.process.clone(), spec.network.is_some());
    let request = |attach| Request::Run {
        id: id.clone(),
        name: options.name.clone(),
        spec: spec.into(),
        attach,
    };
    if options.process.detach {
        let exit = attach::detached(home, &request(None))?;
        output::line(&id)?;
        return Ok(exit.map_or(0, |exit| attach::report(exit, &process)));
    }

    let streams = Streams::new(process.interactive, process.terminal)?;
    let request = request(Some(streams.attach()));
    let (mut connection, first) = client::request(home, &Wishes::default(), &request)?;
    let ending = streams.attend(&mut connection, first)?;
    let code = attach::report(ending.exit, &process);
    if code != 0 && ending.missed_network && !has_network {
        warn("the program tried to use the network, and has none; `--network nat` grants one");
    }
    if options.time {
        let Reply::Released(Usage { life, cpu_time, peak_memory, .. }) = connection.receive()?
        else {
            bail!("the daemon did not report what the compartment used");
        };
        warn(format_args!("life {life} ns, cpu {cpu_time} ns, peak memory {peak_memory} bytes"));
    }
    Ok(code)
}
