//! Compiles the node for bare metal, and leaves `kernel`, `bundle` and `symbols` in `OUT_DIR`.

#![forbid(unsafe_code)]

mod compile;
#[path = "../src/features.rs"]
mod features;
mod pack;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::features::Feature;

const KERNEL: &str = "kernel";

/// In the bundle's order, with what each is for. Each is the binary of the package `bulkhead-NAME`.
const PROGRAMS: [(&str, Option<Feature>); 8] = [
    ("supervisor", None),
    ("channel-driver", None),
    ("balloon-driver", None),
    ("net-driver", Some(Feature::Network)),
    ("disk-driver", Some(Feature::Volumes)),
    ("switch", Some(Feature::Network)),
    ("personality", None),
    ("file-server", Some(Feature::Volumes)),
];

const NODE_SOURCES: [&str; 7] =
    ["abi", "compartment", "kernel", "lib", "system", "Cargo.lock", "Cargo.toml"];

/// A command can no more use another build's daemon than its node, so these count in the hash.
const DAEMON_SOURCES: [&str; 2] = ["host/images/src", "host/node/src"];

/// The daemon includes the bootstraps of functions.
const SOURCE_KINDS: [&str; 3] = ["rs", "py", "js"];

fn main() {
    if let Err(error) = build() {
        eprintln!("error: {error:#}");
        std::process::exit(1);
    }
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let package = env::current_dir()?;
    let workspace = package.ancestors().nth(3).context("the workspace is missing")?;
    let existing = |names: &[&str]| -> Vec<PathBuf> {
        names.iter().map(|name| workspace.join(name)).filter(|path| path.exists()).collect()
    };
    for source in existing(&NODE_SOURCES).iter().chain(&existing(&DAEMON_SOURCES)) {
        println!("cargo::rerun-if-changed={}", source.display());
    }

    let programs = PROGRAMS.into_iter().filter(|(_, need)| need.is_none_or(Feature::is_built));
    let names: Vec<_> = [KERNEL].into_iter().chain(programs.map(|(name, _)| name)).collect();
    let binaries = compile::node(workspace, &out, &names)?;
    let read = |name: &'static str| {
        let file = fs::read(binaries.join(name)).with_context(|| format!("cannot read {name}"))?;
        Ok((name, file))
    };
    let files = names.into_iter().map(read).collect::<Result<Vec<_>>>()?;

    let mut hasher = DefaultHasher::new();
    for (name, contents) in [
        ("kernel", pack::kernel(&files[0].1).context("cannot pack the kernel")?),
        ("bundle", pack::bundle(&files[1..])?),
        ("symbols", pack::symbols(&files)?.into_bytes()),
    ] {
        contents.hash(&mut hasher);
        fs::write(out.join(name), contents)?;
    }
    for folder in existing(&DAEMON_SOURCES) {
        hash_tree(&folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=BULKHEAD_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> Result<()> {
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut children = entries.collect::<Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash_tree(child, hasher))?;
    } else if path
        .extension()
        .is_some_and(|extension| SOURCE_KINDS.iter().any(|it| extension == *it))
    {
        fs::read(path)?.hash(hasher);
    }
    Ok(())
}
