//! The lock on the state, and files that are replaced whole.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::home::Home;

/// What a JSON file holds.
pub trait Format: Serialize + DeserializeOwned {
    /// It and all before it can be read.
    const NEWEST: u32 = 1;

    /// The oldest that can hold this value, so that an older Bulkhead opens all that it understands.
    fn version(&self) -> u32 {
        Self::NEWEST
    }
}

pub struct Lock {
    _file: File,
}

impl Lock {
    /// Returns `None` if another process holds it.
    pub fn try_take(home: &Home) -> Result<Option<Self>> {
        let folder = home.state_folder();
        let file = (create_folder(&folder).and_then(|()| File::create(folder.join("lock"))))
            .with_context(|| format!("cannot use {}", folder.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot lock {}", folder.display())),
        }
    }
}

/// Records hold tenants' variables and files, which are for the owner alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

pub fn read_json<T: Format>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Anything {}

    let read = || {
        let Some(json) = unless_missing(fs::read(path))? else { return Ok(None) };
        let Versioned::<Anything> { version, .. } = serde_json::from_slice(&json)?;
        ensure!(
            (1..=T::NEWEST).contains(&version),
            "it has version {version}, and this Bulkhead reads up to {}",
            T::NEWEST
        );
        Ok(Some(serde_json::from_slice(&json)?))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn write_json(path: &Path, contents: &impl Format) -> Result<()> {
    let json = serde_json::to_vec(&Versioned { version: contents.version(), contents })?;
    let draft = path.with_extension("new");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(&json)?;
        install(&file, &draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Whoever is killed when, and if the power fails, `path` is the old file or all of the new one.
pub fn install(file: &File, draft: &Path, path: &Path) -> io::Result<()> {
    file.sync_data()?;
    fs::rename(draft, path)
}
