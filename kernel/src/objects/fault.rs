//! Page faults: demand-zero pages, copy-on-write, and pages of a Memory.

use core::ops::Range;

use bulkhead_kernel_abi::call::{Error, Protection};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::space::{State, page_numbers};
use super::{Eviction, Intent, Mapping, Memory, Source, Space};
use crate::pages::{Access, Leaf, Page};
use crate::{Result, require};

/// Sealed pages cost a store each, so a fault maps this many at once.
const SEALED_RUN: u64 = 64;
/// A program that has written this many fresh pages in a row gets half as many ahead of need.
const LONGEST_STREAK: u64 = 32;

fn overlap(one: Range<u64>, other: Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Space {
    /// Makes `access` succeed. It may first set `eviction`, and ask to be called again.
    pub fn fault(
        &self,
        address: u64,
        access: Access,
        eviction: &mut Option<Eviction>,
    ) -> Result<()> {
        let holder = self.holder(address);
        holder.bring_in(&mut holder.state.lock(), address, access, eviction)
    }

    /// The page at `address`, as `access` would find it.
    pub fn page(
        &self,
        address: u64,
        access: Access,
        eviction: &mut Option<Eviction>,
    ) -> Result<Page> {
        let holder = self.holder(address);
        let state = &mut *holder.state.lock();
        holder.bring_in(state, address, access, eviction)?;
        let page = state.pages.get(address / PAGE_SIZE);
        page.filter(|page| !page.is_device()).ok_or(Error::Denied.into())
    }

    /// Does what the first write would, or the first read if the page cannot be written.
    pub fn populate(&self, address: u64, eviction: &mut Option<Eviction>) -> Result<()> {
        let state = &mut *self.state.lock();
        let writable = state.mappings.at(address)?.protection.contains(Protection::WRITE);
        self.bring_in(state, address, if writable { Access::Write } else { Access::Read }, eviction)
    }

    fn bring_in(
        &self,
        state: &mut State,
        address: u64,
        access: Access,
        eviction: &mut Option<Eviction>,
    ) -> Result<()> {
        let mapping = state.mappings.at(address)?;
        let needed = match access {
            Access::Read => Protection::all(),
            Access::Write => Protection::WRITE,
            Access::Execute => Protection::EXECUTE,
        };
        require(mapping.protection.intersects(needed), Error::Denied)?;

        let index = address / PAGE_SIZE;
        let leaf = &mut state.pages.leaf(index, &self.budget, &self.viewers)?;
        if leaf.look(index, |page| page.permits(access)) == Some(true) {
            return Ok(());
        }
        if leaf.look(index, |page| page.is_private() && page.is_only_reference()) == Some(true) {
            leaf.allow_writing(index);
            return Ok(());
        }

        if !self.is_common() {
            self.budget.check_headroom()?;
        }
        let writing = access == Access::Write;
        let page = match (&mapping.source, leaf.look(index, Page::clone)) {
            (Some(source), _) if source.shared => {
                let intent = if writing { Intent::Write } else { Intent::Share };
                source_page(source, index, intent, eviction)?
            }
            (_, Some(shared)) => shared.copy(&self.budget)?.private(),
            (None, None) if writing => return self.add_zeroed(leaf, mapping, index),
            (None, None) => Page::zeroes(),
            (Some(source), None) => {
                let page = source_page(source, index, Intent::Borrow, eviction)?;
                if writing { page.copy(&self.budget)?.private() } else { page.writable(false) }
            }
        };
        leaf.set(index, page.limited_to(mapping.protection));
        if !writing {
            add_sealed_neighbours(leaf, mapping, index);
        }
        Ok(())
    }

    fn add_zeroed(&self, leaf: &mut Leaf, mapping: &Mapping, index: u64) -> Result<()> {
        let fresh =
            || Ok(Page::zeroes().copy(&self.budget)?.private().limited_to(mapping.protection));
        leaf.set(index, fresh()?);

        let nearby = overlap(Leaf::around(index), page_numbers(&mapping.range));
        let behind = (nearby.start..index).rev().take(LONGEST_STREAK as usize);
        let streak =
            behind.take_while(|&before| leaf.look(before, Page::is_writable) == Some(true)).count();
        for ahead in (index + 1..nearby.end).take(streak / 2) {
            // Nobody has asked for this one, so running out is no error.
            let page: Result<Page> =
                if leaf.look(ahead, |_| ()).is_none() { fresh() } else { break };
            let Ok(page) = page else { break };
            leaf.set(ahead, page);
        }
        Ok(())
    }
}

fn source_page(
    source: &Source,
    index: u64,
    intent: Intent,
    eviction: &mut Option<Eviction>,
) -> Result<Page> {
    let offset = source.shift.wrapping_add(index * PAGE_SIZE);
    Memory::page(&source.memory, offset / PAGE_SIZE, intent, eviction)
}

fn add_sealed_neighbours(leaf: &mut Leaf, mapping: &Mapping, index: u64) {
    let Some(source) = &mapping.source else { return };
    let Some(sealed) = source.memory.sealed_range() else { return };
    let run = index - index % SEALED_RUN;
    let pages = overlap(run..run + SEALED_RUN, page_numbers(&mapping.range));
    // The page at `index` exists, so the run starts within the Memory.
    let first = sealed.start + source.shift.wrapping_add(pages.start * PAGE_SIZE);
    let pages = pages.start..pages.end.min(pages.start + (sealed.end - first) / PAGE_SIZE);
    leaf.fill(
        pages,
        Page::outside(crate::pages::Physical(first), false).limited_to(mapping.protection),
    );
}
