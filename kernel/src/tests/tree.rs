//! The AVL tree against the standard library's set.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::prelude::*;
use crate::Stop;
use crate::tree::{Item, Node, Tree};

struct Counting {
    key: u8,
    size: usize,
}

impl Item for Counting {
    type Key = u8;

    fn key(&self) -> u8 {
        self.key
    }

    fn summarise(&mut self, left: Option<&Self>, right: Option<&Self>) -> bool {
        let size = 1 + [left, right].iter().flatten().map(|child| child.size).sum::<usize>();
        std::mem::replace(&mut self.size, size) != size
    }
}

/// Checks balance and summaries, lists the keys from left to right, and returns the height.
fn check(node: Option<&Node<Counting>>, keys: &mut Vec<u8>) -> usize {
    let Some(node) = node else { return 0 };
    let before = keys.len();
    let left = check(node.left(), keys);
    keys.push(node.key);
    let right = check(node.right(), keys);
    assert!(left.abs_diff(right) < 2);
    assert_eq!(node.size, keys.len() - before);
    1 + left.max(right)
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn a_tree_stays_ordered_balanced_and_summarised(
        steps in prop::collection::vec((0..8, any::<u8>()), 0..400),
    ) {
        let machine = Machine::new();
        let (mut tree, mut model) = (Tree::new(), BTreeSet::new());
        for (action, key) in steps {
            match action {
                0 => prop_assert_eq!(tree.remove_first().map(|node| Counting::key(&node)), model.pop_first()),
                1..4 => prop_assert_eq!(tree.remove(key).map(|node| node.key), model.take(&key)),
                _ if model.insert(key) => {
                    tree.insert(Node::new(&machine.0, Counting { key, size: 0 }).unwrap())
                }
                _ => prop_assert_eq!(tree.get_mut(key).map(|item| item.key), Some(key)),
            }
            prop_assert_eq!(tree.first_from(key).map(|item| &item.key), model.range(key..).next());
            let mut keys = Vec::new();
            check(tree.root(), &mut keys);
            prop_assert!(keys.iter().eq(&model));
        }
    }
}

#[test]
fn a_large_tree_is_dismantled_in_batches() {
    let machine = Machine::new();
    let mut tree = Tree::new();
    (0..1000).for_each(|key| tree.insert(Node::new(&machine.0, (key, ())).unwrap()));
    let unfinished = (0..).take_while(|_| tree.dismantle() == Err(Stop::Again)).count();
    assert!((10..20).contains(&unfinished));
    assert_eq!(machine.pages_used(), 0);
}
