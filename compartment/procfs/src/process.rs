//! `/proc/PID`, and `/proc/PID/task/TID`.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_base::{Errno, Result};
use bulkhead_memory::Landmarks;
use bulkhead_process::{Process, Resources, Thread, table};
use bulkhead_vfs::{Caller, Entry, FileType, Location, Synthetic};

use crate::descriptors::OpenFiles;
use crate::directory::{self, Fixed, Item, Items, Listing};
use crate::{mappings, network, status};

/// It keeps nothing alive, since a process can hold its own directory open.
#[derive(Clone)]
pub struct Subject {
    id: u32,
    process: Weak<Process>,
    /// Whether it stands for all the threads.
    pub is_whole: bool,
}

/// A thread's directory lacks the first.
const ITEMS: Items<Subject> = &[
    ("task", Item::Directory(|subject| Arc::new(Threads(subject.clone())))),
    (
        "cmdline",
        Item::File(|subject, _| {
            strings(subject.thread()?.resources(), |landmarks| landmarks.arguments)
        }),
    ),
    ("comm", Item::File(|subject, _| Ok([subject.thread()?.name().text(), b"\n"].concat()))),
    (
        "cwd",
        Item::Link(|subject, caller| {
            link(caller, subject.inspect(caller)?.view.working_directory())
        }),
    ),
    (
        "environ",
        Item::File(|subject, caller| {
            strings(subject.inspect_if_alive(caller)?, |landmarks| landmarks.environment)
        }),
    ),
    (
        "exe",
        Item::Link(|subject, caller| {
            link(caller, subject.inspect(caller)?.memory.executable.clone())
        }),
    ),
    ("fd", Item::Directory(|subject| Arc::new(OpenFiles(subject.clone())))),
    ("maps", Item::File(mappings::maps)),
    (
        "mountinfo",
        Item::File(|subject, _| {
            subject.thread()?.resources().ok_or(Errno::EINVAL)?.view.print_mountinfo()
        }),
    ),
    (
        "mounts",
        Item::File(|subject, _| {
            subject.thread()?.resources().ok_or(Errno::EINVAL)?.view.print_mounts()
        }),
    ),
    ("net", Item::Directory(|_| Arc::new(Fixed(network::NET)))),
    ("root", Item::Link(|subject, caller| link(caller, subject.inspect(caller)?.view.root()))),
    ("stat", Item::File(status::stat)),
    ("statm", Item::File(status::statm)),
    ("status", Item::File(status::status)),
];

impl Subject {
    pub fn process(thread: &Thread) -> Entry {
        Self::entry(thread, true)
    }

    fn entry(thread: &Thread, is_whole: bool) -> Entry {
        Entry::Directory(Arc::new(Subject {
            id: thread.id(),
            process: Arc::downgrade(&thread.process),
            is_whole,
        }))
    }

    /// Fails once it has been reaped, even if another has its number.
    pub fn thread(&self) -> Result<Arc<Thread>> {
        let thread = table::lock().thread(self.id)?.clone();
        if Arc::as_ptr(&thread.process) == self.process.as_ptr() {
            Ok(thread)
        } else {
            Err(Errno::ESRCH)
        }
    }

    /// What only its owner may see. `None` for a zombie.
    pub fn inspect_if_alive(&self, caller: &Caller) -> Result<Option<Resources>> {
        let thread = self.thread()?;
        // Taken first: the thread may be about to run a set-user-id program.
        let resources = thread.resources();
        if thread.may_be_inspected_by(caller) { Ok(resources) } else { Err(Errno::EACCES) }
    }

    pub fn inspect(&self, caller: &Caller) -> Result<Resources> {
        self.inspect_if_alive(caller)?.ok_or(Errno::ENOENT)
    }

    fn items(&self) -> Items<Subject> {
        &ITEMS[usize::from(!self.is_whole)..]
    }
}

impl Synthetic for Subject {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        self.thread().map_err(|_| Errno::ENOENT)?;
        directory::find(self.items(), self, caller, name)
    }

    fn list(&self, _: &Caller) -> Listing {
        self.thread().map_or(Listing::new(), |_| directory::list(self.items()))
    }

    fn owner(&self) -> (u32, u32) {
        self.thread()
            .map(|thread| thread.credentials())
            .map_or((0, 0), |who| (who.user.effective, who.group.effective))
    }
}

struct Threads(Subject);

impl Synthetic for Threads {
    fn lookup(&self, _: &Caller, name: &[u8]) -> Result<Entry> {
        let thread = Subject { id: directory::parse_number(name)?, ..self.0.clone() }.thread();
        Ok(Subject::entry(&*thread.map_err(|_| Errno::ENOENT)?, false))
    }

    fn list(&self, _: &Caller) -> Listing {
        let Ok(thread) = self.0.thread() else { return Listing::new() };
        let (leader, threads) = (thread.process.id, thread.process.threads());
        let others = threads.iter().map(|thread| thread.id()).filter(|&id| id != leader);
        directory::numbered([leader].into_iter().chain(others), FileType::Directory)
    }

    fn owner(&self) -> (u32, u32) {
        self.0.owner()
    }
}

pub fn link(caller: &Caller, target: Location) -> Result<Entry> {
    Ok(Entry::Magic { text: target.path(&caller.view)?, target })
}

/// As they are now, for a program may rewrite them. Empty if it has unmapped them.
fn strings(resources: Option<Resources>, choose: fn(Landmarks) -> Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(Resources { memory, .. }) = resources {
        let range = choose(memory.landmarks());
        bytes.try_reserve_exact((range.end - range.start) as usize)?;
        bytes.resize((range.end - range.start) as usize, 0);
        if memory.space.read(range.start, &mut bytes).is_err() {
            bytes.clear();
        }
    }
    Ok(bytes)
}
