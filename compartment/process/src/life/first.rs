//! The first process, whose life is the compartment's.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::{Outcome, OutcomeKind};
use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_memory::Arguments;
use bulkhead_task::Domain;
use bulkhead_vfs::{AtFlags, Caller, Descriptors, DirFd, OpenFile, Owner, View};

use super::Status;
use super::exec::Prepared;
use crate::table::{self, Member};
use crate::task::Belongings;
use crate::{Dispatch, Limits, Process, Resources, Task, Thread};

/// Docker's, for an environment that has none.
const DEFAULT_PATH: &[u8] = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Who acts on files before there is any process.
pub struct FirstProgram(pub Caller);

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

    /// It writes nothing, and never waits, so nothing asks for these two.
    fn raise(&self, _: u32) {}

    fn mask_signals_for_call(&self, _: u64) {}
}

impl FirstProgram {
    pub fn new(view: View, credentials: Credentials) -> Self {
        let (descriptors, view, credentials) =
            (Arc::new(Descriptors::new()), Arc::new(view), Arc::new(credentials));
        FirstProgram(Caller {
            descriptors,
            view,
            credentials,
            sleeper: Arc::default(),
            owner: Arc::new(Founder),
        })
    }

    /// As a shell does: the first match that may be executed, or else why none may.
    fn search(&self, arguments: &Arguments) -> Result<(Arc<OpenFile>, Vec<u8>)> {
        let command = arguments.arguments.iter().next().ok_or(Errno::ENOENT)?;
        let open = |path: Vec<u8>| {
            Ok((self.0.open_executable(DirFd::CWD, &path, AtFlags::empty())?, path))
        };
        if command.is_empty() || command.contains(&b'/') {
            return open(command.to_vec());
        }
        let folders = arguments
            .environment
            .iter()
            .filter_map(|variable| variable.strip_prefix(b"PATH="))
            .last();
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
}

pub fn start_first_process(
    first: FirstProgram,
    mut arguments: Arguments,
    dispatch: Dispatch,
) -> Result<()> {
    let (file, path) = first.search(&arguments)?;
    let limits = Limits::initial();
    let prepared = Prepared::new(&first.0, &limits, file, (&path, true), &mut arguments)?;
    let (registers, Caller { descriptors, view, .. }) = (prepared.registers(), first.0);
    let resources = Resources {
        descriptors,
        view,
        credentials: Arc::new(prepared.credentials),
        memory: Arc::new(prepared.loaded.memory),
    };

    let mut table = table::lock();
    let id = table.new_id();
    let thread = Thread::new(id, Process::new(id, 0, limits, Arc::default()), &resources, None);
    thread.set_name(prepared.name);
    table.add_member(Member::new(thread.clone(), (id, id), None));
    table.start_thread(
        Task::new(registers, dispatch, thread, resources, Belongings::default()),
        None,
    )
}

/// Nothing needs tidying: the kernel takes back all that the compartment has.
pub fn end_compartment(kind: OutcomeKind, value: u32) -> ! {
    Domain::exit(zerocopy::transmute!(Outcome { kind: kind as u32, value }))
}

pub fn end_first_process(status: Status) -> ! {
    match status {
        Status::Exited(code) => end_compartment(OutcomeKind::Exited, code.into()),
        other => end_compartment(OutcomeKind::Signalled, other.word()),
    }
}
