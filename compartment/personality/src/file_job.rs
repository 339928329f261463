//! Jobs on files, each done by a worker as root.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{OrderKind, Outcome, OutcomeKind};
use bulkhead_archive::{archive, extract, restore_changes, save_changes};
use bulkhead_base::{Credentials, Errno, Result, Sleeper, Wake};
use bulkhead_process::{Sponsor, founder, start_worker};
use bulkhead_vfs::{AtFlags, Caller, DirFd, FileType, View};

use crate::host::{Session, Stream};
use crate::program::failure;

/// Dropping it interrupts the worker.
pub struct FileJob(Arc<Sleeper>);

impl FileJob {
    pub fn start(
        kind: OrderKind,
        path: Vec<u8>,
        session: Arc<Session>,
        view: View,
    ) -> Result<Self> {
        let root = founder(view, Credentials::new(0, 0, Vec::new()));
        let job = FileJob(root.sleeper.clone());
        start_worker(move || {
            session.ended(match work(&root, kind, &path, &session) {
                Ok(value) => Outcome { kind: OutcomeKind::Exited as u32, value },
                Err(errno) => failure(OutcomeKind::JobFailed, errno),
            })
        })
        .map(|()| job)
    }
}

impl Drop for FileJob {
    fn drop(&mut self) {
        self.0.set_interrupted(true);
        self.0.wake();
    }
}

/// Returns the job's status.
fn work(root: &Caller, kind: OrderKind, path: &[u8], session: &Arc<Session>) -> Result<u32> {
    let stream = |lane| Stream::open(session, lane);
    let result = match kind {
        OrderKind::Examine => {
            let file = root.resolve(DirFd::CWD, path, AtFlags::empty())?;
            return Ok((file.file_type() != Some(FileType::Directory)).into());
        }
        OrderKind::Archive => archive(root, path, &stream(Lane::Stdout)),
        OrderKind::Extract => extract(root, path, &stream(Lane::Stdin)),
        OrderKind::SaveChanges => save_changes(root, &stream(Lane::Stdout)),
        OrderKind::RestoreChanges => restore_changes(root, &stream(Lane::Stdin)),
        _ => return Err(Errno::EINVAL),
    };
    result.map(|()| 0).map_err(|error| {
        session.say(&root.sleeper, &format!("{error}\n"));
        error.errno
    })
}
