//! What a Space and a Budget can tell of their pages.

use bulkhead_kernel_abi::call::{BudgetUsage, MappingInfo, PageFlags, PageInfo};

use super::prelude::*;

fn survey<const N: usize>(task: Task, space: u64) -> [(PageFlags, u32); N] {
    let pages: [PageInfo; N] = task.ask(SpaceSurvey, &[space, BASE]).unwrap();
    pages.map(|page| (page.flags, page.sharers))
}

#[test]
fn a_page_is_shared_with_a_clone_until_one_of_them_writes_it() {
    let &Rig { main, budget, .. } = &Rig::new();
    let (own, absent) = (PageFlags::PRESENT | PageFlags::PRIVATE, (PageFlags::empty(), 0));
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 3, 0)).unwrap();
    main.must(SpacePopulate, &[0, BASE + PAGE, 2 * PAGE]);
    assert_eq!(main.call(SpaceSeek, &[0, 0]), Ok(BASE + PAGE));
    assert_eq!(main.call(SpaceSeek, &[0, BASE + 3 * PAGE]), Err(Error::Unmapped));
    main.must(SpaceClone, &[0, budget]);
    assert_eq!(survey(main, 0), [absent, (own, 2), (own, 2), absent]);
    main.store(BASE + PAGE, 1u8).unwrap();
    assert_eq!(survey(main, 0), [absent, (own, 1), (own, 2), absent]);
}

#[test]
fn a_memory_s_pages_count_as_stored_while_it_has_them() {
    let &Rig { main, budget, .. } = &Rig::new();
    let stored = || main.ask::<BudgetUsage>(BudgetUsage, &[budget]).unwrap().stored / PAGE;
    let (before, memory) = (stored(), main.must(MemoryCreate, &[budget, 2 * PAGE, LOCAL]));
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 2, memory)).unwrap();
    main.must(SpacePopulate, &[0, BASE, 2 * PAGE]);
    main.must(SpaceDiscard, &[0, BASE, PAGE]);
    assert_eq!(
        survey(main, 0),
        [(PageFlags::BACKED, 0), (PageFlags::BACKED | PageFlags::PRESENT, 1)]
    );
    assert_eq!(stored() - before, 2);
    main.must(MemoryResize, &[memory, PAGE]);
    assert_eq!(stored() - before, 1);
}

#[test]
fn a_tag_splits_a_mapping_and_changes_no_size() {
    let &Rig { main, budget, .. } = &Rig::new();
    let first = || main.ask::<MappingInfo>(SpaceQuery, &[0, BASE]).unwrap();
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 4, 0)).unwrap();
    assert_eq!(main.call(SpaceTag, &[0, BASE, 5 * PAGE, 7]), Err(Error::BadArgument));
    main.must(SpaceTag, &[0, BASE, PAGE, 7]);
    assert_eq!((first().end, first().tag), (BASE + PAGE, 7));
    main.must(SpaceTag, &[0, BASE, PAGE, 0]);
    assert_eq!(first().end, BASE + 4 * PAGE);
    main.must(SpaceUnmap, &[0, BASE, PAGE]);
    main.must(SpaceProtect, &[0, BASE + PAGE, PAGE, bits(Protection::READ)]);
    let usage = main.space_usage(0);
    assert_eq!([usage.peak_mapped, usage.mapped, usage.writable], [4 * PAGE, 3 * PAGE, 2 * PAGE]);
}

#[test]
fn a_seek_passes_over_the_tables_that_failed_faults_have_left() {
    let &Rig { main, budget, .. } = &Rig::new();
    let (memory, far) = (main.must(MemoryCreate, &[budget, 0, LOCAL]), BASE + (1 << 30));
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 2048, memory)).unwrap();
    for table in 0..4 {
        assert_eq!(main.load::<u8>(BASE + table * 512 * PAGE), Err(Error::OutOfRange));
    }
    assert_eq!(main.call(SpaceSeek, &[0, 0]), Err(Error::Unmapped));
    main.map(0, request(far, 1, 0)).unwrap();
    main.store(far, 1u8).unwrap();
    assert_eq!(main.call(SpaceSeek, &[0, 0]), Ok(far));
}
