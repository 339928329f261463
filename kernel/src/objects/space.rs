//! A Space: mappings, and the page tables that cache them and own the private pages.
//!
//! Each Domain has one Space for the common range, and any number for the private range. Those
//! borrow the common one's tables, and are its *family*.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bulkhead_kernel_abi::call::{Error, MapFlags, Protection};
use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE, PRIVATE};

use super::mappings::Mappings;
use super::waiters::Place;
use super::{Budget, Mapping};
use crate::arch::{self, Lock, PerCpu, Viewers};
use crate::pages::{Leaf, Object, PageTree, Physical, Ref, Weak};
use crate::tree::{Node, Tree};
use crate::{Result, in_batches, require};

pub struct Space {
    pub viewers: Viewers,
    pub budget: Ref<Budget>,
    pub(super) state: Lock<State>,
    /// Unique among the Spaces that exist.
    root: Physical,
    /// Only of a common Space. It is never used twice.
    serial: u64,
    common: Option<Ref<Space>>,
    /// Only the common Space uses these: the root for threads that have no other Space, the others
    /// by root, and how many evictions are passing through them.
    _bare_root: Option<PageTree>,
    family: Lock<Tree<(u64, Weak<Space>)>>,
    pub(super) evictions: AtomicUsize,
}

pub(super) struct State {
    pub mappings: Mappings,
    pub pages: PageTree,
    /// Counts changes to the mappings, so that a long operation can tell that there were any.
    pub changes: u64,
    /// The most that it held before any were dropped.
    pub peak_pages: u64,
}

static LOADED: PerCpu<Lock<Option<Ref<Space>>>> = arch::per_cpu!(Lock::new(None));
static LAST_DOMAIN: PerCpu<AtomicU64> = arch::per_cpu!(AtomicU64::new(0));
static SERIALS: AtomicU64 = AtomicU64::new(1);

pub(super) fn page_numbers(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE_SIZE..range.end / PAGE_SIZE
}

impl Space {
    fn with(
        budget: &Ref<Budget>,
        pages: PageTree,
        bare_root: Option<PageTree>,
        common: Option<Ref<Space>>,
    ) -> Result<Ref<Space>> {
        let space = Space {
            viewers: Viewers::none(),
            budget: budget.clone(),
            root: bare_root.as_ref().unwrap_or(&pages).root_address(),
            state: Lock::new(State { mappings: Mappings::EMPTY, pages, changes: 0, peak_pages: 0 }),
            serial: if common.is_none() { SERIALS.fetch_add(1, Relaxed) } else { 0 },
            common,
            _bare_root: bare_root,
            family: Lock::new(Tree::new()),
            evictions: AtomicUsize::new(0),
        };
        Ref::new(budget, space)
    }

    pub fn common(budget: &Ref<Budget>) -> Result<Ref<Space>> {
        let pages = PageTree::common(budget)?;
        let bare_root = PageTree::whole(budget, &pages)?;
        Space::with(budget, pages, Some(bare_root), None)
    }

    pub fn private(budget: &Ref<Budget>, common: &Ref<Space>) -> Result<Ref<Space>> {
        let pages = PageTree::whole(budget, &common.state.lock().pages)?;
        let space = Space::with(budget, pages, None, Some(common.clone()))?;
        let member = Node::new(budget, (space.root.0, space.downgrade()))?;
        common.family.lock().insert(member);
        Ok(space)
    }

    /// The first key from `key` on, and its Space unless that is being freed.
    pub(super) fn next_in_family(&self, key: u64) -> Option<(u64, Option<Ref<Space>>)> {
        self.family.lock().first_from(key).map(|(key, space)| (*key, space.upgrade()))
    }

    pub fn is_common(&self) -> bool {
        self.common.is_none()
    }

    #[inline]
    pub fn common_space(&self) -> &Space {
        self.common.as_deref().unwrap_or(self)
    }

    pub fn is_related_to(&self, other: &Space) -> bool {
        self.common_space().root == other.common_space().root
    }

    /// The Space that answers for an address that is used in this one.
    #[inline]
    pub(super) fn holder(&self, address: u64) -> &Space {
        if address >= COMMON.start { self.common_space() } else { self }
    }

    /// Makes this CPU use a Space, or none.
    pub fn load(new: Option<&Ref<Space>>) {
        let mut loaded = LOADED.mine().lock();
        if loaded.as_ref() == new {
            return;
        }
        if let Some(new) = new {
            new.viewers.join();
            new.common_space().viewers.join();
            let serial = new.common_space().serial;
            if LAST_DOMAIN.mine().load(Relaxed) != serial {
                LAST_DOMAIN.mine().store(serial, Relaxed);
                arch::separate_domains();
            }
        }
        arch::load_tables(new.map(|new| new.root));
        if let Some(old) = core::mem::replace(&mut *loaded, new.cloned()) {
            if !old.is_common() {
                old.viewers.leave();
            }
            if !new.is_some_and(|new| new.is_related_to(&old)) {
                old.common_space().viewers.leave();
            }
        }
    }

    /// Hides the common range from this CPU, which must have the Space loaded.
    pub fn guard(&self) {
        let state = self.state.lock();
        arch::guard(self.root, if self.is_common() { 0 } else { state.pages.root_lines() });
    }

    fn bounds(&self) -> Range<u64> {
        if self.is_common() { COMMON } else { PRIVATE }
    }

    /// Checks that these are whole pages of this Space's own.
    pub fn range(&self, address: u64, size: u64) -> Result<Range<u64>> {
        let (bounds, range) = (self.bounds(), address..address.saturating_add(size));
        let aligned = (address | size).is_multiple_of(PAGE_SIZE);
        require(
            aligned && bounds.start <= range.start && range.end <= bounds.end,
            Error::BadArgument,
        )?;
        Ok(range)
    }

    /// Native code is never both writable and executable. Linux programs may want that.
    fn permit(&self, protection: Protection, allowed: Protection) -> Result<()> {
        let self_modifying = protection.contains(Protection::WRITE | Protection::EXECUTE);
        require(
            allowed.contains(protection) && !(self_modifying && self.is_common()),
            Error::Denied,
        )
    }

    /// `describe` is given the range that was chosen.
    pub fn map(
        &self,
        address: u64,
        size: u64,
        flags: MapFlags,
        describe: impl FnOnce(Range<u64>) -> Mapping,
    ) -> Result<u64> {
        require(size != 0, Error::BadArgument)?;
        let state = &mut *self.state.lock();
        let start = if flags.intersects(MapFlags::EXACT | MapFlags::REPLACE) {
            address
        } else {
            let bounds = self.bounds().start..self.bounds().end.min(address);
            state.mappings.find_room(bounds, size).ok_or(Error::NoRoom)?
        };
        let range = self.range(start, size)?;
        let mapping = describe(range.clone());
        self.permit(mapping.protection, mapping.allowed)?;
        let node = state.mappings.prepare(mapping, &self.budget)?;
        if state.mappings.first_in(&range).is_some() {
            require(flags.contains(MapFlags::REPLACE), Error::Occupied)?;
            self.clear(state, &range)?;
        }
        state.changes += 1;
        state.mappings.insert(node);
        Ok(start)
    }

    /// Pages go first, so that there is never one without its mapping.
    fn clear(&self, state: &mut State, range: &Range<u64>) -> Result<()> {
        state.changes += 1;
        state.mappings.split_around(range, &self.budget)?;
        self.drop_pages(state, range)?;
        state.mappings.remove(range)
    }

    pub(super) fn drop_pages(&self, state: &mut State, range: &Range<u64>) -> Result<()> {
        state.peak_pages = state.peak_pages.max(state.pages.count());
        state.pages.remove(page_numbers(range), &self.budget, &self.viewers)
    }

    pub fn unmap(&self, range: Range<u64>) -> Result<()> {
        if range.is_empty() { Ok(()) } else { self.clear(&mut self.state.lock(), &range) }
    }

    pub fn discard(&self, range: Range<u64>) -> Result<()> {
        self.drop_pages(&mut self.state.lock(), &range)
    }

    /// Advances `range` past what it has done, which stays done if it then meets an error.
    pub fn protect(&self, range: &mut Range<u64>, protection: Protection) -> Result<()> {
        let state = &mut *self.state.lock();
        state.changes += 1;
        in_batches(|| {
            if range.is_empty() {
                return Ok(false);
            }
            let mapping = state.mappings.at(range.start)?;
            self.permit(protection, mapping.allowed)?;
            // One table at a time, and the mapping with it, so that the two always agree.
            let mut step = range.start..range.end.min(mapping.range.end);
            let first = state.pages.first_in(page_numbers(&step));
            step.end =
                first.map_or(step.end, |first| step.end.min(Leaf::around(first).end * PAGE_SIZE));
            state.mappings.split_around(&step, &self.budget)?;
            if let Some(first) = first {
                let mut leaf = state.pages.leaf(first, &self.budget, &self.viewers)?;
                leaf.limit(first..step.end / PAGE_SIZE, protection);
            }
            state.mappings.change(step.start, |mapping| mapping.protection = protection);
            range.start = step.end;
            Ok(true)
        })
    }

    /// Advances both past what it has done. Moving the pages back again cannot fail.
    pub fn move_pages(&self, range: &mut Range<u64>, destination: &mut u64) -> Result<()> {
        let State { mappings, pages, .. } = &mut *self.state.lock();
        in_batches(|| {
            let Some(index) = pages.first_in(page_numbers(range)) else { return Ok(false) };
            let (from, to) = (index * PAGE_SIZE, *destination + (index * PAGE_SIZE - range.start));
            let nature = |address: u64| -> Result<_> {
                let Mapping { source, protection, .. } = mappings.at(address)?;
                let source = source.as_ref();
                let place =
                    source.map(|source| (source.memory.id(), source.shift.wrapping_add(address)));
                Ok((place, source.map(|source| source.shared), *protection))
            };
            require(nature(from)? == nature(to)?, Error::BadArgument)?;
            // An eviction could pass the new place before the page arrives, and the old one after.
            self.wait_for_evictions()?;
            pages.leaf(to / PAGE_SIZE, &self.budget, &self.viewers)?;
            let page = pages.leaf(index, &self.budget, &self.viewers)?.take(index);
            if let Some(page) = page {
                pages.leaf(to / PAGE_SIZE, &self.budget, &self.viewers)?.set(to / PAGE_SIZE, page);
            }
            (range.start, *destination) = (from + PAGE_SIZE, to + PAGE_SIZE);
            Ok(true)
        })
    }

    pub fn mapping_from(&self, address: u64) -> Option<Mapping> {
        self.state.lock().mappings.first_from(address).cloned()
    }

    pub fn tag(&self, range: Range<u64>, tag: u64) -> Result<()> {
        let state = &mut *self.state.lock();
        let end = state.mappings.at(range.start)?.range.end;
        require(!range.is_empty() && range.end <= end, Error::BadArgument)?;
        state.changes += 1;
        state.mappings.split_around(&range, &self.budget)?;
        state.mappings.change(range.start, |mapping| mapping.tag = tag);
        Ok(())
    }

    /// Names a word, so that all who share it give it the same name.
    #[inline]
    pub fn place_of(&self, address: u64, may_be_shared: bool) -> Result<Place> {
        require(address.is_multiple_of(4), Error::BadArgument)?;
        let holder = self.holder(address);
        if may_be_shared {
            let state = holder.state.lock();
            let mapping = state.mappings.at(address).map_err(|_| Error::BadAddress)?;
            if let Some(source) = mapping.source.as_ref().filter(|source| source.shared) {
                return Ok((source.memory.id(), source.shift.wrapping_add(address)));
            }
        }
        Ok((holder.root.0, address))
    }
}

impl Object for Space {
    fn dismantle(&mut self) -> Result<()> {
        self.common.as_ref().inspect(|common| _ = common.family.lock().remove(self.root.0));
        let state = self.state.get_mut();
        state.pages.remove(0..u64::MAX, &self.budget, &self.viewers)?;
        state.mappings.dismantle()
    }
}
