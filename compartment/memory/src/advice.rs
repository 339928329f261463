//! `madvise` and `msync`.

use bulkhead_abi::call::{MapFlags, MappingInfo, Protection};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Form, Result, argument, names};
use bulkhead_task::Error;
use bulkhead_vfs::{AllocateMode, Caller};
use linux_raw_sys::general::*;

use crate::space::{Layout, pages, round_up};
use crate::{AddressSpace, Marks, Object};

#[derive(Clone, Copy)]
pub struct Advice(u32);

argument!(
    Advice,
    Form::Choice(names![
        MADV_NORMAL,
        MADV_RANDOM,
        MADV_SEQUENTIAL,
        MADV_WILLNEED,
        MADV_DONTNEED,
        MADV_FREE,
        MADV_REMOVE,
        MADV_DONTFORK,
        MADV_HUGEPAGE,
        MADV_NOHUGEPAGE,
        MADV_DONTDUMP,
        MADV_WIPEONFORK,
    ]),
    |value| Advice(value as u32)
);

#[derive(Clone, Copy)]
enum Effect {
    /// Takes the first marks away, and gives the second.
    Mark(Marks, Marks),
    /// There is no slower place for a page to be in.
    Nothing,
    Discard,
    Remove,
    Populate(Protection),
}

impl Advice {
    /// Whether it may be given for another process's memory.
    pub fn is_harmless(self) -> bool {
        matches!(self.0, MADV_COLD | MADV_PAGEOUT | MADV_WILLNEED | MADV_COLLAPSE)
    }

    fn effect(self) -> Result<Effect> {
        let set = |marks| Effect::Mark(Marks::empty(), marks);
        let clear = |marks| Effect::Mark(marks, Marks::empty());
        Ok(match self.0 {
            MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE => Effect::Discard,
            MADV_REMOVE => Effect::Remove,
            MADV_POPULATE_READ => Effect::Populate(Protection::READ),
            MADV_POPULATE_WRITE => Effect::Populate(Protection::WRITE),
            MADV_WILLNEED | MADV_COLD | MADV_PAGEOUT => Effect::Nothing,
            MADV_NORMAL => clear(Marks::RANDOM | Marks::SEQUENTIAL),
            MADV_RANDOM => Effect::Mark(Marks::SEQUENTIAL, Marks::RANDOM),
            MADV_SEQUENTIAL => Effect::Mark(Marks::RANDOM, Marks::SEQUENTIAL),
            MADV_HUGEPAGE => Effect::Mark(Marks::NOT_HUGE, Marks::HUGE),
            MADV_NOHUGEPAGE => Effect::Mark(Marks::HUGE, Marks::NOT_HUGE),
            MADV_DONTFORK => set(Marks::DONT_FORK),
            MADV_DOFORK => clear(Marks::DONT_FORK),
            MADV_WIPEONFORK => set(Marks::WIPE_ON_FORK),
            MADV_KEEPONFORK => clear(Marks::WIPE_ON_FORK),
            MADV_DONTDUMP => set(Marks::DONT_DUMP),
            MADV_DODUMP => clear(Marks::DONT_DUMP),
            MADV_MERGEABLE => set(Marks::MERGEABLE),
            MADV_UNMERGEABLE => clear(Marks::MERGEABLE),
            MADV_HWPOISON | MADV_SOFT_OFFLINE => return Err(Errno::EPERM),
            // GAP: there are no huge pages for `MADV_COLLAPSE` to make.
            _ => return Err(Errno::EINVAL),
        })
    }

    /// A mapping with any of these refuses it.
    fn obstacles(self) -> Marks {
        match self.0 {
            MADV_DONTNEED | MADV_REMOVE | MADV_COLD | MADV_PAGEOUT => Marks::LOCKED,
            MADV_FREE => Marks::LOCKED | Marks::OBJECT | Marks::SPECIAL,
            MADV_WIPEONFORK => Marks::OBJECT | Marks::SPECIAL,
            _ => Marks::empty(),
        }
    }
}

impl AddressSpace {
    pub fn advise(&self, caller: &Caller, address: u64, size: u64, advice: Advice) -> Result<()> {
        let effect = advice.effect()?;
        let end = round_up(size).and_then(|size| address.checked_add(size));
        let end = end.filter(|_| address.is_multiple_of(PAGE_SIZE)).ok_or(Errno::EINVAL)?;
        let layout = &mut *self.layout.lock();
        self.for_each_part(address..end, &mut |part| match effect {
            _ if Marks::of(part).intersects(advice.obstacles()) => Err(Errno::EINVAL),
            Effect::Mark(remove, add) => self.mark(layout, part, remove, add),
            Effect::Nothing => Ok(()),
            Effect::Discard => self.raw_discard(part.start..part.end),
            Effect::Remove => self.punch_hole(layout, caller, part),
            Effect::Populate(access) => self.populate(caller, part, access),
        })
    }

    fn punch_hole(&self, layout: &Layout, caller: &Caller, part: &MappingInfo) -> Result<()> {
        let (offset, size) = (part.offset, part.end - part.start);
        match layout.object_of(part).ok_or(Errno::EINVAL)? {
            _ if !part.flags.contains(MapFlags::SHARED) => Err(Errno::EACCES),
            Object::File(file, _) if file.is_writable() => {
                let mode = AllocateMode::PUNCH_HOLE | AllocateMode::KEEP_SIZE;
                file.allocate(caller, offset..offset + size, mode)
            }
            Object::Shared { memory, is_writable: true } => memory.pages.discard(offset, size),
            _ => Err(Errno::EACCES),
        }
    }

    fn populate(&self, caller: &Caller, part: &MappingInfo, access: Protection) -> Result<()> {
        let errno = |error| if error == Error::NoMemory { Errno::ENOMEM } else { Errno::EFAULT };
        if !part.protection.contains(access) {
            return Err(Errno::EINVAL);
        }
        if access == Protection::WRITE {
            return self.space.populate(part.start..part.end).map_err(errno);
        }
        // The kernel's own way would make a copy of each page that can be written.
        (part.start..part.end).step_by(PAGE_SIZE as usize).try_for_each(|page| {
            caller.check_not_killed()?;
            self.space.read(page, &mut [0]).map_err(errno)
        })
    }

    /// Unless a server has the file, a shared mapping is its own pages, with nothing to write back.
    pub fn synchronise(&self, address: u64, size: u64, flags: u32) -> Result<()> {
        if flags & !(MS_ASYNC | MS_SYNC | MS_INVALIDATE) != 0
            || flags & (MS_ASYNC | MS_SYNC) == MS_ASYNC | MS_SYNC
        {
            return Err(Errno::EINVAL);
        }
        let range = pages(address, size, Errno::ENOMEM)?;
        let served = self.note_stores(&self.layout.lock(), &range);
        for (file, part) in served {
            file.write_back(part)?;
            if flags & MS_SYNC != 0 {
                file.make_durable(true)?;
            }
        }
        self.for_each_part(range, &mut |part| {
            let is_refused = flags & MS_INVALIDATE != 0 && Marks::of(part).contains(Marks::LOCKED);
            if is_refused { Err(Errno::EBUSY) } else { Ok(()) }
        })
    }

    /// Takes from a new copy of an address space what a child does not inherit.
    #[cold]
    pub(crate) fn disinherit(&self) -> Result<()> {
        let layout = &mut *self.layout.lock();
        layout.future_locks = Marks::empty();
        layout.marks_used -= Marks::LOCKS | Marks::DONT_FORK;
        for part in self.parts(PRIVATE) {
            if Marks::of(&part).contains(Marks::DONT_FORK) {
                self.remove(layout, part.start..part.end)?;
                continue;
            }
            if Marks::of(&part).contains(Marks::WIPE_ON_FORK) {
                self.raw_discard(part.start..part.end)?;
            }
            self.mark(layout, &part, Marks::LOCKS, Marks::empty())?;
        }
        Ok(())
    }
}
