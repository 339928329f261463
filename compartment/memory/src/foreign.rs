//! Reaching into a program from outside, as a debugger does.

use bulkhead_abi::call::{MapFlags, Protection};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result, UserAddress};

use crate::AddressSpace;

impl AddressSpace {
    // GAP: even a debugger cannot read a page that allows no access at all.
    pub fn peek(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        UserAddress(address).slice(buffer.len())?;
        self.space.read(address, buffer).map_err(|_| Errno::EFAULT)
    }

    /// Writes where the program itself could.
    pub fn poke(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.write(address, bytes)
    }

    /// Writes to any private mapping, which gets its own copy of the page.
    pub fn patch(&self, mut address: u64, mut bytes: &[u8]) -> Result<()> {
        UserAddress(address).slice(bytes.len())?;
        let _layout = self.layout.lock();
        while !bytes.is_empty() {
            let start = address - address % PAGE_SIZE;
            let page = start..start + PAGE_SIZE;
            let (piece, rest) = bytes.split_at(bytes.len().min((page.end - address) as usize));
            let mapping = self.space.mapping_from(start).filter(|mapping| mapping.start <= start);
            let (protection, flags) =
                mapping.map(|mapping| (mapping.protection, mapping.flags)).ok_or(Errno::EFAULT)?;
            if protection.contains(Protection::WRITE) || flags.contains(MapFlags::SHARED) {
                self.write(address, piece)?;
            } else {
                self.raw_protect(page.clone(), protection | Protection::WRITE)?;
                let written = self.write(address, piece);
                self.raw_protect(page.clone(), protection).and(written)?;
            }
            (address, bytes) = (page.end, rest);
        }
        Ok(())
    }
}
