//! Calls on Memory objects.

use bulkhead_kernel_abi::call::{Error, Handle, MAX_MEMORY_SIZE, MemoryKind, Rights};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use crate::objects::{Body, Capability, Eviction, Intent, Memory, Purpose};
use crate::pages::{Access, Ref};
use crate::{BATCH, Result, Stop, arch, require};

pub fn create(body: &Body, budget: u64, size: u64, kind: u64) -> Result<u64> {
    let kind = MemoryKind::from_number(kind).ok_or(Error::BadArgument)?;
    let memory = Memory::new(&body.get(budget, Rights::WRITE)?, size, kind)?;
    let withheld = if kind == MemoryKind::Local { Rights::DELEGATE } else { Rights::empty() };
    Ok(body.domain().install(Capability::Memory(memory), Rights::all() - withheld)?.0)
}

pub fn slice(body: &Body, memory: u64, budget: u64, offset: u64, size: u64) -> Result<u64> {
    let (whole, rights) =
        body.domain().handles.lock().get::<Memory>(Handle(memory), Rights::empty())?;
    let part = whole.slice(&body.get(budget, Rights::WRITE)?, offset, size)?;
    Ok(body.domain().install(Capability::Memory(part), rights)?.0)
}

pub fn resize(body: &mut Body, memory: u64, size: u64) -> Result<u64> {
    let memory: Ref<Memory> = body.get(memory, Rights::MANAGE)?;
    require(size <= MAX_MEMORY_SIZE, Error::OutOfRange)?;
    if size >= memory.info().size {
        memory.local()?.grow_to(size);
        return Ok(0);
    }
    Memory::clear(&memory, size..size.next_multiple_of(PAGE_SIZE), &mut body.eviction)?;
    memory.local()?;
    body.eviction =
        Some(Eviction::new(&memory, size.div_ceil(PAGE_SIZE)..u64::MAX, Purpose::Shrink(size)));
    Err(Stop::Again)
}

pub fn discard(body: &mut Body, memory: u64, offset: u64, size: u64) -> Result<u64> {
    let memory: Ref<Memory> = body.get(memory, Rights::WRITE)?;
    memory.local()?;
    let end = offset.saturating_add(size).min(MAX_MEMORY_SIZE);
    if offset >= end {
        return Ok(0);
    }
    let whole = offset.next_multiple_of(PAGE_SIZE).min(end)..(end - end % PAGE_SIZE).max(offset);
    Memory::clear(&memory, offset..whole.start, &mut body.eviction)?;
    Memory::clear(&memory, whole.end.max(whole.start)..end, &mut body.eviction)?;
    if whole.is_empty() {
        return Ok(0);
    }
    body.eviction = Some(Eviction::new(
        &memory,
        whole.start / PAGE_SIZE..whole.end / PAGE_SIZE,
        Purpose::Discard,
    ));
    // When the call is made again, there is nothing left to do.
    body.context.registers.rdx = 0;
    Err(Stop::Again)
}

pub fn read(body: &mut Body, memory: u64, offset: u64, buffer: u64, size: u64) -> Result<u64> {
    let memory: Ref<Memory> = body.get(memory, Rights::READ)?;
    let size = size.min(memory.info().size.saturating_sub(offset));
    transfer(body, &memory, offset, buffer, size, Intent::Read)
}

pub fn write(body: &mut Body, memory: u64, offset: u64, buffer: u64, size: u64) -> Result<u64> {
    let memory: Ref<Memory> = body.get(memory, Rights::WRITE)?;
    if size == 0 {
        Memory::page(&memory, offset / PAGE_SIZE, Intent::Fill, &mut body.eviction)?;
    }
    let written = transfer(body, &memory, offset, buffer, size, Intent::Fill)?;
    if let (Ok(local), true) = (memory.local(), written > 0) {
        local.grow_to(offset + written);
    }
    Ok(written)
}

/// Stops early at the end of a batch, or at a problem that the next call will meet again.
#[inline]
fn transfer(
    body: &mut Body,
    memory: &Ref<Memory>,
    offset: u64,
    buffer: u64,
    size: u64,
    intent: Intent,
) -> Result<u64> {
    require(!memory.is_device(), Error::WrongKind)?;
    let access = if intent == Intent::Read { Access::Write } else { Access::Read };
    let (mut done, size) = (0, size.min(BATCH as u64 * PAGE_SIZE));
    while done < size {
        let at = offset + done;
        let count = (size - done).min(PAGE_SIZE - at % PAGE_SIZE);
        let copied =
            Memory::page(memory, at / PAGE_SIZE, intent, &mut body.eviction).and_then(|page| {
                body.copy(access, || {
                    arch::copy_page_bytes(&page, at % PAGE_SIZE, buffer + done, count, access)
                })
            });
        match copied {
            Ok(()) => done += count,
            Err(stop) if done == 0 => return Err(stop),
            Err(_) => {
                body.eviction = None;
                break;
            }
        }
    }
    Ok(done)
}

pub fn info(body: &mut Body, memory: u64, answer: u64) -> Result<u64> {
    body.write(answer, &body.get::<Memory>(memory, Rights::READ)?.info())
}

pub fn seek(body: &Body, memory: u64, offset: u64) -> Result<u64> {
    Ok(body.get::<Memory>(memory, Rights::READ)?.local()?.next_data(offset))
}
