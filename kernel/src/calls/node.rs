//! Calls on the machine itself, which only the supervisor can manage.

use bulkhead_kernel_abi::call::{Error, MemoryKind, Msi, PhysicalKind, Rights, SPARE_PAGES};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use crate::arch::{self, Lock};
use crate::objects::{Body, Capability, Intent, Interrupt, Memory, Node};
use crate::pages::{Access, Ref, free};
use crate::{Result, Stop, require};

pub fn memory(
    body: &Body,
    node: u64,
    budget: u64,
    address: u64,
    size: u64,
    kind: u64,
) -> Result<u64> {
    body.get::<Node>(node, Rights::MANAGE)?;
    let kind = PhysicalKind::from_number(kind).ok_or(Error::BadArgument)?;
    let range = address..address.saturating_add(size);
    require((address | size).is_multiple_of(PAGE_SIZE), Error::BadArgument)?;
    require(arch::is_free_for_devices(range.clone()), Error::Denied)?;
    let memory = Ref::new(&body.get(budget, Rights::WRITE)?, Memory::Physical(range, kind))?;
    let withheld = if kind == PhysicalKind::Sealed {
        Rights::WRITE
    } else {
        Rights::EXECUTE | Rights::INHERIT
    };
    Ok(body.domain().install(Capability::Memory(memory), Rights::all() - withheld)?.0)
}

pub fn address(body: &mut Body, node: u64, memory: u64, offset: u64) -> Result<u64> {
    body.get::<Node>(node, Rights::MANAGE)?;
    let memory: Ref<Memory> = body.get(memory, Rights::WRITE)?;
    memory.paged_as(MemoryKind::Shared)?;
    let page = Memory::page(&memory, offset / PAGE_SIZE, Intent::Write, &mut body.eviction)?;
    Ok(page.address().0 + offset % PAGE_SIZE)
}

pub fn interrupt(body: &mut Body, node: u64, budget: u64, signal: u64, answer: u64) -> Result<u64> {
    body.get::<Node>(node, Rights::MANAGE)?;
    let interrupt =
        Interrupt::new(&body.get(budget, Rights::WRITE)?, body.get(signal, Rights::WRITE)?)?;
    body.write::<Msi>(answer, &arch::msi(interrupt.0))?;
    body.install(interrupt)
}

pub fn spare(body: &mut Body, node: u64, answer: u64) -> Result<u64> {
    body.get::<Node>(node, Rights::READ)?;
    let mut numbers = [0; SPARE_PAGES];
    let count = free::lend(&body.domain().budget, &mut numbers)?;
    body.write(answer, &numbers).and(Ok(count as u64))
}

pub fn log(body: &mut Body, node: u64, address: u64, size: u64) -> Result<u64> {
    static WRITER: Lock<()> = Lock::new(());
    body.get::<Node>(node, Rights::WRITE)?;
    let mut piece = [0; 128];
    let piece = &mut piece[..size.min(128) as usize];
    body.copy(Access::Read, || arch::copy_from_user(piece, address))?;
    let _writer = WRITER.lock();
    arch::log(piece);
    let (registers, done) = (&mut body.context.registers, piece.len() as u64);
    (registers.rsi, registers.rdx) = (address + done, size - done);
    if done < size { Err(Stop::Again) } else { Ok(0) }
}

pub fn halt(body: &Body, node: u64) -> Result<u64> {
    body.get::<Node>(node, Rights::MANAGE)?;
    arch::reset()
}
