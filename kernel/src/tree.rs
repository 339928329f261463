//! The kernel's one collection: an AVL tree whose nodes are allocated ahead of use.
//!
//! Inserting takes a node and removing gives it back, so queueing a thread or a signal never
//! allocates. Recursion is as deep as the tree, about 1.44 log2 of its size.

use core::cmp::Ordering;
use core::ops::{Deref, DerefMut};

use crate::Result;
use crate::objects::Budget;
use crate::pages::{Owned, Ref};

pub trait Item: Sized {
    /// Unique within a tree, and unchanged while the item is in it.
    type Key: Ord + Copy;

    fn key(&self) -> Self::Key;

    /// Lets an item keep figures about its whole subtree. Returns whether they have changed.
    fn summarise(&mut self, _left: Option<&Self>, _right: Option<&Self>) -> bool {
        false
    }
}

impl<K: Ord + Copy, V> Item for (K, V) {
    type Key = K;

    fn key(&self) -> K {
        self.0
    }
}

struct Links<T> {
    children: [Option<Node<T>>; 2],
    height: u8,
    item: T,
}

/// An item, with room to be in one tree.
pub struct Node<T>(Owned<Links<T>>);

const LEFT: usize = 0;
const RIGHT: usize = 1;

impl<T> Node<T> {
    #[inline(always)]
    pub fn new(budget: &Ref<Budget>, item: T) -> Result<Self> {
        Owned::new(budget, Links { children: [None, None], height: 1, item }).map(Node)
    }

    pub fn left(&self) -> Option<&Node<T>> {
        self.0.children[LEFT].as_ref()
    }

    pub fn right(&self) -> Option<&Node<T>> {
        self.0.children[RIGHT].as_ref()
    }

    fn height_of(&self, side: usize) -> u8 {
        self.0.children[side].as_ref().map_or(0, |child| child.0.height)
    }
}

impl<T> Deref for Node<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.item
    }
}

impl<T> DerefMut for Node<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.item
    }
}

impl<T: Item> Node<T> {
    /// Returns whether its parent would see a difference.
    #[inline]
    fn refresh(&mut self) -> bool {
        let new_height = 1 + self.height_of(LEFT).max(self.height_of(RIGHT));
        let Links { children: [left, right], item, height } = &mut *self.0;
        item.summarise(left.as_deref(), right.as_deref())
            | (core::mem::replace(height, new_height) != new_height)
    }

    /// Puts the child on `side` in this node's place.
    fn lift(&mut self, side: usize) {
        let Some(mut child) = self.0.children[side].take() else { return };
        self.0.children[side] = child.0.children[1 - side].take();
        self.refresh();
        core::mem::swap(self, &mut child);
        self.0.children[1 - side] = Some(child);
        self.refresh();
    }

    /// Returns whether its parent needs this too. Most changes stop within two levels.
    fn rebalance(&mut self) -> bool {
        let (left, right) = (self.height_of(LEFT), self.height_of(RIGHT));
        if left.abs_diff(right) < 2 {
            return self.refresh();
        }
        let tall = if left > right { LEFT } else { RIGHT };
        if let Some(child) = &mut self.0.children[tall]
            && child.height_of(1 - tall) > child.height_of(tall)
        {
            child.lift(1 - tall);
        }
        self.lift(tall);
        true
    }
}

fn insert<T: Item>(place: &mut Option<Node<T>>, mut new: Node<T>) -> bool {
    let Some(node) = place else {
        new.refresh();
        *place = Some(new);
        return true;
    };
    let side = usize::from(new.key() > node.key());
    insert(&mut node.0.children[side], new) && node.rebalance()
}

/// The node, and whether the parent of `place` must be rebalanced.
type Removed<T> = Option<(Node<T>, bool)>;

fn remove_first<T: Item>(place: &mut Option<Node<T>>) -> Removed<T> {
    let node = place.as_mut()?;
    if node.left().is_none() {
        let right = node.0.children[RIGHT].take();
        return Some((core::mem::replace(place, right)?, true));
    }
    let (first, has_changed) = remove_first(&mut node.0.children[LEFT])?;
    Some((first, has_changed && node.rebalance()))
}

fn remove<T: Item>(place: &mut Option<Node<T>>, key: T::Key) -> Removed<T> {
    let node = place.as_mut()?;
    let order = key.cmp(&node.key());
    if order != Ordering::Equal {
        let (removed, has_changed) = remove(&mut node.0.children[usize::from(order.is_gt())], key)?;
        return Some((removed, has_changed && node.rebalance()));
    }
    let [left, mut right] = core::mem::take(&mut node.0.children);
    let Some((mut heir, _)) = remove_first(&mut right) else {
        return Some((core::mem::replace(place, left)?, true));
    };
    heir.0.children = [left, right];
    heir.rebalance();
    Some((place.replace(heir)?, true))
}

pub struct Tree<T>(Option<Node<T>>);

impl<T: Item> Tree<T> {
    pub const fn new() -> Self {
        Tree(None)
    }

    pub fn root(&self) -> Option<&Node<T>> {
        self.0.as_ref()
    }

    pub fn insert(&mut self, node: Node<T>) {
        insert(&mut self.0, node);
    }

    pub fn remove(&mut self, key: T::Key) -> Option<Node<T>> {
        remove(&mut self.0, key).map(|(node, _)| node)
    }

    pub fn remove_first(&mut self) -> Option<Node<T>> {
        remove_first(&mut self.0).map(|(node, _)| node)
    }

    /// The first item that satisfies `reached`, which all later ones must too.
    #[inline]
    pub fn first_where(&self, reached: impl Fn(&T) -> bool) -> Option<&T> {
        let (mut found, mut next) = (None, self.root());
        while let Some(node) = next {
            (found, next) =
                if reached(node) { (Some(&**node), node.left()) } else { (found, node.right()) };
        }
        found
    }

    pub fn first(&self) -> Option<&T> {
        self.first_where(|_| true)
    }

    pub fn first_from(&self, key: T::Key) -> Option<&T> {
        self.first_where(|item| item.key() >= key)
    }

    /// The caller must leave the item's key alone, and see to its summary.
    #[inline]
    pub fn get_mut(&mut self, key: T::Key) -> Option<&mut T> {
        let mut node = self.0.as_mut()?;
        while key != node.key() {
            let side = usize::from(key > node.key());
            node = node.0.children[side].as_mut()?;
        }
        Some(node)
    }

    /// Drops a batch of items, and returns [`Stop::Again`](crate::Stop::Again) if more may be left.
    pub fn dismantle(&mut self) -> Result<()> {
        const SMALL: u8 = 4;
        crate::in_batches(|| {
            self.0.take_if(|root| root.0.height <= SMALL);
            Ok(self.remove_first().is_some())
        })
    }
}
