//! What others may see of a thread.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicU64};

use bulkhead_base::container::qualify;
use bulkhead_base::{Credentials, Errno, Ids, Mutex, Result, Sleeper};
use bulkhead_memory::AddressSpace;
use bulkhead_vfs::{Caller, Courier, Descriptors, Owner, Recipient, View};
use linux_raw_sys::general::CAP_SYS_PTRACE;

use crate::life::{Meter, Usage};
use crate::machine::{self, Running};
use crate::seccomp::Confinement;
use crate::signal::{Info, Pending, Signal, SignalSet, Signaller};
use crate::watch::Watch;
use crate::{Process, Resource, Role, Settings};

pub struct Thread {
    /// Changes when a thread that does not lead its process calls `execve`.
    pub(crate) id: AtomicU32,
    pub process: Arc<Process>,
    /// Its process lists its threads in this order, which is that of their starts.
    pub(crate) rank: AtomicU64,
    pub(crate) sleeper: Arc<Sleeper>,
    pub(crate) pending: Pending,
    /// Only the thread itself writes its masks.
    pub(crate) blocked: AtomicU64,
    /// The mask to go back to when the current call returns, if `has_saved_mask`.
    pub(crate) saved_mask: AtomicU64,
    pub(crate) has_saved_mask: AtomicBool,
    /// The blocked signals that it waits for in `sigtimedwait`.
    pub(crate) awaited: AtomicU64,
    /// It will end before it next runs program code.
    pub(crate) doomed: AtomicBool,
    pub(crate) running: Mutex<Option<Running>>,
    pub nice: AtomicI32,
    pub(crate) settings: Mutex<Settings>,
    /// A [`Watch`](crate::watch::Watch).
    pub(crate) watch: AtomicU8,
    /// Changes only with the table locked.
    pub(crate) confinement: Mutex<Confinement>,
    /// The address of its head.
    pub(crate) robust_list: AtomicU64,
    reads: Meter,
    writes: Meter,
    name: Mutex<ThreadName>,
    /// Outlives the other resources, since a zombie still has an owner.
    credentials: Mutex<Arc<Credentials>>,
    resources: Mutex<Option<Resources>>,
}

/// What `clone` either shares or copies.
#[derive(Clone)]
pub struct Resources {
    pub descriptors: Arc<Descriptors>,
    pub view: Arc<View>,
    pub credentials: Arc<Credentials>,
    pub memory: Arc<AddressSpace>,
}

/// Padded with NULs, of which it has at least one.
#[derive(Clone, Copy, Default)]
pub struct ThreadName(pub [u8; 16]);

impl ThreadName {
    pub fn new(text: &[u8]) -> Self {
        let (mut name, length) = (Self::default(), text.len().min(15));
        name.0[..length].copy_from_slice(&text[..length]);
        name
    }

    pub fn text(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl Thread {
    pub(crate) fn new(
        id: u32,
        process: Arc<Process>,
        resources: &Resources,
        creator: Option<&Thread>,
    ) -> Arc<Self> {
        let (settings, nice) = creator.map_or((Settings::initial(), 0), Thread::bequest);
        let filtering = creator.map(|creator| creator.watch() & Watch::FILTERED);
        let confinement = creator.map(Thread::confinement);
        Arc::new(Thread {
            id: id.into(),
            process,
            rank: 0.into(),
            sleeper: Arc::default(),
            pending: Pending::default(),
            blocked: creator.map_or(0, |creator| creator.blocked().0).into(),
            saved_mask: 0.into(),
            has_saved_mask: false.into(),
            awaited: 0.into(),
            doomed: false.into(),
            running: Mutex::new(None),
            nice: nice.into(),
            settings: Mutex::new(settings),
            watch: filtering.map_or(0, |watch| watch.bits()).into(),
            confinement: Mutex::new(confinement.unwrap_or_default()),
            robust_list: 0.into(),
            reads: Meter::default(),
            writes: Meter::default(),
            name: Mutex::new(creator.map(Thread::name).unwrap_or_default()),
            credentials: Mutex::new(resources.credentials.clone()),
            resources: Mutex::new(Some(resources.clone())),
        })
    }

    #[inline]
    pub fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    pub fn name(&self) -> ThreadName {
        *self.name.lock()
    }

    pub fn set_name(&self, name: ThreadName) {
        *self.name.lock() = name;
    }

    pub fn credentials(&self) -> Arc<Credentials> {
        self.credentials.lock().clone()
    }

    /// For a reader in `/proc`.
    pub fn may_be_inspected_by(&self, caller: &Caller) -> bool {
        self.is_open_to(caller, |ids| ids.filesystem)
    }

    /// For a call that reaches into another process.
    pub fn check_access_by(&self, caller: &Caller) -> Result<()> {
        if self.is_open_to(caller, |ids| ids.real) { Ok(()) } else { Err(Errno::EPERM) }
    }

    /// "Ptrace access mode checking" in ptrace(2).
    fn is_open_to(&self, caller: &Caller, chosen: fn(Ids) -> u32) -> bool {
        let (theirs, own) = (&caller.credentials, self.credentials());
        let is_owner =
            own.user.are_all(chosen(theirs.user)) && own.group.are_all(chosen(theirs.group));
        let has_no_less = own.capabilities.permitted & !theirs.capabilities.effective == 0;
        qualify(caller.owner.process_id()) == self.process.qualified_id()
            || theirs.is_capable(CAP_SYS_PTRACE)
            || (is_owner && has_no_less && self.process.is_dumpable.load(Relaxed))
    }

    /// What it has, if the caller may reach into it.
    pub fn resources_for(&self, caller: &Caller) -> Result<Resources> {
        self.resources_if(&|| self.check_access_by(caller))?.ok_or(Errno::ESRCH)
    }

    /// For a reader in `/proc`. `None` once it has ended.
    pub fn resources_inspected_by(&self, caller: &Caller) -> Result<Option<Resources>> {
        self.resources_if(&|| self.may_be_inspected_by(caller).then_some(()).ok_or(Errno::EACCES))
    }

    /// The lock keeps `execve` from coming between, so the check is of the program whose resources
    /// these are. They are taken first, so that one that is about to gain rights sees them as shared.
    fn resources_if(&self, check: &dyn Fn() -> Result<()>) -> Result<Option<Resources>> {
        let current = self.resources.lock();
        let resources = current.clone();
        check().map(|()| resources)
    }

    /// `None` once it has ended.
    pub fn resources(&self) -> Option<Resources> {
        self.resources.lock().clone()
    }

    pub(crate) fn has_resources(&self) -> bool {
        self.resources.lock().is_some()
    }

    pub(crate) fn set_resources(&self, resources: Option<Resources>) {
        if let Some(resources) = &resources {
            *self.credentials.lock() = resources.credentials.clone();
        }
        // Dropping the old ones may close files, so it waits for the lock to be free.
        let _old = core::mem::replace(&mut *self.resources.lock(), resources);
    }

    pub fn resident(&self) -> Option<u64> {
        self.resources.lock().as_ref().map(|resources| resources.memory.resident())
    }

    pub fn cpu_time(&self) -> u64 {
        self.running.lock().as_ref().map_or(0, Running::cpu_time)
    }

    pub fn usage(&self) -> Usage {
        let counted = self.running.lock().as_ref().map(Running::usage).unwrap_or_default();
        let peak_resident =
            self.resources.lock().as_ref().map_or(0, |own| own.memory.peak_resident());
        Usage {
            peak_resident,
            reads: self.reads.read(),
            writes: self.writes.read(),
            ..counted.into()
        }
    }

    /// Whether it waits in a system call.
    pub fn is_asleep(&self) -> bool {
        self.sleeper.is_asleep() || self.process.role == Role::Init
    }

    #[inline]
    pub(crate) fn is_doomed(&self) -> bool {
        self.doomed.load(SeqCst)
    }

    pub(crate) fn doom(&self) {
        self.doomed.store(true, SeqCst);
        self.interrupt();
    }

    /// Ends its wait or takes it out of program code, so that it attends to what has changed.
    pub(crate) fn interrupt(&self) {
        self.sleeper.set_interrupted(true);
        self.kick();
    }

    /// Takes it out of program code, and cuts no call short.
    pub(crate) fn kick(&self) {
        self.running.lock().as_ref().inspect(|running| machine::kick(running));
    }
}

impl Owner for Thread {
    fn process_id(&self) -> u32 {
        self.process.id
    }

    fn thread_id(&self) -> u32 {
        self.id()
    }

    fn count_read(&self, bytes: usize) {
        self.reads.add(bytes);
    }

    fn count_write(&self, bytes: usize) {
        self.writes.add(bytes);
    }

    fn descriptor_limit(&self) -> u32 {
        self.process.limits.get(Resource::OPEN_FILES).soft as u32
    }

    fn file_size_limit(&self) -> u64 {
        self.process.limits.get(Resource::FILE_SIZE).soft
    }

    fn raise(&self, signal: u32) {
        let info = Info::sent(Signal(signal), self.process.id, self.credentials().user.real);
        // Only a real-time signal can be refused.
        let _ = self.process.post(Some(self), info);
    }

    fn mask_signals_for_call(&self, mask: u64) {
        self.saved_mask.store(self.blocked().0, Relaxed);
        self.has_saved_mask.store(true, Relaxed);
        self.set_blocked(SignalSet(mask));
    }

    fn courier(&self, recipient: Recipient) -> Result<Arc<dyn Courier>> {
        Ok(Arc::new(Signaller::new(recipient, self.credentials().user)?))
    }

    fn is_signal_fatal(&self) -> bool {
        self.is_doomed()
    }
}
