//! `/proc/PID`, and `/proc/PID/task/TID`.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_memory::AddressSpace;
use bulkhead_process::{Process, Resources, Thread, table};
use bulkhead_vfs::{Caller, Entry, FileType, Location, Synthetic, View};

use crate::contents::contents;
use crate::descriptors::OpenFiles;
use crate::directory::{self, Fixed, Item, Items, Listing};
use crate::namespaces::Namespaces;
use crate::{limits, mappings, network, program, stat, status};

/// It keeps nothing alive, since a process can hold its own directory open.
#[derive(Clone)]
pub struct Subject {
    id: u32,
    process: Weak<Process>,
    /// Whether it stands for all the threads.
    pub is_whole: bool,
}

/// It gets `None` once the program has gone.
type Describe = fn(Option<&AddressSpace>, &Caller) -> Result<Vec<u8>>;

/// Each id stands for itself.
const SAME_IDS: &str = "         0          0 4294967295";

/// A thread's directory lacks the first, and a process's the last.
const ITEMS: Items<Subject> = &[
    ("task", Item::Directory(|subject| Arc::new(Threads(subject.clone())))),
    ("auxv", Item::Special(|subject| subject.about_memory(0o400, program::auxiliary_vector))),
    ("cgroup", Item::Line("0::/")),
    ("cmdline", Item::File(program::command_line)),
    ("comm", Item::Setting(program::name, program::rename)),
    ("cpuset", Item::Line("/")),
    ("cwd", Item::Link(|subject, by| link(by, subject.inspect(by)?.view.working_directory()))),
    ("environ", Item::Special(|subject| subject.about_memory(0o400, program::environment))),
    ("exe", Item::Link(|subject, by| link(by, subject.inspect(by)?.memory.executable.clone()))),
    ("fd", Item::Directory(|subject| open_files(subject, true))),
    ("fdinfo", Item::Directory(|subject| open_files(subject, false))),
    ("gid_map", Item::Line(SAME_IDS)),
    ("io", Item::File(stat::io)),
    ("limits", Item::File(limits::limits)),
    ("maps", Item::Special(mappings::maps)),
    ("mem", Item::Special(contents)),
    ("mountinfo", Item::File(|subject, _| subject.view()?.print_mountinfo())),
    ("mounts", Item::File(|subject, _| subject.view()?.print_mounts())),
    ("net", Item::Directory(|_| Arc::new(Fixed(network::NET)))),
    ("ns", Item::Directory(|subject| Arc::new(Namespaces(subject.clone())))),
    ("oom_score", Item::File(program::oom_score)),
    ("oom_score_adj", Item::Setting(program::expendability, program::set_expendability)),
    ("personality", Item::File(program::personality)),
    ("root", Item::Link(|subject, by| link(by, subject.inspect(by)?.view.root()))),
    ("schedstat", Item::File(stat::schedstat)),
    ("smaps", Item::Special(mappings::smaps)),
    ("smaps_rollup", Item::Special(|subject| subject.about_memory(0o444, mappings::rollup))),
    ("stat", Item::File(stat::stat)),
    ("statm", Item::File(stat::statm)),
    ("status", Item::File(status::status)),
    ("uid_map", Item::Line(SAME_IDS)),
    // As from a Linux that has no names for its functions.
    ("wchan", Item::File(|_, _| Ok(b"0".into()))),
    ("children", Item::File(program::children)),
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
        self.thread()?.resources_inspected_by(caller)
    }

    pub fn inspect(&self, caller: &Caller) -> Result<Resources> {
        self.inspect_if_alive(caller)?.ok_or(Errno::ENOENT)
    }

    /// For an open file to keep. The opener's rights decide, and only for the program that runs now,
    /// so nothing is gained by handing the file to a set-user-ID program, or by becoming one.
    pub fn open_memory(&self, opener: &Caller) -> Result<Weak<AddressSpace>> {
        let resources = self.inspect_if_alive(opener)?;
        Ok(resources.map(|theirs| Arc::downgrade(&theirs.memory)).unwrap_or_default())
    }

    fn about_memory(&self, permissions: u32, describe: Describe) -> Entry {
        let subject = self.clone();
        Entry::guarded(permissions, move |opener| {
            let memory = subject.open_memory(opener)?;
            Ok(Box::new(move |reader| describe(memory.upgrade().as_deref(), reader)))
        })
    }

    fn items(&self) -> Items<Subject> {
        if self.is_whole { &ITEMS[..ITEMS.len() - 1] } else { &ITEMS[1..] }
    }

    fn view(&self) -> Result<Arc<View>> {
        Ok(self.thread()?.resources().ok_or(Errno::EINVAL)?.view)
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

    fn process_id(&self) -> Result<u32> {
        if self.is_whole { Ok(self.thread()?.process.id) } else { Err(Errno::EBADF) }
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

fn link(caller: &Caller, target: Location) -> Result<Entry> {
    Ok(Entry::Magic { text: target.path(&caller.view)?, target, permissions: 0o777 })
}

fn open_files(subject: &Subject, has_links: bool) -> Arc<dyn Synthetic> {
    Arc::new(OpenFiles { subject: subject.clone(), has_links })
}
