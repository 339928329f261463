//! The members of a pod. Each has a *steward*: a worker that makes its files, and frees them once it
//! has left. It sleeps in between, so that leaving needs no thread or memory that might be refused.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::{LaunchFlags, Outcome, OutcomeKind};
use bulkhead_abi::storage::IMAGE;
use bulkhead_base::{Container, Credentials, Deadline, Errno, Mutex, Once, Result, Sleeper};
use bulkhead_process::calls::HOST_NAME;
use bulkhead_process::{
    close_container, founder, open_container, retire_container, start_worker, working_for,
};
use bulkhead_task::{Budget, Capability};
use bulkhead_vfs::{AtFlags, DirFd, ImageNumber, Location, SharedFolder, View};

use crate::furnishing::furnish;
use crate::launch::Command;
use crate::place::Premises;
use crate::program::failure;
use crate::runtime::{Images, add_image};
use crate::storage;

/// Between two looks at whether killed processes have gone.
const PAUSE: u64 = 5_000_000;

/// The head's `/dev/shm`.
static SHARED_FOLDER: Once<Location> = Once::unset();
static IMAGES: Mutex<BTreeMap<u32, &[u8]>> = Mutex::new(BTreeMap::new());

/// Dropping it kills the member's processes.
pub struct Membership(pub Container);

impl Drop for Membership {
    fn drop(&mut self) {
        close_container(self.0);
    }
}

pub fn share_folder(head: &View) -> Result<()> {
    let root = founder(head.copy(), Credentials::new(0, 0, Vec::new()));
    root.resolve(DirFd::CWD, b"/dev/shm", AtFlags::empty()).map(|it| SHARED_FOLDER.set(it))
}

/// `report` gets the command back once the member has its files.
pub fn join(
    mut command: Command,
    budget: Budget,
    premises: Arc<Premises>,
    report: impl FnOnce(core::result::Result<Command, Outcome>) + Send + 'static,
) -> Result<Membership> {
    let shares_processes = command.flags.contains(LaunchFlags::SHARES_PROCESSES);
    let container = open_container(budget.handle(), shares_processes)?;
    command.surroundings.host_name = HOST_NAME.text();
    let steward = move || {
        storage::forget_withdrawn();
        let furnished = furnish_member(&command);
        premises.settle(furnished.as_ref().ok().map(|view| (container, view.copy())));
        report(furnished.as_ref().map(|_| command).map_err(|&outcome| outcome));

        premises.await_vacancy();
        while !retire_container(container) {
            let _ = Sleeper::default().sleep_through_signals(Deadline::after(PAUSE));
        }
        furnished.into_iter().for_each(View::dismantle);
        storage::forget_withdrawn();
        drop(budget);
    };
    let started = working_for(container, || start_worker(steward));
    started.map(|()| Membership(container)).inspect_err(|_| _ = retire_container(container))
}

fn furnish_member(command: &Command) -> core::result::Result<View, Outcome> {
    let number = command.surroundings.image;
    let root = image(number).map_err(|errno| failure(OutcomeKind::BadImage, errno))?;
    let shm = SharedFolder::Bound(SHARED_FOLDER.clone());
    furnish(command, (Images { root, code: None }, ImageNumber(number)), shm)
}

/// It stays mapped for as long as the pod lasts, since its files' names point into it.
fn image(number: u32) -> Result<&'static [u8]> {
    let mut images = IMAGES.lock();
    if let Some(image) = images.get(&number) {
        return Ok(image);
    }
    let entry = storage::find_entry(number).filter(|entry| entry.name == IMAGE);
    let image = add_image(ImageNumber(number), entry.ok_or(Errno::EIO)?.rings)?;
    Ok(images.entry(number).or_insert(image))
}
