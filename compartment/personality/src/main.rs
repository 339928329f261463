//! The program that is Linux inside a compartment.
//!
//! It is as untrusted as the programs that it serves: they share its Domain, and it holds nothing that
//! they may not have. Its first thread starts the first process, and then serves the host and timers.

#![cfg_attr(target_os = "none", no_std, no_main)]
#![deny(unsafe_code)]

extern crate alloc;

mod handler;
mod host;
mod launch;
#[allow(unsafe_code)]
mod runtime;
mod stream;
mod table;
mod trace;

use alloc::sync::Arc;

use bulkhead_abi::launch::{LaunchFlags, OutcomeKind};
use bulkhead_base::platform::memory_usage;
use bulkhead_base::{Credentials, Errno, Result, random};
use bulkhead_process::calls::HOST_NAME;
use bulkhead_process::{Dispatch, FirstProgram, end_compartment, start_first_process};
use bulkhead_task::{Grants, Port};
use bulkhead_vfs::{Caller, Capacity, DirFd, Mode, OpenFlags, Setup, initial_view};

use crate::host::HOST;
use crate::launch::Job;
use crate::stream::Stream;

bulkhead_task::entry!(run, Grants);

fn run(grants: Grants) -> ! {
    host::connect(grants);
    let port: Port = grants.take("port");
    let started = runtime::start(grants, &port)
        .map_err(failure(OutcomeKind::ExecFailed))
        .and_then(|image| start_job(grants, image));
    match started {
        Ok(()) => host::serve(&port),
        Err((kind, errno)) => end_compartment(kind, errno.number()),
    }
}

type Failure = (OutcomeKind, Errno);

fn failure(kind: OutcomeKind) -> impl Fn(Errno) -> Failure {
    move |errno| (if errno == Errno::ENOMEM { OutcomeKind::OutOfMemory } else { kind }, errno)
}

fn start_job(grants: Grants, image: &'static [u8]) -> core::result::Result<(), Failure> {
    let job = Job::read(grants).map_err(failure(OutcomeKind::ExecFailed))?;
    random::seed(job.seed);
    HOST_NAME.set(job.host_name);
    let setup = Setup {
        image,
        proc: Arc::new(bulkhead_procfs::Root),
        host_name: &HOST_NAME,
        capacity,
        read_only: false,
        shm_size: 0,
        tmpfs: &[],
    };
    let first = FirstProgram::new(
        initial_view(setup).map_err(failure(OutcomeKind::BadImage))?,
        job.credentials,
    );
    enter(&first.0, &job.working_directory).map_err(failure(OutcomeKind::BadWorkingDirectory))?;
    open_streams(&first.0, job.flags).map_err(failure(OutcomeKind::BadImage))?;
    let dispatch: Dispatch =
        if job.flags.contains(LaunchFlags::TRACE) { trace::dispatch } else { table::dispatch };
    start_first_process(first, job.arguments, dispatch).map_err(failure(OutcomeKind::ExecFailed))
}

fn capacity() -> Capacity {
    let usage = memory_usage();
    Capacity { total: usage.limit, free: usage.limit.saturating_sub(usage.memory) }
}

/// As with Docker, root makes a folder that is missing.
fn enter(caller: &Caller, directory: &[u8]) -> Result<()> {
    match caller.change_directory(directory) {
        Err(Errno::ENOENT) => {
            let root = Caller {
                credentials: Arc::new(Credentials::new(0, 0, [].into())),
                ..caller.clone()
            };
            root.make_directories(directory, Mode(0o755))?;
            caller.change_directory(directory)
        }
        result => result,
    }
}

fn open_streams(caller: &Caller, flags: LaunchFlags) -> Result<()> {
    let input = match flags.contains(LaunchFlags::INTERACTIVE) {
        true => Stream::open(&HOST.input),
        false => caller.open(DirFd::CWD, b"/dev/null", OpenFlags::RDWR, Mode(0))?,
    };
    [input, Stream::open(&HOST.output), Stream::open(&HOST.errors)]
        .into_iter()
        .try_for_each(|file| caller.install(file, false).map(drop))
}
