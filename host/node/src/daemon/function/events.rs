//! `Event` calls. Each is a file from before it is accepted until after it has run.
//!
//! So one whose node ends first runs again, and one that has failed by its own fault does not.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bulkhead_images::Store;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::sleep;

use super::Deployed;
use super::call::new_request_id;
use super::gate::Permit;
use super::transcript::Transcript;
use crate::daemon::service::Service;
use crate::state::function::DenialKind;
use crate::state::{self, install};

/// Starts each file, before the payload. Its last byte is the version.
const MAGIC: &[u8] = b"BHEVENT\x01";
const DRAFT: &str = "new";
const MAX_EVENTS: u64 = 10_000;
/// After the node has had no room for one, or could not load its function.
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct Spool {
    folder: PathBuf,
    /// The names of those that wait: the time, a `_` and the request ID.
    waiting: RefCell<VecDeque<String>>,
    /// With those that are being written, and those that run.
    count: Cell<u64>,
    has_dispatcher: Cell<bool>,
}

impl Spool {
    pub fn open(folder: PathBuf) -> Self {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
        for draft in names.extract_if(.., |name| name.ends_with(DRAFT)) {
            let _ = fs::remove_file(folder.join(draft));
        }
        names.sort();
        let count = Cell::new(names.len() as u64);
        Self {
            folder,
            waiting: RefCell::new(names.into()),
            count,
            has_dispatcher: Cell::new(false),
        }
    }

    pub fn count(&self) -> u64 {
        self.count.get()
    }
}

fn write(path: &Path, payload: &[u8]) -> std::io::Result<()> {
    let draft = path.with_extension(DRAFT);
    let mut file = File::create(&draft)?;
    let written =
        file.write_all(&[MAGIC, payload].concat()).and_then(|()| install(&file, &draft, path));
    written.inspect_err(|_| _ = fs::remove_file(&draft))?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Returns the request ID and the payload.
fn read(folder: &Path, name: &str) -> Result<(String, Vec<u8>)> {
    let bytes = fs::read(folder.join(name))?;
    let request_id = name.split_once('_').map(|(_, id)| id).filter(|id| id.len() == 36);
    let parts = request_id.zip(bytes.strip_prefix(MAGIC));
    let (request_id, payload) = parts.context("it is damaged, or from a later Bulkhead")?;
    Ok((request_id.to_owned(), payload.to_vec()))
}

impl Deployed {
    /// Returns the request ID, once the event is on disk.
    pub(super) async fn accept(
        self: &Rc<Self>,
        service: &Rc<Service>,
        payload: Vec<u8>,
    ) -> Result<String> {
        let (spool, request_id) = (&self.spool, new_request_id()?);
        if spool.count() >= MAX_EVENTS {
            bail!(
                DenialKind::Overloaded.because(format!("{MAX_EVENTS} events are waiting already"))
            );
        }
        let name = format!("{:020}_{request_id}", state::now());
        let path = spool.folder.join(&name);
        spool.count.update(|count| count + 1);
        let written = spawn_blocking(move || write(&path, &payload)).await?;
        written
            .inspect_err(|_| spool.count.update(|count| count - 1))
            .context("cannot store the event")?;
        spool.waiting.borrow_mut().push_back(name);
        self.dispatch(service);
        Ok(request_id)
    }

    /// Sees to it that those that wait get their turns at the gate.
    pub(super) fn dispatch(self: &Rc<Self>, service: &Rc<Service>) {
        if self.spool.has_dispatcher.replace(true) {
            return;
        }
        let (this, service) = (self.clone(), service.clone());
        spawn_local(async move {
            while !this.spool.waiting.borrow().is_empty()
                && !service.halting.get()
                && let Some(permit) = this.gate.pass().await
                && let Some(name) = { this.spool.waiting.borrow_mut().pop_front() }
            {
                spawn_local(this.clone().run_event(service.clone(), name, permit));
            }
            this.spool.has_dispatcher.set(false);
        });
    }

    async fn run_event(self: Rc<Self>, service: Rc<Service>, name: String, permit: Permit) {
        let spool = &self.spool;
        match read(&spool.folder, &name) {
            // It stays, for whoever can read it.
            Err(error) => Transcript::new(Some(self.clone()))
                .note(format_args!("bulkhead: cannot read the event {name:?}: {error:#}")),
            Ok((request_id, payload)) => {
                if self.call(&service, request_id, payload).await.is_err() {
                    tokio::select! {
                        () = sleep(RETRY_DELAY) => {}
                        _ = service.stage_where(|stage| stage.is_final()) => return,
                    }
                    drop(permit);
                    spool.waiting.borrow_mut().push_front(name);
                    return self.dispatch(&service);
                }
                let _ = fs::remove_file(spool.folder.join(name));
            }
        }
        spool.count.update(|count| count - 1);
    }
}

/// For a node that has just started: runs the events that an earlier one left, and drops the code
/// that no function has.
pub fn revive_all(service: &Rc<Service>) {
    let Ok(functions) = service.records.functions() else { return };
    let functions: Vec<_> = functions.collect();
    for function in functions.iter().flatten() {
        if let Ok(deployed) = service.functions.find(service, &function.name) {
            deployed.dispatch(service);
        }
    }
    // One that cannot be read may have any code.
    if let Ok(functions) = functions.into_iter().collect::<Result<Vec<_>>>() {
        let home = service.functions.home.clone();
        let is_used =
            move |revision: &str| functions.iter().any(|it| it.revision.as_str() == revision);
        spawn_blocking(move || Store::open_code(home.path())?.sweep_code(is_used));
    }
}
