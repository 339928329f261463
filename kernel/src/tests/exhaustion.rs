//! Running out of memory at every point where that can happen.

use bulkhead_kernel_abi::call::{Message, PhysicalKind, Rights};

use super::ledger::failing;
use super::prelude::*;

/// Makes each call that allocates, and takes each kind of fault.
fn scenario(rig: &Rig) -> Result<(), Error> {
    let main = rig.main;
    let budget = main.create_budget(rig.budget, spec(8, 4096))?;
    let port = main.call(PortCreate, &[budget])?;
    let signal = main.call(SignalCreate, &[port, budget, 1])?;
    let endpoint = main.call(EndpointCreate, &[budget, signal])?;
    let gate = main.call(GateCreate, &[endpoint, budget, 2])?;
    main.call(HandleReserve, &[40])?;
    main.call(NodeInterrupt, &[rig.node, budget, signal, main.scratch()])?;
    let ring = main.call(MemoryCreate, &[budget, 2 * PAGE, SHARED])?;
    main.call(NodeAddress, &[rig.node, ring, PAGE])?;
    let kind = PhysicalKind::Sealed as u64;
    let image = main.call(NodeMemory, &[rig.node, budget, 0, 8 * PAGE, kind])?;
    let image = main.call(MemorySlice, &[image, budget, PAGE, 4 * PAGE])?;

    let (task, domain, own) = main.launch(budget)?;
    let grant = |handle, rights| main.call(DomainGrant, &[domain, handle, rights]);
    let (gate, ring) = (grant(gate, ALL)?, grant(ring, ALL)?);
    let image = grant(image, bits(Rights::READ | Rights::INHERIT))?;
    // Enough to make the table grow.
    for _ in 0..30 {
        task.call(HandleDuplicate, &[gate, 0])?;
    }
    task.begin(GateCall, &[gate, task.put(Message::default())?]);
    let reply = main.call(EndpointReceive, &[endpoint, main.scratch(), NEVER])?;
    main.call(ReplySend, &[reply, main.scratch()])?;
    task.finish()?;

    let file = use_memory(task, own, ring, image)?;

    main.call(DomainFreeze, &[domain])?;
    let clone = main.call(DomainClone, &[domain, main.create_budget(budget, spec(0, 999))?])?;
    for domain in [domain, clone] {
        main.call(DomainThaw, &[domain])?;
        let task = main.twin(task, domain);
        task.load::<u64>(BASE + 16 * PAGE)?;
        task.store(BASE + 16 * PAGE, 5u64)?;
        task.call(MemoryDiscard, &[file, 8, 3 * PAGE])?;
        task.call(MemoryResize, &[file, 4])?;
    }
    Ok(())
}

/// Returns a local Memory, which is mapped at the sixteenth page.
fn use_memory(task: Task, budget: u64, ring: u64, image: u64) -> Result<u64, Error> {
    let page = |number| BASE + number * PAGE;
    let private = |request| MapRequest { flags: MapFlags::EXACT, ..request };
    task.enter_space(budget)?;
    let file = task.call(MemoryCreate, &[budget, PAGE, LOCAL])?;
    task.call(MemoryWrite, &[file, 600 * PAGE, task.scratch(), 8])?;
    task.map(0, request(page(0), 8, 0))?;
    task.map(0, request(page(16), 4, file))?;
    task.map(0, private(request(page(24), 4, file)))?;
    task.map(0, private(request(page(32), 4, image)))?;
    task.map(0, request(page(40), 2, ring))?;
    for number in [0, 16, 17, 24, 32, 40] {
        task.load::<u64>(page(number))?;
        task.store(page(number), number)?;
    }
    task.call(SpacePopulate, &[0, page(0), 4 * PAGE])?;
    task.call(MemoryRead, &[file, 0, page(7), 8])?;

    let copy = task.call(SpaceClone, &[0, budget])?;
    task.spawn(0, copy)?;
    task.call(SpaceWrite, &[copy, page(1), task.scratch(), 8])?;
    task.call(SpaceRead, &[copy, page(6), task.scratch(), 8])?;
    // Each of these has to cut through tables that a fresh clone shares.
    for (call, last) in [(SpaceProtect, bits(Protection::READ)), (SpaceDiscard, 0), (SpaceUnmap, 0)]
    {
        task.call(call, &[task.call(SpaceClone, &[0, budget])?, page(2), PAGE, last])?;
    }
    task.map(0, MapRequest { flags: MapFlags::REPLACE, tag: 1, ..request(page(3), 1, 0) })?;
    task.map(0, request(page(1024), 2, 0))?;
    task.call(SpaceMove, &[0, page(0), 2 * PAGE, page(1024)])?;
    Ok(file)
}

/// Dropping each rig kills its Budget, and checks that all is free.
fn fail_at_each_allocation(failures: u64) {
    for first in 0.. {
        let rig = Rig::new();
        let (result, reached) = failing(first..first + failures, || scenario(&rig));
        if !reached {
            assert_eq!(result, Ok(()));
            assert!(first > 200, "only {first} allocations were counted");
            return;
        }
        assert!(matches!(result, Ok(()) | Err(Error::NoMemory)), "{result:?} at {first}");
    }
}

#[test]
fn nothing_leaks_whichever_allocation_fails() {
    fail_at_each_allocation(1);
}

#[test]
fn nothing_leaks_wherever_memory_runs_out_for_good() {
    fail_at_each_allocation(u32::MAX.into());
}
