//! Process 1 under `--init`. It runs no code and has no thread in the kernel: the table reaps its
//! children, and passes its signals on to the main process, as tini would.

use alloc::sync::Arc;

use bulkhead_base::Result;
use bulkhead_memory::AddressSpace;
use bulkhead_vfs::Caller;
use linux_raw_sys::general::*;

use crate::signal::Info;
use crate::table::Table;
use crate::{Limits, Process, Resources, Role, SignalSet, Sponsor, Thread, ThreadName};

const MAIN_PROCESS: u32 = 2;

const NOT_PASSED_ON: SignalSet = SignalSet::of(&[
    SIGKILL, SIGSTOP, SIGCHLD, SIGTTIN, SIGTTOU, SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGABRT, SIGTRAP,
    SIGSYS,
]);

/// It holds the standard streams, since programs log to `/proc/1/fd/1`.
// GAP: it has no program, and `/proc/1/exe` leads to the root.
pub(super) fn new(founder: &Caller, sponsor: &Arc<dyn Sponsor>) -> Result<Arc<Thread>> {
    let resources = Resources {
        descriptors: Arc::new(founder.descriptors.copy()?),
        view: Arc::new(founder.view.copy()),
        credentials: founder.credentials.clone(),
        memory: Arc::new(AddressSpace::without_program(b"init\0", founder.view.root())?),
    };
    let origin = (Role::Init, sponsor.clone());
    let process = Process::new(Process::FIRST, 0, Limits::initial(), Arc::default(), origin);
    let thread = Thread::new(Process::FIRST, process, &resources, None);
    thread.set_name(ThreadName::new(b"init"));
    Ok(thread)
}

impl Table {
    pub(crate) fn send_to_init(&mut self, info: Info) -> Result<()> {
        let signal = info.signal();
        match self.member(MAIN_PROCESS).map(|member| member.process().clone()) {
            Ok(main) if !NOT_PASSED_ON.contains(signal) => {
                self.send(&main, None, Info::sent(signal, Process::FIRST, 0))
            }
            _ => Ok(()),
        }
    }
}
