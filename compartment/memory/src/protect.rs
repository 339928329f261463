//! `mprotect`.

use bulkhead_abi::call::{MapFlags, Protection};
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::flags;
use linux_raw_sys::general::{PROT_EXEC, PROT_GROWSDOWN, PROT_READ, PROT_SEM, PROT_WRITE};

use crate::space::pages;
use crate::{AddressSpace, Allowance, Marks};

flags! {
    Prot {
        READ = PROT_READ, WRITE = PROT_WRITE, EXEC = PROT_EXEC, SEM = PROT_SEM,
        GROWSDOWN = PROT_GROWSDOWN,
    }
}

impl Prot {
    pub(crate) fn protection(self) -> Protection {
        Protection::from_bits_truncate(self.bits())
    }
}

impl AddressSpace {
    pub fn protect(
        &self,
        address: u64,
        size: u64,
        prot: Prot,
        allowance: &Allowance,
    ) -> Result<()> {
        let mut range = pages(address, size, Errno::ENOMEM)?;
        if range.is_empty() {
            return Ok(());
        }
        let protection = prot.only(Prot::all())?.protection();
        let layout = self.layout.lock();
        if prot.contains(Prot::GROWSDOWN) {
            let first = self.space.mapping_from(address).filter(|first| first.start < range.end);
            let first = first.ok_or(Errno::ENOMEM)?;
            if !Marks::of(&first).intersects(Marks::STACK | Marks::GROWS_DOWN) {
                return Err(Errno::EINVAL);
            }
            range.start = first.start;
        }
        if range.start == 0 {
            return Err(Errno::ENOMEM);
        }
        if allowance.data != u64::MAX && protection.contains(Protection::WRITE) {
            let added = self.parts(range.clone()).filter(|part| {
                !part.protection.contains(Protection::WRITE)
                    && !part.flags.contains(MapFlags::SHARED)
                    && !Marks::of(part).contains(Marks::STACK)
            });
            self.check_growth(
                &layout,
                0,
                added.map(|part| part.end - part.start).sum(),
                allowance,
            )?;
        }
        self.raw_protect(range, protection)
    }
}
