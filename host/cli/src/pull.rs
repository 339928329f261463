//! `pull`, and the pull that `run` makes first.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result, ensure};
use bulkhead_images::{Error, Pulled, Quoted, RemoteName, Store, StoredImage};
use bulkhead_node::home::Home;
use bulkhead_registry::Repository;

use crate::{images, output, progress};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    manner: Manner,
    /// The image's name in its registry
    #[arg(value_name = "NAME[:TAG|@DIGEST]")]
    name: RemoteName,
}

#[derive(clap::Args)]
struct Manner {
    /// Do not report on the pull
    #[arg(short, long)]
    quiet: bool,
    /// The image's platform, which can only be linux/amd64
    #[arg(long, value_parser = platform)]
    platform: Option<String>,
}

#[derive(clap::Args)]
pub struct PullFlags {
    /// When to fetch the image from its registry
    #[arg(long, value_enum, value_name = "WHEN", default_value_t)]
    pull: Policy,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Policy {
    #[default]
    Missing,
    Always,
    Never,
}

fn platform(text: &str) -> Result<String> {
    let architecture = text.strip_prefix("linux/").unwrap_or(text);
    ensure!(
        matches!(architecture, "linux" | "amd64" | "amd64/v1" | "x86_64"),
        "Bulkhead runs only linux/amd64"
    );
    Ok(text.to_owned())
}

pub fn pull(home: &Home, Options { manner, name }: &Options) -> Result<()> {
    let pulled = manner.fetch(&Store::open(home.path())?, name);
    let pulled = pulled.with_context(|| format!("cannot pull {name}"))?;
    images::place_early(home, &pulled.image);
    if !manner.quiet {
        output::line(format_args!("Digest: {}", pulled.digest))?;
        let status = if pulled.is_new { "Downloaded newer image" } else { "Image is up to date" };
        output::line(format_args!("Status: {status} for {name}"))?;
    }
    output::line(name)
}

impl PullFlags {
    /// Leaves standard output to the program.
    pub fn obtain(&self, home: &Home, image: &str) -> Result<StoredImage> {
        let store = Store::open(home.path())?;
        let (name, failure): (RemoteName, _) = if self.pull == Policy::Always {
            (image.parse()?, format!("cannot pull {image}"))
        } else {
            match (store.resolve(image), image.parse()) {
                (Err(Error::NotFound(_)), Ok(name)) if self.pull == Policy::Missing => {
                    (name, format!("no such image: {}, and cannot pull it", Quoted::new(image)))
                }
                (found, _) => return Ok(found?),
            }
        };
        if !self.manner.quiet && stderr().is_terminal() {
            output::warn(format_args!("pulling {name}"));
        }
        let Pulled { image, digest, is_new } = self.manner.fetch(&store, &name).context(failure)?;
        if !self.manner.quiet && is_new {
            output::warn(format_args!("pulled {name}, with digest {digest}"));
        }
        Ok(image)
    }
}

impl Manner {
    fn fetch(&self, store: &Store, name: &RemoteName) -> Result<Pulled> {
        Ok(if self.quiet {
            store.pull(name, &Repository::new(name, |_| ())?, &mut ())?
        } else {
            let repository = Repository::new(name, |text| output::warn(text))?;
            store.pull(name, &repository, &mut *progress::reporter())?
        })
    }
}
