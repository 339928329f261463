//! Every compartment's record: the stored ones, and over them those that the daemon is running.
//!
//! A compartment exists once its `record.json` does. Its name is a link that is made before that
//! and removed after it, so a link without a record means nothing. No start reads a folder.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};

use super::disk::{create_folder, read_json, unless_missing};
use super::names::is_hex;
use super::record::nanoseconds;
use super::{Id, Record, check_name};
use crate::home::Home;

pub const NO_SUCH_COMPARTMENT: &str = "no such compartment";

/// One kept compartment's files. Each is replaced whole or appended to, so anyone may read them.
pub struct Folder(pub(super) PathBuf);

impl Folder {
    pub fn of(home: &Home, id: &Id) -> Self {
        Self(home.state_folder().join("compartments").join(id.as_str()))
    }

    pub fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }

    /// An OCI layer. It is missing until the compartment has been saved once.
    pub fn changes(&self) -> PathBuf {
        self.0.join("changes.tar")
    }
}

pub struct Records {
    pub(super) home: Home,
    live: RefCell<HashMap<Id, Rc<RefCell<Record>>>>,
    live_names: RefCell<HashMap<String, Id>>,
}

impl Records {
    /// Use it only while holding the [`Lock`](super::Lock).
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), live: RefCell::default(), live_names: RefCell::default() }
    }

    pub fn folder(&self, id: &Id) -> Folder {
        Folder::of(&self.home, id)
    }

    fn path(&self, folder: &str) -> PathBuf {
        self.home.state_folder().join(folder)
    }

    /// Until `release`, this stands in for whatever is stored.
    pub fn hold(&self, record: Record) -> Rc<RefCell<Record>> {
        let id = record.id.clone();
        self.live_names.borrow_mut().insert(record.name.clone(), id.clone());
        let record = Rc::new(RefCell::new(record));
        self.live.borrow_mut().insert(id, record.clone());
        record
    }

    pub fn release(&self, record: &Record) {
        self.live.borrow_mut().remove(&record.id);
        self.live_names.borrow_mut().remove(&record.name);
    }

    /// As in Docker: a whole ID, then a name, then the start of an ID.
    pub fn resolve(&self, text: &str) -> Result<Id> {
        let whole = Id::try_from(text.to_owned()).ok().filter(|id| self.exists(id));
        if let Some(id) = whole.or_else(|| self.named(text.strip_prefix('/').unwrap_or(text))) {
            return Ok(id);
        }
        let mut matches = if is_hex(text) { self.ids(true)? } else { Vec::new() };
        matches.retain(|id| id.as_str().starts_with(text) && self.exists(id));
        match &matches[..] {
            [id] => Ok(id.clone()),
            [] => bail!("{NO_SUCH_COMPARTMENT}: {}", text.escape_debug()),
            _ => bail!("{} compartments have an ID that starts with {text}", matches.len()),
        }
    }

    fn exists(&self, id: &Id) -> bool {
        self.live.borrow().contains_key(id) || self.folder(id).record().exists()
    }

    fn named(&self, name: &str) -> Option<Id> {
        check_name(name).ok()?;
        self.live_names.borrow().get(name).cloned().or_else(|| {
            let target = fs::read_link(self.path("names").join(name)).ok()?;
            Id::try_from(target.to_str()?.to_owned()).ok().filter(|id| self.exists(id))
        })
    }

    /// A command that lost its daemon asks again with the same ID, and may keep its name.
    pub fn choose_name(&self, id: &Id, wanted: Option<String>) -> Result<String> {
        let rival = |name: &String| self.named(name).filter(|owner| owner != id);
        let Some(name) = wanted else {
            return id
                .names()
                .into_iter()
                .find(|name| rival(name).is_none())
                .context("no free name");
        };
        check_name(&name)?;
        match rival(&name) {
            None => Ok(name),
            Some(owner) => bail!(
                "the name {name:?} is already in use by compartment {}; remove that one, or \
                 choose another name",
                owner.short()
            ),
        }
    }

    pub fn get(&self, id: &Id) -> Result<Record> {
        if let Some(record) = self.live.borrow().get(id) {
            return Ok(record.borrow().clone());
        }
        let folder = self.folder(id);
        let record: Option<Record> = read_json(&folder.record())?;
        let mut record = record.ok_or_else(|| anyhow!("{NO_SUCH_COMPARTMENT}: {id}"))?;
        let last_logged = || fs::metadata(folder.0.join("log")).and_then(|log| log.modified());
        record.state.mourn(|| last_logged().map_or(0, nanoseconds));
        Ok(record)
    }

    pub fn list(&self, stored_too: bool) -> Result<impl Iterator<Item = Result<Record>>> {
        Ok(self.ids(stored_too)?.into_iter().filter(|id| self.exists(id)).map(|id| self.get(&id)))
    }

    fn ids(&self, stored_too: bool) -> Result<Vec<Id>> {
        let live = self.live.borrow();
        let mut ids = if stored_too { self.ids_in("compartments")? } else { Vec::new() };
        ids.retain(|id| !live.contains_key(id));
        ids.extend(live.keys().cloned());
        Ok(ids)
    }

    fn ids_in(&self, folder: &str) -> Result<Vec<Id>> {
        let path = self.path(folder);
        let entries = unless_missing(fs::read_dir(&path))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| Id::try_from(name.into_string().ok()?).ok()).collect())
    }

    /// Those whose policy starts them with a new node.
    pub fn to_revive(&self) -> Result<Vec<Record>> {
        let records = self.ids_in("revive")?.into_iter().flat_map(|id| self.get(&id));
        Ok(records.filter(Record::wants_revival).collect())
    }

    /// Makes all that a new kept compartment needs on disk but its record.
    pub fn make_room(&self, record: &Record) -> Result<()> {
        let (names, revive) = (self.path("names"), self.path("revive"));
        let make = || {
            for folder in [&self.folder(&record.id).0, &names, &revive] {
                create_folder(folder)?;
            }
            if record.wants_revival() {
                File::create(revive.join(record.id.as_str()))?;
            }
            unless_missing(fs::remove_file(names.join(&record.name)))?;
            symlink(record.id.as_str(), names.join(&record.name))
        };
        make().with_context(|| format!("cannot write in {}", self.home.state_folder().display()))
    }

    /// It works on a record that is too damaged to read.
    pub fn remove(&self, id: &Id) -> Result<()> {
        let folder = self.folder(id);
        let name = self.get(id).ok().map(|record| record.name);
        let name = name.filter(|name| self.named(name).as_ref() == Some(id));
        let remove = || {
            unless_missing(fs::remove_file(folder.record()))?;
            if let Some(name) = name {
                unless_missing(fs::remove_file(self.path("names").join(name)))?;
            }
            unless_missing(fs::remove_file(self.path("revive").join(id.as_str())))?;
            unless_missing(fs::remove_dir_all(&folder.0))
        };
        remove().map(drop).with_context(|| format!("cannot remove {}", folder.0.display()))
    }

    /// Removes the folders that a killed process left without a record.
    pub(super) fn sweep(&self) -> Result<()> {
        let ids = self.ids_in("compartments")?;
        ids.iter().filter(|id| !self.exists(id)).try_for_each(|id| self.remove(id))
    }
}
