//! `fn deploy`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_images::Store;
use bulkhead_node::client::function::{CodeSource, deploy_with};
use bulkhead_node::home::Home;
use bulkhead_node::state::Text;
use bulkhead_node::state::function::{Function, Mode, Replacing};

use crate::network::NetworkFlags;
use crate::run::{env_file, options};
use crate::{limits, output};

#[derive(clap::Args)]
// They are refused, since a function has many instances.
#[command(mut_arg("publish", |flag| flag.hide(true)), mut_arg("ip", |flag| flag.hide(true)))]
pub struct Options {
    name: String,
    /// The image that it runs in
    #[arg(long)]
    image: String,
    /// Its code, which appears in /var/task
    #[arg(long, value_name = "DIR|ZIP")]
    code: Option<PathBuf>,
    /// What to call, as in app.handler
    #[arg(long, value_name = "FILE.FUNCTION")]
    handler: Option<String>,
    /// The most memory that one instance may use [default: 128m]
    #[arg(short, long, value_name = "SIZE", value_parser = limits::memory)]
    memory: Option<u64>,
    /// Fail a call after this long [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    timeout: Option<Duration>,
    /// Set a variable, or with no value, copy it from this environment
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Read variables from a file, one on each line
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    #[command(flatten)]
    network: NetworkFlags,
    /// Share this budget's limits with its other compartments
    #[arg(long, value_name = "NAME", value_parser = options::name)]
    budget: Option<String>,
    /// The most calls that may run at once
    #[arg(long, value_name = "N", default_value_t = Function::DEFAULT_CONCURRENCY)]
    concurrency: u32,
    /// Start the runtime anew for each call, and keep no template
    #[arg(long, conflicts_with = "reuse")]
    cold: bool,
    /// Keep instances for further calls, as Lambda does
    #[arg(long)]
    reuse: bool,
    /// A program that speaks the Lambda Runtime API, with its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn deploy(home: &Home, options: Options) -> Result<()> {
    let image = Store::open(home.path())?.resolve(&options.image)?;
    let mut function = Function {
        variables: options.variables()?,
        network: options.network.settle()?,
        handler: options.handler.unwrap_or_default(),
        command: options.command,
        memory: options.memory.filter(|&size| size != 0).unwrap_or(Function::DEFAULT_MEMORY),
        timeout: options.timeout.unwrap_or(Function::DEFAULT_TIMEOUT),
        concurrency: options.concurrency,
        mode: match (options.cold, options.reuse) {
            (true, _) => Mode::Cold,
            (_, true) => Mode::Reuse,
            _ => Mode::Template,
        },
        budget: options.budget,
        ..Function::new(options.name, image.id().to_string(), options.image)?
    };
    let code = options.code.as_deref().map_or(CodeSource::None, CodeSource::Path);
    deploy_with(home, &mut function, code, Replacing::Anything)?;
    output::line(function.name)
}

impl Options {
    fn variables(&self) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for (name, value) in env_file::gather(&self.env_file, &self.env)? {
            let complaint = format!("the variable {:?} is not UTF-8", Text(name.clone()));
            let text = |bytes| String::from_utf8(bytes).ok().with_context(|| complaint.clone());
            match value {
                Some(value) => variables.insert(text(name)?, text(value)?),
                None => variables.remove(&text(name)?),
            };
        }
        Ok(variables)
    }
}
