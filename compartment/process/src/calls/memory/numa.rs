//! The calls that place memory, on a machine whose one node is number 0. See numa(7).

use bulkhead_abi::call::PageFlags;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result, UserAddress, UserPointer};
use bulkhead_memory::Policy;

use crate::{Resources, Task, table};

// From <linux/mempolicy.h>.
const MPOL_F_NODE: u32 = 1;
const MPOL_F_ADDR: u32 = 2;
const MPOL_F_MEMS_ALLOWED: u32 = 4;
const MPOL_MF_STRICT: u32 = 1;
const MPOL_MF_MOVE: u32 = 2;
const MPOL_MF_MOVE_ALL: u32 = 4;

const WORD: u64 = u64::BITS as u64;
/// Linux's `MAX_NUMNODES`.
const MOST_NODES: u64 = 1024;

/// A program's set of nodes. For the sake of history, `count` is one more than it has bits.
struct NodeMask {
    words: UserPointer<u64>,
    count: u64,
}

impl NodeMask {
    fn bits(&self) -> Result<u64> {
        let bits = self.words.optional().map_or(0, |_| self.count.saturating_sub(1));
        if bits > 8 * PAGE_SIZE { Err(Errno::EINVAL) } else { Ok(bits) }
    }

    /// The top bit stands for all the later ones.
    fn read(&self) -> Result<u64> {
        let (bits, mut nodes) = (self.bits()?, 0);
        for first in (0..bits).step_by(WORD as usize) {
            let wanted = u64::MAX >> (first + WORD).saturating_sub(bits);
            match self.words.element((first / WORD) as usize).read()? & wanted {
                0 => {}
                _ if first >= MOST_NODES => return Err(Errno::EINVAL),
                word => nodes |= if first == 0 { word } else { 1 << (WORD - 1) },
            }
        }
        Ok(nodes)
    }

    fn write(&self, nodes: u64) -> Result<()> {
        (0..self.bits()?.div_ceil(WORD) as usize).try_for_each(|index| {
            self.words.element(index).write(&if index == 0 { nodes } else { 0 })
        })
    }
}

fn check_move_flags(flags: u32, known: u32) -> Result<()> {
    match flags {
        _ if flags & !(known | MPOL_MF_MOVE_ALL) != 0 => Err(Errno::EINVAL),
        // It takes `CAP_SYS_NICE`, which nobody has.
        _ if flags & MPOL_MF_MOVE_ALL != 0 => Err(Errno::EPERM),
        _ => Ok(()),
    }
}

fn resources_of(task: &Task, id: u32) -> Result<Resources> {
    table::thread_or_own(id, &task.thread)?.resources_for(&task.caller)
}

pub fn set_mempolicy(task: &Task, mode: u32, words: UserPointer<u64>, count: u64) -> Result<()> {
    let policy = Policy::new(mode, NodeMask { words, count }.read()?)?;
    task.thread.settings.lock().memory_policy = policy;
    Ok(())
}

pub fn get_mempolicy(
    task: &Task,
    mode: UserPointer<u32>,
    words: UserPointer<u64>,
    count: u64,
    address: UserAddress,
    flags: u32,
) -> Result<()> {
    let own = task.thread.settings().memory_policy;
    let (value, nodes) = match flags {
        _ if words.optional().is_some() && count == 0 => return Err(Errno::EINVAL),
        MPOL_F_MEMS_ALLOWED => (0, 1),
        0 if address.is_null() => (own.0, own.nodes()),
        MPOL_F_NODE if address.is_null() && own.interleaves() => (0, own.nodes()),
        _ if flags & !MPOL_F_NODE == MPOL_F_ADDR => {
            let policy = task.memory.policy_at(address.0)?;
            let asks_for_node = flags & MPOL_F_NODE != 0;
            (
                if asks_for_node { address.cast::<u8>().read().map(|_| 0)? } else { policy.0 },
                policy.nodes(),
            )
        }
        _ => return Err(Errno::EINVAL),
    };
    mode.write_optional(&value)?;
    NodeMask { words, count }.write(nodes)
}

pub fn mbind(
    task: &Task,
    address: UserAddress,
    size: u64,
    mode: u32,
    words: UserPointer<u64>,
    count: u64,
    flags: u32,
) -> Result<()> {
    let policy = Policy::new(mode, NodeMask { words, count }.read()?)?;
    check_move_flags(flags, MPOL_MF_STRICT | MPOL_MF_MOVE)?;
    task.memory.bind(address.0, size, policy)
}

pub fn set_mempolicy_home_node(
    task: &Task,
    address: UserAddress,
    size: u64,
    node: u64,
    flags: u64,
) -> Result<()> {
    if node | flags == 0 { task.memory.set_home_node(address.0, size) } else { Err(Errno::EINVAL) }
}

/// Returns how many pages could not be moved.
pub fn migrate_pages(
    task: &Task,
    id: u32,
    count: u64,
    from: UserPointer<u64>,
    to: UserPointer<u64>,
) -> Result<u64> {
    NodeMask { words: from, count }.read()?;
    let destinations = NodeMask { words: to, count }.read()?;
    resources_of(task, id)?;
    match destinations {
        0 => Err(Errno::EINVAL),
        1 => Ok(0),
        _ => Err(Errno::EPERM),
    }
}

/// Each page is on the only node already, so this just says which ones exist.
pub fn move_pages(
    task: &Task,
    id: u32,
    count: usize,
    pages: UserPointer<UserAddress>,
    nodes: UserPointer<u32>,
    statuses: UserPointer<i32>,
    flags: u32,
) -> Result<()> {
    check_move_flags(flags, MPOL_MF_MOVE)?;
    let memory = resources_of(task, id)?.memory;
    (0..count).try_for_each(|index| {
        task.caller.check_not_killed()?;
        let address = pages.element(index).read()?;
        if nodes.optional().is_some() && nodes.element(index).read()? != 0 {
            return Err(Errno::ENODEV);
        }
        let status = match memory.page_at(address.0) {
            Some(page) if page.contains(PageFlags::PRESENT) => 0,
            Some(_) => Errno::ENOENT.number(),
            None => Errno::EFAULT.number(),
        };
        statuses.element(index).write(&-(status as i32))
    })
}
