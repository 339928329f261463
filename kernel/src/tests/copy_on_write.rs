//! Cloning a Space.

use proptest::prelude::*;

use super::prelude::*;

#[test]
fn a_clone_costs_the_same_however_many_pages_there_are() {
    let costs = [1, 1000].map(|pages| {
        let &Rig { main, budget, .. } = &Rig::new();
        main.enter_space(budget).unwrap();
        main.map(0, request(BASE, pages, 0)).unwrap();
        main.must(SpacePopulate, &[0, BASE, pages * PAGE]);
        let payer = main.create_budget(budget, spec(0, 99)).unwrap();
        let copy = main.must(SpaceClone, &[0, payer]);
        assert_eq!(main.space_usage(copy).resident, pages * PAGE);
        main.pages_used(payer)
    });
    assert_eq!(costs[0], costs[1]);
}

#[test]
fn the_last_holder_of_a_page_writes_it_without_a_copy() {
    let &Rig { main, budget, .. } = &Rig::new();
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 2, 0)).unwrap();
    main.must(SpacePopulate, &[0, BASE, 2 * PAGE]);
    let copy = main.must(SpaceClone, &[0, budget]);
    main.store(BASE, 1u8).unwrap();
    main.must(HandleClose, &[copy]);
    settle();
    let (stored, allocated) = super::ledger::failing(0..1, || main.store(BASE + PAGE, 1u8));
    assert_eq!((stored, allocated), (Ok(()), false));
}

#[test]
fn shared_mappings_and_the_common_range_stay_shared() {
    let &Rig { main, budget, .. } = &Rig::new();
    main.enter_space(budget).unwrap();
    main.map(0, request(BASE, 1, main.must(MemoryCreate, &[budget, PAGE, LOCAL]))).unwrap();
    main.store(BASE, 1u8).unwrap();
    let (child, _) = main.spawn(0, main.must(SpaceClone, &[0, budget])).unwrap();
    for (writer, reader, value) in [(main, child, 2u8), (child, main, 3)] {
        for address in [BASE, main.scratch()] {
            writer.store(address, value).unwrap();
            assert_eq!(reader.load(address), Ok(value));
        }
    }
}

/// They part ways at each level of the tables.
const PLACES: [u64; 5] = [BASE, BASE + PAGE, BASE + (1 << 21), 2 * BASE, 1 << 40];

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn no_space_in_a_family_of_clones_sees_anothers_writes(
        steps in prop::collection::vec((0..6, any::<usize>(), 0..PLACES.len(), any::<u64>()), 1..50),
    ) {
        let &Rig { main, budget, .. } = &Rig::new();
        let mut spaces = vec![(main.must(SpaceCreate, &[budget]), [0; PLACES.len()])];
        main.map(spaces[0].0, request(BASE, 1 << 30, 0)).unwrap();
        for (action, which, place, value) in steps {
            let which = which % spaces.len();
            let (space, words) = spaces[which];
            match action {
                0 | 1 => spaces.push((main.must(SpaceClone, &[space, budget]), words)),
                2 if which > 0 => _ = main.must(HandleClose, &[spaces.remove(which).0]),
                3 => {
                    main.must(SpaceDiscard, &[space, PLACES[place], 1 << 40]);
                    spaces[which].1[place..].fill(0);
                }
                _ => {
                    main.must(SpaceWrite, &[space, PLACES[place], main.put(value).unwrap(), 8]);
                    spaces[which].1[place] = value;
                }
            }
        }
        for (space, words) in spaces {
            main.must(SpaceEnter, &[space]);
            prop_assert_eq!(PLACES.map(|place| main.load::<u64>(place).unwrap()), words);
        }
    }
}
