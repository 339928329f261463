//! Copying to and from another process. See process_vm_readv(2).

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, IoVector, Result, UserPointer, UserSlice};
use bulkhead_memory::AddressSpace;
use bulkhead_vfs::{Caller, MAX_TRANSFER};

use crate::table;

/// Copies between our range and an address of theirs, by way of a buffer of that length.
type Step = fn(UserSlice, &AddressSpace, u64, &mut [u8]) -> Result<()>;

fn transfer(
    caller: &Caller,
    id: u32,
    lists: [(UserPointer<IoVector>, usize); 2],
    flags: u64,
    step: Step,
) -> Result<usize> {
    if flags != 0 {
        return Err(Errno::EINVAL);
    }
    let [(ours, our_count), (theirs, their_count)] =
        lists.map(|(list, count)| (list, count.try_into().unwrap_or(u32::MAX)));
    ours.with_ranges(our_count, |ours| {
        theirs.with_ranges(their_count, |theirs| {
            let thread = table::lock().thread(id)?.clone();
            let (memory, mut done) = (thread.resources_for(caller)?.memory, 0);
            match copy(caller, ours, theirs, &memory, step, &mut done) {
                Err(errno) if done == 0 => Err(errno),
                _ => Ok(done),
            }
        })
    })
}

fn copy(
    caller: &Caller,
    ours: &[UserSlice],
    theirs: &[UserSlice],
    memory: &AddressSpace,
    step: Step,
    done: &mut usize,
) -> Result<()> {
    const PAGE: usize = PAGE_SIZE as usize;
    let (mut ours, mut here, mut buffer) = (ours.iter(), UserSlice::default(), [0; PAGE]);
    for &(mut there) in theirs {
        while !there.is_empty() && *done < MAX_TRANSFER {
            caller.check_not_killed()?;
            while here.is_empty() {
                let Some(&next) = ours.next() else { return Ok(()) };
                here = next;
            }
            let address = there.address().0;
            let size = here.len().min(there.len()).min(PAGE - address as usize % PAGE);
            step(here, memory, address, &mut buffer[..size])?;
            (here, there, *done) = (here.skip(size), there.skip(size), *done + size);
        }
    }
    Ok(())
}

pub fn process_vm_readv(
    caller: &Caller,
    id: u32,
    ours: UserPointer<IoVector>,
    our_count: usize,
    theirs: UserPointer<IoVector>,
    their_count: usize,
    flags: u64,
) -> Result<usize> {
    let step: Step = |here, memory, address, buffer| {
        memory.peek(address, buffer)?;
        here.write(buffer).map(drop)
    };
    transfer(caller, id, [(ours, our_count), (theirs, their_count)], flags, step)
}

pub fn process_vm_writev(
    caller: &Caller,
    id: u32,
    ours: UserPointer<IoVector>,
    our_count: usize,
    theirs: UserPointer<IoVector>,
    their_count: usize,
    flags: u64,
) -> Result<usize> {
    let step: Step = |here, memory, address, buffer| {
        here.read(buffer)?;
        memory.poke(address, buffer)
    };
    transfer(caller, id, [(ours, our_count), (theirs, their_count)], flags, step)
}
