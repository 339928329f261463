//! Memory objects, and what changing one does to its mappings.

use bulkhead_kernel_abi::call::{MemoryInfo, PhysicalKind};

use super::ledger::failing;
use super::prelude::*;
use crate::objects::Port;

/// A local Memory of four pages of ones, and threads that see it at `BASE`: through a shared
/// mapping, through a clone of that, and through a private mapping.
fn mapped_thrice(&Rig { main, budget, .. }: &Rig) -> (u64, [Task; 3]) {
    let memory = main.must(MemoryCreate, &[budget, 4 * PAGE, LOCAL]);
    let [shared, private] = [(); 2].map(|()| main.must(SpaceCreate, &[budget]));
    main.map(shared, request(BASE, 4, memory)).unwrap();
    main.map(private, MapRequest { flags: MapFlags::EXACT, ..request(BASE, 4, memory) }).unwrap();
    let (writer, _) = main.spawn(0, shared).unwrap();
    writer.store(BASE, [1u8; 4 * PAGE as usize]).unwrap();
    let others = [main.must(SpaceClone, &[shared, budget]), private];
    let [cloned, private] = others.map(|space| main.spawn(0, space).unwrap().0);
    assert_eq!(private.load(BASE), Ok([1u8; 4 * PAGE as usize]));
    (memory, [writer, cloned, private])
}

fn pages(task: Task, memory: u64) -> (u64, u64) {
    let info: MemoryInfo = task.ask(MemoryInfo, &[memory]).unwrap();
    (info.size.div_ceil(PAGE), info.committed / PAGE)
}

#[test]
fn shrinking_unmaps_everywhere_and_growing_again_gives_zeroes() {
    let rig = Rig::new();
    let (memory, tasks) = mapped_thrice(&rig);
    rig.main.must(MemoryResize, &[memory, PAGE + 1]);
    assert_eq!(pages(rig.main, memory), (2, 2));
    for task in tasks {
        assert_eq!(task.load(BASE + PAGE), Ok([1u8, 0]));
        assert_eq!(task.load::<u8>(BASE + 2 * PAGE), Err(Error::OutOfRange));
    }
    rig.main.must(MemoryResize, &[memory, 4 * PAGE]);
    assert_eq!(tasks.map(|task| task.load(BASE + 3 * PAGE)), [Ok(0u8); 3]);
}

#[test]
fn discarding_zeroes_exactly_those_bytes_everywhere_and_frees_whole_pages() {
    let rig = Rig::new();
    let (memory, tasks) = mapped_thrice(&rig);
    rig.main.must(MemoryDiscard, &[memory, 10, 3 * PAGE]);
    assert_eq!(pages(rig.main, memory), (4, 2));
    let mut expected = [1u8; 4 * PAGE as usize];
    expected[10..][..3 * PAGE as usize].fill(0);
    assert!(tasks.iter().all(|task| task.load(BASE) == Ok(expected)));
}

#[test]
fn a_write_grows_a_local_memory_and_a_read_stops_at_its_end() {
    let &Rig { main, budget, .. } = &Rig::new();
    let (memory, far) = (main.must(MemoryCreate, &[budget, 0, LOCAL]), 1 << 40);
    let buffer = main.put(*b"abcdefgh").unwrap();
    assert_eq!(main.call(MemoryWrite, &[memory, far - 2, buffer, 4]), Ok(4));
    assert_eq!(main.call(MemoryRead, &[memory, far - 3, buffer, 8]), Ok(5));
    assert_eq!(main.load(buffer), Ok(*b"\0abcdfgh"));
    assert_eq!(pages(main, memory), (far / PAGE + 1, 2));
    assert_eq!(main.call(MemoryWrite, &[memory, u64::MAX, buffer, 8]), Err(Error::OutOfRange));
    assert_eq!(main.call(MemoryRead, &[memory, 0, BASE, 8]), Err(Error::BadAddress));
}

#[test]
fn a_shared_memory_keeps_its_size_and_its_pages() {
    let &Rig { main, budget, .. } = &Rig::new();
    let memory = main.must(MemoryCreate, &[budget, PAGE, SHARED]);
    assert_eq!(main.call(MemoryResize, &[memory, 0]), Err(Error::WrongKind));
    assert_eq!(main.call(MemoryResize, &[memory, 2 * PAGE]), Err(Error::WrongKind));
    assert_eq!(main.call(MemoryDiscard, &[memory, 0, PAGE]), Err(Error::WrongKind));
    assert_eq!(main.call(MemoryWrite, &[memory, PAGE, main.scratch(), 1]), Err(Error::OutOfRange));
}

#[test]
fn a_sealed_slice_shows_nothing_past_its_end_and_is_never_written() {
    let &Rig { main, budget, node, .. } = &Rig::new();
    let whole = main.must(NodeMemory, &[node, budget, 0, 16 * PAGE, PhysicalKind::Sealed as u64]);
    assert_eq!(main.call(MemorySlice, &[whole, budget, PAGE, 16 * PAGE]), Err(Error::OutOfRange));
    let slice = main.must(MemorySlice, &[whole, budget, PAGE, 2 * PAGE]);
    main.enter_space(budget).unwrap();
    assert_eq!(main.map(0, request(BASE, 8, slice)), Err(Error::Denied));
    main.map(0, MapRequest { protection: Protection::READ, ..request(BASE, 8, slice) }).unwrap();
    assert_eq!(main.load(BASE), Ok(0u8));
    assert_eq!(main.load::<u8>(BASE + 2 * PAGE), Err(Error::OutOfRange));
    assert_eq!(main.call(SpaceProtect, &[0, BASE, PAGE, bits(READ_WRITE)]), Err(Error::Denied));
    assert_eq!(main.call(MemoryWrite, &[slice, 0, main.scratch(), 1]), Err(Error::Denied));

    main.map(0, MapRequest { flags: MapFlags::EXACT, ..request(2 * BASE, 1, slice) }).unwrap();
    main.store(2 * BASE, 1u8).unwrap();
    assert_eq!([BASE, 2 * BASE].map(|address| main.load(address)), [Ok(0u8), Ok(1)]);
}

#[test]
fn a_discard_that_runs_out_of_memory_does_not_claim_to_be_done() {
    let rig = Rig::new();
    let (memory, tasks) = mapped_thrice(&rig);
    // With garbage about, the call gets a second chance.
    (0..8).for_each(|_| drop(Port::new(&rig.top)));
    let (result, failed) = failing(0..1, || rig.main.call(MemoryDiscard, &[memory, PAGE, PAGE]));
    assert_eq!((result, failed), (Ok(0), true));
    assert_eq!(tasks.map(|task| task.load(BASE + PAGE)), [Ok(0u8); 3]);
}

#[test]
fn seeking_skips_holes_and_stops_at_the_size() {
    let rig = Rig::new();
    let (memory, _tasks) = mapped_thrice(&rig);
    rig.main.must(MemoryDiscard, &[memory, PAGE, 2 * PAGE]);
    rig.main.must(MemoryResize, &[memory, 1 << 40]);
    let found = [5, PAGE, 4 * PAGE, u64::MAX].map(|at| rig.main.must(MemorySeek, &[memory, at]));
    assert_eq!(found, [5, 3 * PAGE, 1 << 40, 1 << 40]);
}
