//! `fn serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_functions::{Bounds, Credentials, Server, Settings};
use bulkhead_images::Store;
use bulkhead_node::home::Home;

use crate::network::NetworkFlags;
use crate::output;
use crate::run::options;

const GRANTS: &str = "For functions that the API creates";

#[derive(clap::Args)]
// They are refused, since a function has many instances.
#[command(mut_arg("publish", |flag| flag.hide(true)), mut_arg("ip", |flag| flag.hide(true)))]
pub struct Options {
    /// Where to listen; any address but loopback needs credentials
    #[arg(long, value_name = "[IP:]PORT", default_value = "127.0.0.1:9000", value_parser = address)]
    listen: SocketAddr,
    /// Take only requests that are signed with a key in this file, written as ~/.aws/credentials is
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Run zips for this runtime in this image [default: the image that is named as the runtime]
    #[arg(long, value_name = "RUNTIME=IMAGE", value_parser = runtime)]
    runtime: Vec<(String, String)>,
    /// Share this budget's limits with its other compartments
    #[arg(long, value_name = "NAME", value_parser = options::name, help_heading = GRANTS)]
    budget: Option<String>,
    #[command(flatten, next_help_heading = GRANTS)]
    network: NetworkFlags,
}

pub fn serve(home: &Home, options: Options) -> Result<()> {
    let network = options.network.settle()?;
    ensure!(
        network.as_ref().is_none_or(|it| it.address.is_none() && it.published.is_empty()),
        "a function has many instances, so it can have no fixed address or published port"
    );
    for (runtime, image) in &options.runtime {
        let found = Store::open(home.path())?.resolve(image);
        found.with_context(|| format!("cannot serve the runtime {runtime:?}"))?;
    }
    let settings = Settings {
        home: home.clone(),
        credentials: match &options.credentials {
            Some(path) => Some(Credentials::from_file(path)?),
            None => Credentials::from_environment()?,
        },
        runtimes: options.runtime.into_iter().collect(),
        network,
        budget: options.budget,
        bounds: Bounds::default(),
    };
    let server = Server::bind(options.listen, settings)?;
    output::line(format_args!("listening on http://{}", server.address()?))?;
    server.run();
    Ok(())
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let on_loopback = port.map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| "expected 9000, 127.0.0.1:9000 or [::1]:9000")
}

fn runtime(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, image)| !name.is_empty() && !image.is_empty());
    let (name, image) = pair.ok_or("expected RUNTIME=IMAGE, as in python3.12=python:3.12-slim")?;
    Ok((name.to_owned(), image.to_owned()))
}
