//! Processes that the host starts, and that no other has forked.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::launch::{Outcome, ResourceLimit};
use bulkhead_base::{Container, Credentials, Errno, Result, Sleeper};
use bulkhead_memory::Arguments;
use bulkhead_vfs::{AtFlags, Caller, Descriptors, Device, DirFd, OpenFile, Owner, View};

use super::exec::Prepared;
use super::init;
use crate::limits::{Limit, Resource};
use crate::seccomp::Confinement;
use crate::table::{self, Member};
use crate::task::Belongings;
use crate::{Dispatch, Limits, Process, Resources, Signal, Task, Thread};

/// Docker's, for an environment that has none.
const DEFAULT_PATH: &[u8] = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Stands for the host, towards a process that it started and all that descend from it.
pub trait Sponsor: Send + Sync {
    /// Called with the table locked. For the main process, it comes once every other has gone too.
    fn ended(&self, outcome: Outcome);

    /// Only for the main process's: one of the container's has been killed for want of memory. It is
    /// called with the table locked, and must not allocate.
    fn note_sacrifice(&self);

    /// Passes on a line of the personality's own, whole. It waits for room, whatever signal comes.
    fn say(&self, sleeper: &Arc<Sleeper>, line: &str);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its life is that of all the others in its container.
    Main,
    /// As `docker exec` starts one. Its parent is 0, and its orphans go to process 1.
    Guest,
    /// Process 1, when the personality plays that itself.
    Init,
    Forked,
}

pub struct Start {
    pub role: Role,
    pub is_under_init: bool,
    /// Becomes the controlling terminal of the new session.
    pub terminal: Option<Device>,
    pub sponsor: Arc<dyn Sponsor>,
    pub dispatch: Dispatch,
    /// Those that differ from the usual ones. The limit on CPU time cannot be among them.
    pub limits: Vec<ResourceLimit>,
    /// Each word is a `struct sock_filter`. With none, there is no filter.
    pub filter: Vec<u64>,
}

struct Founder;

impl Owner for Founder {
    fn process_id(&self) -> u32 {
        Process::FIRST
    }

    fn thread_id(&self) -> u32 {
        Process::FIRST
    }

    fn descriptor_limit(&self) -> u32 {
        u32::MAX
    }

    fn file_size_limit(&self) -> u64 {
        u64::MAX
    }

    /// It has no signals: an error tells it all.
    fn raise(&self, _: u32) {}

    fn mask_signals_for_call(&self, _: u64) {}
}

/// One who acts on files for the host, and is no process.
pub fn founder(view: View, credentials: Credentials) -> Caller {
    Caller {
        descriptors: Arc::new(Descriptors::new()),
        view: Arc::new(view),
        credentials: Arc::new(credentials),
        sleeper: Arc::default(),
        owner: Arc::new(Founder),
    }
}

/// As a shell does: the first match that may be executed, or else why none may.
fn search(caller: &Caller, arguments: &Arguments) -> Result<(Arc<OpenFile>, Vec<u8>)> {
    let command = arguments.arguments.iter().next().ok_or(Errno::ENOENT)?;
    let open =
        |path: Vec<u8>| Ok((caller.open_executable(DirFd::CWD, &path, AtFlags::empty())?, path));
    if command.is_empty() || command.contains(&b'/') {
        return open(command.to_vec());
    }
    let folders =
        arguments.environment.iter().filter_map(|variable| variable.strip_prefix(b"PATH=")).last();
    let mut failure = Errno::ENOENT;
    for folder in folders.unwrap_or(DEFAULT_PATH).split(|&byte| byte == b':') {
        match open([if folder.is_empty() { b"." } else { folder }, command].join(&b'/')) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => {}
            Err(errno) => failure = errno,
            found => return found,
        }
    }
    Err(failure)
}

/// The process takes over all that the founder has, and is in the calling thread's container. A guest
/// gets `ESRCH` unless the main process runs.
pub fn launch(founder: Caller, mut arguments: Arguments, start: Start) -> Result<Arc<Process>> {
    let (file, path) = search(&founder, &arguments)?;
    let (limits, confinement) = (Limits::initial(), Confinement::imposing(&start.filter)?);
    for &ResourceLimit { resource, soft, hard } in &start.limits {
        limits.set(Resource(resource as u32).checked()?, Limit { soft, hard }, true)?;
    }
    let prepared =
        Prepared::new(&founder, (&limits, 0, false), file, (&path, true), &mut arguments)?;
    let init = start.is_under_init.then(|| init::new(&founder, &start.sponsor)).transpose()?;
    let registers = prepared.registers();
    // The founder outlives the lock, so a failure closes no file under it.
    let resources = Resources {
        descriptors: founder.descriptors.clone(),
        view: founder.view.clone(),
        credentials: Arc::new(prepared.credentials),
        memory: Arc::new(prepared.loaded.memory),
    };

    let mut table = table::lock();
    if !table.admits(Container::current(), start.role) {
        return Err(Errno::ESRCH);
    }
    if start.terminal.is_some_and(|terminal| table.control_of(terminal).is_some()) {
        return Err(Errno::EBUSY);
    }
    let parent = if init.is_some() { table.new_id() } else { 0 };
    let id = table.new_id();
    let process = Process::new(id, parent, limits, Arc::default(), (start.role, start.sponsor));
    process.is_dumpable.store(prepared.is_dumpable, Relaxed);
    let thread = Thread::new(id, process.clone(), &resources, None);
    thread.set_name(prepared.name);
    if let Some(confinement) = confinement {
        thread.confine(confinement);
    }
    let task =
        Task::new(registers, start.dispatch, thread.clone(), resources, Belongings::default());
    table.start_thread(task, None)?;
    let session = init.as_ref().map_or(id, |init| init.id());
    if let Some(init) = &init {
        table.threads.insert(session, init.clone());
        table.add_member(Member::new(init.clone(), (session, session), None));
    }
    table.add_member(Member::new(thread, (id, session), Some(Signal::CHILD)));
    if start.role == Role::Main {
        table.begin(&process);
    }
    if let Some(terminal) = start.terminal {
        table.claim_terminal(session, terminal)?;
        table.member_mut(id)?.has_terminal = true;
        table.set_foreground(id, terminal, id)?;
    }
    Ok(process)
}
