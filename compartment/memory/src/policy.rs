//! Memory policies, on a machine whose one node is number 0. See set_mempolicy(2).
//!
//! Every policy that can be set gives the same pages, so one is only kept to be read back.

use bulkhead_base::{Errno, Result};

use crate::space::pages;
use crate::{AddressSpace, Marks};

// From <linux/mempolicy.h>.
const MPOL_F_STATIC_NODES: u32 = 1 << 15;
const MPOL_F_RELATIVE_NODES: u32 = 1 << 14;
const MPOL_F_NUMA_BALANCING: u32 = 1 << 13;

/// A mode with its flags.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Policy(pub u32);

impl Policy {
    const DEFAULT: u32 = 0;
    const PREFERRED: u32 = 1;
    const BIND: u32 = 2;
    const INTERLEAVE: u32 = 3;
    const LOCAL: u32 = 4;
    const PREFERRED_MANY: u32 = 5;
    const NUMBERING: u32 = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES;
    const SHIFT: u32 = Marks::POLICY.bits().trailing_zeros();

    /// `nodes` has a bit for each node that was named. The top one stands for all the later ones.
    pub fn new(mode_and_flags: u32, nodes: u64) -> Result<Self> {
        let (policy, numbering) = (Policy(mode_and_flags), mode_and_flags & Self::NUMBERING);
        let balances = mode_and_flags & MPOL_F_NUMA_BALANCING != 0;
        let has_node = nodes & 1 != 0 || (nodes != 0 && numbering == MPOL_F_RELATIVE_NODES);
        match policy.mode() {
            mode if numbering == Self::NUMBERING || (balances && mode != Self::BIND) => None,
            Self::DEFAULT if nodes == 0 => Some(Self::default()),
            Self::PREFERRED | Self::LOCAL if nodes == 0 && numbering == 0 => {
                Some(Policy(Self::LOCAL))
            }
            Self::PREFERRED | Self::BIND | Self::INTERLEAVE | Self::PREFERRED_MANY if has_node => {
                Some(policy)
            }
            _ => None,
        }
        .ok_or(Errno::EINVAL)
    }

    fn mode(self) -> u32 {
        self.0 & !(Self::NUMBERING | MPOL_F_NUMA_BALANCING)
    }

    // GAP: a static or relative set of nodes reads back as the node that it came to.
    pub fn nodes(self) -> u64 {
        u64::from(!matches!(self.mode(), Self::DEFAULT | Self::LOCAL))
    }

    pub fn interleaves(self) -> bool {
        self.mode() == Self::INTERLEAVE
    }

    fn of(marks: Marks) -> Self {
        Policy((marks.bits() >> Self::SHIFT) as u32)
    }
}

impl AddressSpace {
    pub fn bind(&self, address: u64, size: u64, policy: Policy) -> Result<()> {
        let (range, layout) = (pages(address, size, Errno::EFAULT)?, &mut *self.layout.lock());
        self.for_each_part(range.clone(), &mut |_| Ok(())).map_err(|_| Errno::EFAULT)?;
        let marks = Marks::from_bits_retain(u64::from(policy.0) << Policy::SHIFT);
        self.for_each_part(range, &mut |part| self.mark(layout, part, Marks::POLICY, marks))
    }

    pub fn policy_at(&self, address: u64) -> Result<Policy> {
        Ok(Policy::of(Marks::of(&self.mapping_at(address).ok_or(Errno::EFAULT)?)))
    }

    /// Only a policy that names the nodes to use can have a home among them.
    pub fn set_home_node(&self, address: u64, size: u64) -> Result<()> {
        let range = pages(address, size, Errno::EINVAL)?;
        let mut result = if range.is_empty() { Ok(()) } else { Err(Errno::ENOENT) };
        for part in self.parts(range) {
            match Policy::of(Marks::of(&part)).mode() {
                Policy::DEFAULT => {}
                Policy::BIND | Policy::PREFERRED_MANY => result = Ok(()),
                _ => return Err(Errno::EOPNOTSUPP),
            }
        }
        result
    }
}
