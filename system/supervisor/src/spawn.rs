//! Starting a native program in a Domain of its own.

use bulkhead_abi::boot::Grant;
use bulkhead_abi::call::{Handle, MapFlags, MapRequest, Protection, Rights, ThreadSpec};
use bulkhead_abi::layout::{FIRST_STACK, PROGRAM_BASE};
use bulkhead_task::{Budget, Capability, Domain, Result, Signal, Thread, padded_name};
use zerocopy::IntoBytes;

use crate::manifest::Task;
use crate::system::Loadable;

const MAX_GRANTS: usize = 20;

pub struct Spawned<const N: usize> {
    pub domain: Domain,
    /// How it knows what the manifest lists, and its common Space.
    pub handles: [Handle; N],
    pub space: Handle,
}

/// All but its thread.
pub struct Loaded<const N: usize>(Spawned<N>, ThreadSpec);

impl<const N: usize> Loaded<N> {
    pub fn domain(&self) -> &Domain {
        &self.0.domain
    }

    pub fn run(self) -> Result<Spawned<N>> {
        // SAFETY: the thread is another Domain's.
        unsafe { Thread::start(Some(self.domain()), None, &self.1) }.and(Ok(self.0))
    }
}

/// `handles` are the supervisor's own, in the manifest's order, with `Handle::NONE` for what this
/// Domain goes without. `facts` are numbers, and carry no authority.
pub fn load<const N: usize>(
    task: &Task<N>,
    code: &Loadable,
    budget: &Budget,
    when_ended: &Signal,
    handles: [Handle; N],
    facts: &[(&str, u64)],
) -> Result<Loaded<N>> {
    let domain = Domain::new(budget, Some(when_ended))?;
    let space = domain.common_space()?;
    let stack = (FIRST_STACK, Protection::READ | Protection::WRITE, false);
    let parts = code.program.parts().into_iter().chain([stack]);
    for (range, protection, in_bundle) in parts.filter(|part| !part.0.is_empty()) {
        let (memory, offset) = match in_bundle {
            true => (code.memory.handle(), range.start - PROGRAM_BASE),
            false => (Handle::NONE, 0),
        };
        let (address, size) = (range.start, range.end - range.start);
        // SAFETY: the Space is another Domain's.
        unsafe {
            space.map(&MapRequest {
                address,
                size,
                memory,
                offset,
                protection,
                flags: MapFlags::EXACT,
                tag: 0,
            })
        }?;
    }

    let mut table = [Grant::default(); MAX_GRANTS];
    let granted = grant_all(&domain, handles, &task.grants)?;
    let own_space = domain.grant(space.handle(), Rights::MANAGE)?;
    let names = task.grants.iter().map(|grant| grant.0);
    let entries =
        names.zip(granted).chain([("space", own_space)]).filter(|entry| entry.1 != Handle::NONE);
    let entries = entries.map(|(name, handle)| (name, handle.0)).chain(facts.iter().copied());
    // The last entry stays empty.
    for (grant, (name, value)) in table[..MAX_GRANTS - 1].iter_mut().zip(entries) {
        *grant = Grant { name: padded_name(name), value };
    }

    let top = FIRST_STACK.end - size_of_val(&table) as u64;
    let spec = ThreadSpec {
        entry: code.program.entry,
        stack: top,
        argument: top,
        ..ThreadSpec::default()
    };
    // SAFETY: the Space is another Domain's.
    unsafe { space.write(top, table.as_bytes()) }?;
    Ok(Loaded(Spawned { domain, handles: granted, space: own_space }, spec))
}

/// Returns how the Domain knows them. `Handle::NONE` stays as it is.
pub fn grant_all<const N: usize>(
    domain: &Domain,
    mut handles: [Handle; N],
    grants: &[(&str, Rights); N],
) -> Result<[Handle; N]> {
    for (handle, (_, rights)) in handles.iter_mut().zip(grants) {
        if *handle != Handle::NONE {
            *handle = domain.grant(*handle, *rights)?;
        }
    }
    Ok(handles)
}
