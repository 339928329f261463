//! Calls on Spaces. The long ones keep their progress in `rsi`, `rdx` and `r10`.

use bulkhead_kernel_abi::call::{
    Error, Handle, MAX_MEMORY_SIZE, MapFlags, MapRequest, MappingInfo, Protection, Rights,
};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::flags;
use crate::arch;
use crate::objects::{Body, Copying, Job, Mapping, Memory, Source, Space};
use crate::pages::{Access, Ref};
use crate::{Result, in_batches, require};

fn space_or_own(body: &Body, space: u64, needed: Rights) -> Result<Ref<Space>> {
    Ok(body.get_optional(space, needed)?.unwrap_or_else(|| body.space.clone()))
}

/// A Space of the caller's own Domain.
fn related(body: &Body, space: u64, needed: Rights) -> Result<Ref<Space>> {
    let space = space_or_own(body, space, needed)?;
    require(space.is_related_to(&body.space), Error::Denied)?;
    Ok(space)
}

pub fn create(body: &Body, budget: u64) -> Result<u64> {
    body.install(Space::private(&body.get(budget, Rights::WRITE)?, &body.domain().common)?)
}

pub fn clone(body: &mut Body, space: u64, budget: u64) -> Result<u64> {
    let mut copying = match body.job.take() {
        Some(Job::SpaceClone(copying)) => copying,
        _ => {
            let original = related(body, space, Rights::MANAGE)?;
            require(!original.is_common(), Error::BadArgument)?;
            Copying::new(
                original,
                Space::private(&body.get(budget, Rights::WRITE)?, &body.domain().common)?,
            )
        }
    };
    if let Err(stop) = copying.advance() {
        body.job = Some(Job::SpaceClone(copying));
        return Err(stop);
    }
    body.install(copying.copy)
}

pub fn enter(body: &mut Body, space: u64) -> Result<u64> {
    body.space = related(body, space, Rights::MANAGE)?;
    Space::load(Some(&body.space));
    Ok(0)
}

pub fn map(body: &mut Body, space: u64, request: u64) -> Result<u64> {
    let request: MapRequest = body.read(request)?;
    let space = space_or_own(body, space, Rights::MANAGE)?;
    let how: MapFlags = flags(request.flags.bits().into())?;
    require(request.offset.is_multiple_of(PAGE_SIZE), Error::BadArgument)?;
    // In both, the source's `shift` is the offset at which the mapping starts.
    let model = if how.contains(MapFlags::ALIKE) {
        imitate(&space, request.offset, how.contains(MapFlags::EXTEND))
    } else {
        describe(body, &space, &request)
    }?;
    let offset = model.source.as_ref().map_or(0, |source| source.shift);
    require(offset.saturating_add(request.size) <= MAX_MEMORY_SIZE, Error::OutOfRange)?;
    space.map(request.address, request.size, how, |range| {
        let source =
            model.source.map(|source| Source { shift: offset.wrapping_sub(range.start), ..source });
        Mapping { range, source, ..model }
    })
}

fn imitate(space: &Space, address: u64, from_end: bool) -> Result<Mapping> {
    let mapping = space.mapping_from(address).filter(|mapping| mapping.range.contains(&address));
    let mut mapping = mapping.ok_or(Error::Unmapped)?;
    if let Some(source) = &mut mapping.source {
        source.shift =
            source.shift.wrapping_add(if from_end { mapping.range.end } else { address });
    }
    Ok(mapping)
}

fn describe(body: &Body, space: &Space, request: &MapRequest) -> Result<Mapping> {
    let shared = request.flags.contains(MapFlags::SHARED);
    let (mut source, mut allowed) = (None, Protection::all());
    if request.memory != Handle::NONE {
        let (memory, rights) =
            body.domain().handles.lock().get::<Memory>(request.memory, Rights::READ)?;
        require(memory.local().is_err() || space.is_related_to(&body.space), Error::Denied)?;
        require(shared || !memory.is_device(), Error::Denied)?;
        allowed.set(Protection::WRITE, !shared || rights.contains(Rights::WRITE));
        allowed.set(Protection::EXECUTE, rights.contains(Rights::EXECUTE));
        source = Some(Source {
            memory,
            shift: request.offset,
            shared,
            inherited: Source::is_inherited(rights),
        });
    }
    require(source.is_some() || !shared, Error::BadArgument)?;
    let protection = flags(request.protection.bits().into())?;
    Ok(Mapping { range: 0..0, source, protection, allowed, tag: request.tag })
}

pub fn unmap(body: &Body, space: u64, address: u64, size: u64) -> Result<u64> {
    let space = space_or_own(body, space, Rights::MANAGE)?;
    space.unmap(space.range(address, size)?).map(|()| 0)
}

pub fn discard(body: &Body, space: u64, address: u64, size: u64) -> Result<u64> {
    let space = space_or_own(body, space, Rights::MANAGE)?;
    space.discard(space.range(address, size)?).map(|()| 0)
}

fn record(body: &mut Body, left: core::ops::Range<u64>, result: Result<()>) -> Result<u64> {
    (body.context.registers.rsi, body.context.registers.rdx) = (left.start, left.end - left.start);
    result.map(|()| 0)
}

pub fn protect(
    body: &mut Body,
    space: u64,
    address: u64,
    size: u64,
    protection: u64,
) -> Result<u64> {
    let space = space_or_own(body, space, Rights::MANAGE)?;
    let mut left = space.range(address, size)?;
    let result = space.protect(&mut left, flags(protection)?);
    record(body, left, result)
}

pub fn populate(body: &mut Body, space: u64, address: u64, size: u64) -> Result<u64> {
    let space = related(body, space, Rights::MANAGE)?;
    let mut left = space.range(address, size)?;
    let result = in_batches(|| {
        if !left.is_empty() {
            space.populate(left.start, &mut body.eviction)?;
            left.start += PAGE_SIZE;
        }
        Ok(!left.is_empty())
    });
    record(body, left, result)
}

pub fn move_pages(
    body: &mut Body,
    space: u64,
    address: u64,
    size: u64,
    destination: u64,
) -> Result<u64> {
    let space = space_or_own(body, space, Rights::MANAGE)?;
    let (mut left, to) = (space.range(address, size)?, space.range(destination, size)?);
    require(left.end <= to.start || to.end <= left.start, Error::BadArgument)?;
    let result = space.move_pages(&mut left, &mut body.context.registers.r10);
    record(body, left, result)
}

pub fn query(body: &mut Body, space: u64, address: u64, answer: u64) -> Result<u64> {
    let mapping = space_or_own(body, space, Rights::READ)?.mapping_from(address);
    let Mapping { range, source, protection, tag, .. } = mapping.ok_or(Error::Unmapped)?;
    let offset = source.as_ref().map_or(0, |source| source.shift.wrapping_add(range.start));
    let flags = if source.is_some_and(|source| source.shared) {
        MapFlags::SHARED
    } else {
        MapFlags::empty()
    };
    body.write(
        answer,
        &MappingInfo { start: range.start, end: range.end, offset, protection, flags, tag },
    )
}

pub fn tag(body: &Body, space: u64, address: u64, size: u64, tag: u64) -> Result<u64> {
    let space = space_or_own(body, space, Rights::MANAGE)?;
    space.tag(space.range(address, size)?, tag).map(|()| 0)
}

pub fn usage(body: &mut Body, space: u64, answer: u64) -> Result<u64> {
    body.write(answer, &space_or_own(body, space, Rights::READ)?.usage())
}

pub fn seek(body: &Body, space: u64, address: u64) -> Result<u64> {
    space_or_own(body, space, Rights::READ)?.next_page(address)
}

pub fn survey(body: &mut Body, space: u64, address: u64, answer: u64) -> Result<u64> {
    body.write(answer, &space_or_own(body, space, Rights::READ)?.survey(address)?)
}

pub fn read(body: &mut Body, space: u64) -> Result<u64> {
    transfer(body, space_or_own(body, space, Rights::READ)?, Access::Read, Access::Write)
}

pub fn write(body: &mut Body, space: u64) -> Result<u64> {
    transfer(body, space_or_own(body, space, Rights::WRITE)?, Access::Write, Access::Read)
}

fn transfer(body: &mut Body, space: Ref<Space>, there: Access, here: Access) -> Result<u64> {
    in_batches(|| {
        let registers = &body.context.registers;
        let (address, buffer) = (registers.rsi, registers.rdx);
        let size = registers.r10.min(PAGE_SIZE - address % PAGE_SIZE);
        if size == 0 {
            return Ok(false);
        }
        let page = space.page(address, there, &mut body.eviction);
        // An eviction visits the caller's own Spaces, so it would do nothing for another Domain's.
        let foreign = !space.is_related_to(&body.space) && body.eviction.take().is_some();
        require(!foreign, Error::Denied)?;
        let page = page?;
        body.copy(here, || arch::copy_page_bytes(&page, address % PAGE_SIZE, buffer, size, here))?;
        let registers = &mut body.context.registers;
        (registers.rsi, registers.rdx, registers.r10) =
            (address + size, buffer + size, registers.r10 - size);
        Ok(true)
    })?;
    Ok(0)
}
