//! A Space against [`Model`], through random changes to its mappings and pages.

use std::ops::Range;

use bulkhead_kernel_abi::call::{Handle, MappingInfo};
use proptest::prelude::*;
use proptest::sample::select;

use super::model::{Entry, FILE_PAGES, Model};
use super::prelude::*;

/// The pages in play, which straddle a boundary at two levels of the tables.
const PAGES: Range<u64> = BASE / PAGE - 12..BASE / PAGE + 12;

#[derive(Clone, Debug)]
enum Step {
    Map(Entry, MapFlags),
    Imitate(u64, bool, MapFlags),
    Unmap,
    Protect(Protection),
    Discard,
    /// Imitates the range at a destination, and moves its pages there.
    Move(u64),
    Store(u64),
    Clone,
}

fn any_step() -> impl Strategy<Value = Step> {
    let protection = || select(vec![Protection::empty(), Protection::READ, READ_WRITE, READ_WRITE]);
    let how = || select(vec![MapFlags::empty(), MapFlags::EXACT, MapFlags::REPLACE]);
    let entry = (prop::option::of((0..FILE_PAGES, any::<bool>())), protection(), 0..2u64)
        .prop_map(|(source, protection, tag)| Entry { source, protection, tag });
    prop_oneof![
        3 => (entry, how()).prop_map(|(entry, how)| Step::Map(entry, how)),
        2 => (PAGES, any::<bool>(), how()).prop_map(|(at, end, how)| Step::Imitate(at, end, how)),
        1 => Just(Step::Unmap),
        2 => protection().prop_map(Step::Protect),
        1 => Just(Step::Discard),
        2 => PAGES.prop_map(Step::Move),
        4 => any::<u64>().prop_map(Step::Store),
        1 => Just(Step::Clone),
    ]
}

fn apply(rig: &Rig, file: u64, model: &mut Model, step: Step, pages: Range<u64>) {
    let (main, count) = (rig.main, pages.end - pages.start);
    let on_range = |call, last| main.call(call, &[0, pages.start * PAGE, count * PAGE, last]);
    let map = |at, flags, offset, rest| {
        let request = MapRequest { address: at * PAGE, size: count * PAGE, flags, offset, ..rest };
        main.map(0, request).map(|address| address / PAGE)
    };
    match step {
        Step::Map(entry @ Entry { source, protection, tag }, how) => {
            let (offset, shared) = source.unwrap_or_default();
            let flags = if shared { how | MapFlags::SHARED } else { how };
            let memory = Handle(source.map_or(0, |_| file));
            let rest = MapRequest { memory, protection, tag, ..MapRequest::default() };
            assert_eq!(map(pages.start, flags, offset * PAGE, rest), model.map(pages, how, entry));
        }
        Step::Imitate(at, from_end, how) => {
            let flags = if from_end { how | MapFlags::EXTEND } else { how } | MapFlags::ALIKE;
            let mapped = map(pages.start, flags, at * PAGE, MapRequest::default());
            let entry = model.going_on_from(at, from_end);
            assert_eq!(mapped, entry.and_then(|entry| model.map(pages, how, entry)));
        }
        Step::Unmap => assert_eq!(on_range(SpaceUnmap, 0), Ok(model.unmap(pages))),
        Step::Discard => assert_eq!(on_range(SpaceDiscard, 0), Ok(model.discard(pages))),
        Step::Protect(to) => assert_eq!(on_range(SpaceProtect, bits(to)), model.protect(pages, to)),
        Step::Move(to) if to.abs_diff(pages.start) < count => {
            assert_eq!(on_range(SpaceMove, to * PAGE), Err(Error::BadArgument))
        }
        Step::Move(to) if model.run_from(pages.start) >= count => {
            let imitate = Step::Imitate(pages.start, false, MapFlags::REPLACE);
            apply(rig, file, model, imitate, to..to + count);
            assert_eq!(on_range(SpaceMove, to * PAGE), Ok(model.move_pages(pages, to)));
        }
        Step::Move(_) => {}
        Step::Store(value) => pages.for_each(|page| {
            assert_eq!(main.store(page * PAGE, value ^ page), model.store(page, value ^ page))
        }),
        Step::Clone => _ = main.must(SpaceEnter, &[main.must(SpaceClone, &[0, rig.budget])]),
    }
}

/// Each mapping's first page, length and first entry.
fn query_all(task: Task) -> Vec<(u64, u64, Entry)> {
    let query = |address| task.ask::<MappingInfo>(SpaceQuery, &[0, address]).ok();
    let describe = |info: MappingInfo| {
        let source = Some((info.offset / PAGE, info.flags == MapFlags::SHARED));
        let entry = Entry { source, protection: info.protection, tag: info.tag };
        (info.start / PAGE, (info.end - info.start) / PAGE, entry)
    };
    std::iter::successors(query(0), |before| query(before.end)).map(describe).collect()
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn a_space_behaves_like_the_model(
        steps in prop::collection::vec((any_step(), PAGES, 1..8u64, any::<bool>()), 1..60),
    ) {
        let rig = Rig::new();
        let (file, mut model) = (Model::create_file(&rig), Model::new());
        rig.main.enter_space(rig.budget).unwrap();
        for (step, first, count, look) in steps {
            apply(&rig, file, &mut model, step, first..first + count);
            prop_assert_eq!(query_all(rig.main), model.mappings());
            // Looking brings pages in, so some steps go unobserved.
            for page in (PAGES.start - 8..PAGES.end + 8).filter(|_| look) {
                prop_assert_eq!(rig.main.load(page * PAGE), model.load(page), "at {:#x}", page);
            }
        }
    }
}

#[test]
fn a_range_must_be_whole_pages_of_the_spaces_own() {
    let rig = Rig::new();
    let common = bulkhead_kernel_abi::layout::COMMON.start;
    let executable = MapRequest { protection: Protection::all(), ..request(common, 1, 0) };
    assert_eq!(rig.main.map(0, executable), Err(Error::Denied));
    assert_eq!(rig.main.map(0, request(BASE, 1, 0)), Err(Error::BadArgument));
    rig.main.enter_space(rig.budget).unwrap();
    for (address, pages) in [(0, 1), (BASE + 1, 1), (BASE, 0), (common - PAGE, 2), (!0 << 12, 2)] {
        assert_eq!(rig.main.map(0, request(address, pages, 0)), Err(Error::BadArgument));
    }
}

#[test]
fn calls_on_more_mappings_and_pages_than_a_batch_see_them_all_through() {
    let rig @ &Rig { main, .. } = &Rig::new();
    main.enter_space(rig.budget).unwrap();
    for tag in 0..200 {
        main.map(0, MapRequest { tag, ..request(BASE + tag * 8 * PAGE, 8, 0) }).unwrap();
    }
    let (size, last) = (1600 * PAGE, BASE + 1599 * PAGE);
    main.must(SpacePopulate, &[0, BASE, size]);
    main.store(last, 7u8).unwrap();
    main.must(SpaceProtect, &[0, BASE, size, bits(Protection::READ)]);
    main.must(SpaceEnter, &[main.must(SpaceClone, &[0, rig.budget])]);
    assert_eq!((query_all(main).len(), main.store(last, 0u8)), (200, Err(Error::Denied)));
    main.map(0, MapRequest { protection: Protection::READ, ..request(2 * BASE, 1600, 0) }).unwrap();
    main.must(SpaceMove, &[0, BASE, size, 2 * BASE]);
    assert_eq!((main.load(last + BASE), main.space_usage(0).resident), (Ok(7u8), size));
    main.must(SpaceUnmap, &[0, BASE, 2 * BASE]);
    assert_eq!((query_all(main).len(), main.space_usage(0).resident), (0, 0));
    assert_eq!(main.space_usage(0).peak_resident, size);
}
