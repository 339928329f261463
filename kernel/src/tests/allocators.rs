//! Frames, the heap, counted references and page trees.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;

use super::prelude::*;
use crate::Stop;
use crate::arch::Viewers;
use crate::objects::Port;
use crate::pages::{Frame, Owned, Page, PageTree, reaper};

/// Fills an allocation with `byte`, and returns a check that it still holds that.
fn filled<const SIZE: usize>(machine: &Machine, byte: u8) -> Box<dyn Fn() -> bool> {
    let bytes = Owned::new(&machine.0, [byte; SIZE]).unwrap();
    Box::new(move || *bytes == [byte; SIZE])
}

fn remove(tree: &mut PageTree, pages: std::ops::Range<u64>, machine: &Machine) {
    while let Err(stop) = tree.remove(pages.clone(), &machine.0, &Viewers::none()) {
        assert_eq!(stop, Stop::Again);
    }
}

/// Near the edges of tables at each level.
fn any_index() -> impl Strategy<Value = u64> {
    (select(vec![0, 504, (1 << 18) - 8, (1 << 27) - 8, (1 << 36) - 16]), 0..16u64)
        .prop_map(|(base, offset)| base + offset)
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn heap_objects_never_overlap_and_their_pages_all_return(
        steps in prop::collection::vec((0..10usize, any::<u8>()), 0..600),
    ) {
        let machine = Machine::new();
        let sizes = [filled::<1>, filled::<128>, filled::<129>, filled::<448>, filled::<960>, filled::<4032>];
        let mut live = Vec::new();
        for (action, byte) in steps {
            match sizes.get(action) {
                Some(allocate) => live.push(allocate(&machine, byte)),
                None if live.is_empty() => {}
                None => prop_assert!(live.swap_remove(usize::from(byte) % live.len())()),
            }
            prop_assert!(machine.pages_used() <= live.len() as u64);
        }
        prop_assert!(live.iter().all(|is_intact| is_intact()));
    }

    #[test]
    fn a_frame_is_charged_once_until_its_last_reference_goes(
        steps in prop::collection::vec((0..3, any::<usize>()), 0..200),
    ) {
        let machine = Machine::new();
        let mut frames: Vec<Frame> = Vec::new();
        for (action, which) in steps {
            match (action, which.checked_rem(frames.len())) {
                (0, Some(which)) => frames.push(frames[which].clone()),
                (1, Some(which)) => _ = frames.swap_remove(which),
                _ => frames.push(Frame::zeroed(&machine.0).unwrap()),
            }
            let distinct: std::collections::BTreeSet<_> = frames.iter().map(Frame::address).collect();
            prop_assert_eq!(machine.pages_used(), distinct.len() as u64);
        }
    }

    #[test]
    fn page_trees_that_share_tables_behave_like_separate_maps(
        steps in prop::collection::vec((0..6, any::<usize>(), any_index(), any_index()), 0..80),
    ) {
        let (machine, nobody) = (Machine::new(), Viewers::none());
        let mut trees = vec![(PageTree::empty(), BTreeMap::new())];
        for &(action, which, index, end) in &steps {
            let which = which % trees.len();
            let (tree, model) = &mut trees[which];
            if action == 0 {
                let copy = (tree.share(), model.clone());
                trees.push(copy);
            } else if action == 1 {
                remove(tree, index..end, &machine);
                model.retain(|page, _| !(index..end).contains(page));
            } else {
                let page = Page::zeroes().copy(&machine.0).unwrap();
                model.insert(index, page.address());
                tree.leaf(index, &machine.0, &nobody).unwrap().set(index, page);
            }
        }
        for (mut tree, model) in trees {
            prop_assert_eq!(tree.count(), model.len() as u64);
            for &(.., index, _) in &steps {
                prop_assert_eq!(tree.get(index).map(|page| page.address()), model.get(&index).copied());
                prop_assert_eq!(tree.first_in(index..u64::MAX), model.range(index..).next().map(|page| *page.0));
            }
            remove(&mut tree, 0..u64::MAX, &machine);
        }
    }
}

#[test]
fn a_freed_place_is_used_before_a_new_page() {
    let machine = Machine::new();
    let mut live: Vec<_> = (0..126).map(|byte| filled::<64>(&machine, byte)).collect();
    live.truncate(125);
    live.swap_remove(0)();
    live.extend([filled::<64>(&machine, 0), filled::<64>(&machine, 0)]);
    assert_eq!(machine.pages_used(), 2);
}

#[test]
fn an_object_is_freed_by_the_reaper_and_its_place_by_the_last_weak_reference() {
    let machine = Machine::new();
    let port = Port::new(&machine.0).unwrap();
    let weak = port.downgrade();
    assert!(weak.upgrade().is_some());
    drop(port);
    assert!(weak.upgrade().is_none());
    assert!(reaper::step() && !reaper::step());
    assert_eq!(machine.pages_used(), 1);
    drop(weak);
    assert_eq!(machine.pages_used(), 0);
}
