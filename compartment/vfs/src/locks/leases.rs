//! Leases, whose holder hears of an open that conflicts before it goes ahead. See fcntl(2).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::clock::SECOND;
use bulkhead_base::{Deadline, Errno, Mutex, Result, WaitQueue};
use linux_raw_sys::general::CAP_LEASE;

use super::LockKind;
use super::table::{NodeKey, key};
use crate::file::{Alerts, Reason};
use crate::node::Node;
use crate::{Caller, Fd, OpenFile};

/// How long a holder has before its lease is taken away.
pub const LEASE_BREAK_SECONDS: u64 = 45;
const BREAK_TIME: u64 = LEASE_BREAK_SECONDS * SECOND;
/// In a compartment. It bounds the search, which is linear.
const MAX_LEASES: usize = 1 << 16;

static LEASES: Mutex<Vec<Lease>> = Mutex::new(Vec::new());
static GIVEN_UP: WaitQueue = WaitQueue::new();

struct Lease {
    node: NodeKey,
    /// The open file's address.
    holder: usize,
    kind: LockKind,
    /// What the holder has been asked to come down to, and by when.
    demand: Option<(Option<LockKind>, Deadline)>,
    alerts: Arc<Alerts>,
    fd: Fd,
}

impl Lease {
    /// Returns whether anything is left of it.
    fn enforce_demand(&mut self) -> bool {
        let overdue = self.demand.take_if(|(_, deadline)| deadline.remaining() == 0);
        overdue.is_none_or(|(kind, _)| kind.map(|kind| self.kind = kind).is_some())
    }
}

fn edit<T>(node: &Node, edit: impl FnOnce(&mut Vec<Lease>) -> T) -> T {
    let mut leases = LEASES.lock();
    leases.retain_mut(|lease| lease.node != key(node) || lease.enforce_demand());
    // From here on an open comes to this lock, so no open can slip past a new lease.
    node.uses.set_leased(true);
    let result = edit(&mut leases);
    node.uses.set_leased(leases.iter().any(|lease| lease.node == key(node)));
    result
}

pub(crate) fn break_leases(caller: &Caller, node: &Node, writes: bool, waits: bool) -> Result<()> {
    let allowed = (!writes).then_some(LockKind::Shared);
    let demand = |lease: &mut Lease| {
        let deadline = lease.demand.map_or_else(|| Deadline::after(BREAK_TIME), |demand| demand.1);
        if lease.demand.is_none_or(|(asked, _)| asked.is_some() && writes) {
            lease.demand = Some((allowed, deadline));
            lease.alerts.send(Reason::Message, lease.fd);
        }
        deadline
    };
    let in_the_way = |lease: &&mut Lease| lease.node == key(node) && Some(lease.kind) != allowed;
    let next_deadline =
        || edit(node, |leases| leases.iter_mut().filter(in_the_way).map(demand).min());
    while let Some(deadline) = next_deadline() {
        if !waits {
            return Err(Errno::EAGAIN);
        }
        let has_changed = || (next_deadline() != Some(deadline)).then_some(());
        match GIVEN_UP.wait_for(&caller.sleeper, deadline, has_changed) {
            Ok(()) | Err(Errno::ETIMEDOUT) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

impl OpenFile {
    /// While a lease is being broken, this is what it has to become.
    pub fn lease(&self) -> Option<LockKind> {
        edit(self.node(), |leases| {
            let lease = leases.iter().find(|lease| lease.holder == self.address())?;
            lease.demand.map_or(Some(lease.kind), |(kind, _)| kind)
        })
    }

    pub fn set_lease(&self, caller: &Caller, fd: Fd, kind: Option<LockKind>) -> Result<()> {
        let (node, who) = (self.node(), &caller.credentials);
        if who.user.filesystem != node.owner().uid && !who.is_capable(CAP_LEASE) {
            return Err(Errno::EACCES);
        }
        node.contents().ok_or(Errno::EINVAL)?;
        let Some(kind) = kind else {
            return if self.end_lease() { Ok(()) } else { Err(Errno::EAGAIN) };
        };
        let (holder, alerts) = (self.address(), self.alerts_for(caller)?);
        edit(node, |leases| {
            let is_possible = match kind {
                LockKind::Shared => !node.uses.has_writers(),
                LockKind::Exclusive => node.uses.is_only(self.counted_as),
            };
            let mut others = leases.iter().filter(|it| it.node == key(node) && it.holder != holder);
            if !is_possible || others.any(|other| matches!(other.demand, Some((None, _)))) {
                return Err(Errno::EAGAIN);
            }
            if let Some(own) = leases.iter_mut().find(|lease| lease.holder == holder) {
                own.demand.take_if(|(asked, _)| *asked == Some(kind));
                (own.kind, own.fd) = (kind, fd);
                return Ok(());
            }
            if leases.len() == MAX_LEASES {
                return Err(Errno::ENOLCK);
            }
            leases.try_reserve(1)?;
            leases.push(Lease { node: key(node), holder, kind, demand: None, alerts, fd });
            Ok(())
        })?;
        GIVEN_UP.wake_all();
        Ok(())
    }

    /// Returns whether it had one.
    #[cold]
    pub(crate) fn end_lease(&self) -> bool {
        let is_own = |lease: &mut Lease| lease.holder == self.address();
        let ended = edit(self.node(), |leases| leases.extract_if(.., is_own).next());
        GIVEN_UP.wake_all();
        ended.is_some()
    }
}
