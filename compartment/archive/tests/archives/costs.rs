//! Large and deep trees, with little memory and a small stack.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use crate::tree::*;

#[derive(Clone, Copy, Default)]
struct Usage {
    now: isize,
    peak: isize,
    allocations: usize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { now: 0, peak: 0, allocations: 0 }) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { now, peak, allocations } = USAGE.get();
        let now = now + layout.size() as isize;
        USAGE.set(Usage { now, peak: peak.max(now), allocations: allocations + 1 });
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        USAGE.set(Usage { now: USAGE.get().now - layout.size() as isize, ..USAGE.get() });
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

struct Discard;

impl FileOperations for Discard {
    fn write(&self, _: &mut Request, source: &mut Source) -> Result<(), Errno> {
        source.discard();
        Ok(())
    }
}

fn cost_of_saving(tree: &Tree) -> Usage {
    let out = OpenFile::stream(Arc::new(Discard), OpenFlags::WRONLY);
    USAGE.set(Usage::default());
    bulkhead_archive::save_changes(tree, &out).unwrap();
    USAGE.get()
}

fn large_image() -> Tree {
    let paths = (0..5000).map(|number| format!("usr/{}/{number}", number % 50));
    Tree::on(
        &paths.fold(Builder::new(), |image, path| image.file(&path, 0o644, "")).build().unwrap(),
    )
}

#[test]
fn saving_one_change_does_not_look_through_the_image() {
    let tree = large_image();
    tree.write_at("usr/7/7", 0, "new").unwrap();
    assert!(cost_of_saving(&tree).allocations < 100);
}

#[test]
fn saving_a_large_moved_tree_takes_little_memory() {
    let tree = large_image();
    tree.move_to("usr", "moved", RenameFlags::empty()).unwrap();
    let cost = cost_of_saving(&tree);
    assert!(cost.allocations > 5000 && cost.peak < 32 * 1024, "{}", cost.peak);
}

#[test]
fn a_file_with_more_holes_than_memory_can_list_is_still_copied() {
    let capacity = || Capacity { total: 0, free: 8192 };
    let tree = Tree::with(Setup { capacity, ..setup(&Builder::new().build().unwrap()) });
    for number in (0..300).rev() {
        tree.write_at("/tmp/file", number * 8192 + number / 100 * 65536, "x").unwrap();
    }
    tree.extract("/etc", &tree.archive("/tmp")).unwrap();
    assert!(tree.contents("/etc/file") == tree.contents("/tmp/file"));
}

#[test]
fn a_tree_deeper_than_any_path_is_saved_restored_and_removed_on_a_small_stack() {
    let work = || {
        let (tree, path) = (Tree::empty(), "name/".repeat(1500));
        for _ in 0..1500 {
            tree.make("name", NewNode::Directory).unwrap();
            tree.change_directory(b"name").unwrap();
        }
        tree.write_at("file", 0, "deep").unwrap();
        assert!(cost_of_saving(&tree).peak < 160 * 1024);
        let next = Tree::empty().restored(&tree.save());
        assert_eq!(next.contents(&(path + "file")), b"deep");

        let flat = Tree::empty();
        flat.write_at("name", 0, "flat").unwrap();
        assert_eq!(next.restored(&flat.save()).contents("name"), b"flat");
    };
    std::thread::Builder::new().stack_size(64 * 1024).spawn(work).unwrap().join().unwrap();
}
