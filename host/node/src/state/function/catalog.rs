//! Functions on disk. One exists once its `function.json` does.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Denial, DenialKind, Function};
use crate::home::Home;
use crate::state::disk::{create_folder, read_json, unless_missing, write_json};
use crate::state::log::Log;
use crate::state::{Folder, Records};

impl Folder {
    /// The name must have been checked.
    pub fn of_function(home: &Home, name: &str) -> Self {
        Self(home.state_folder().join("functions").join(name))
    }

    fn function(&self) -> PathBuf {
        self.0.join("function.json")
    }

    /// Holds a file for each `Event` call that has been accepted, and is not over.
    pub fn events(&self) -> PathBuf {
        self.0.join("events")
    }
}

impl Function {
    /// Anyone may read it.
    pub fn log(home: &Home, name: &str) -> Log {
        Log::on_disk(&Folder::of_function(home, name))
    }

    pub(crate) fn not_found(name: &str) -> Denial {
        DenialKind::NotFound.because(format_args!("no such function: {}", name.escape_debug()))
    }
}

impl Records {
    pub fn function(&self, name: &str) -> Result<Option<Function>> {
        match Function::check_name(name) {
            Ok(()) => read_json(&Folder::of_function(&self.home, name).function()),
            Err(_) => Ok(None),
        }
    }

    /// In the order of their names.
    pub fn functions(&self) -> Result<impl Iterator<Item = Result<Function>>> {
        let path = self.home.state_folder().join("functions");
        let entries = unless_missing(fs::read_dir(&path))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut names: Vec<_> = names.flat_map(|name| name.into_string()).collect();
        names.sort();
        Ok(names.into_iter().filter_map(|name| self.function(&name).transpose()))
    }

    /// Replaces the one before, whole or not at all.
    pub fn store_function(&self, function: &Function) -> Result<()> {
        let folder = Folder::of_function(&self.home, &function.name);
        if !folder.function().exists() {
            // What a removal that was cut short has left is not the new function's.
            unless_missing(fs::remove_dir_all(&folder.0))?;
        }
        create_folder(&folder.events())
            .with_context(|| format!("cannot write in {}", folder.0.display()))?;
        write_json(&folder.function(), function)
    }

    /// It works on a function that is too damaged to read.
    pub fn remove_function(&self, name: &str) -> Result<()> {
        Function::check_name(name).map_err(|_| Function::not_found(name))?;
        let folder = Folder::of_function(&self.home, name);
        let cannot = || format!("cannot remove {}", folder.0.display());
        unless_missing(fs::remove_file(folder.function()))
            .with_context(cannot)?
            .ok_or_else(|| Function::not_found(name))?;
        fs::remove_dir_all(&folder.0).with_context(cannot)
    }
}
