//! Placing, leasing and evicting, in a window with room for two or three images.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::thread;
use std::time::Duration;

use bulkhead_image::Image;
use bulkhead_images::{Placement, Reuse, StoredImage, Window, WindowError};

use crate::support::{Home, Hook, Tar, inode};

const UNIT: u64 = Window::ALIGNMENT;

fn window(units: u64) -> (Home, Window) {
    let home = Home::new();
    let window = Window::open_sized(home.path(), units * UNIT).unwrap();
    (home, window)
}

/// Takes one unit of the window.
fn add(home: &Home, name: &str) -> StoredImage {
    home.import(name, &Tar::new().file("f", name.repeat(300_000)).finish()).unwrap()
}

/// Whether the window holds the image's file `f` at that place.
pub fn shows(window: &Window, placement: Placement, image: &StoredImage) -> bool {
    let mut bytes = vec![0; placement.size as usize];
    File::open(window.path()).unwrap().read_exact_at(&mut bytes, placement.offset).unwrap();
    Image::open(&bytes).is_ok_and(|placed| {
        let file = inode(image, "f");
        placed.inode(file.number()).is_some_and(|placed| placed.data() == file.data())
    })
}

fn copies(window: &Window, image: &StoredImage) -> bool {
    let mut copied = false;
    let placement = window.place(image, &mut Hook(None, |_, _| copied = true)).unwrap();
    assert!(shows(window, placement, image) && placement.offset.is_multiple_of(UNIT));
    copied
}

fn is_empty_on_disk(window: &Window) -> bool {
    fs::metadata(window.path()).unwrap().blocks() * 512 < 100_000
}

#[test]
fn an_image_is_copied_once_and_outlasts_nodes_and_processes() {
    let home = Home::new();
    let (window, image) = (Window::open(home.path()).unwrap(), add(&home, "a"));
    assert_eq!(fs::metadata(window.path()).unwrap().len(), 64 << 30);
    assert!(copies(&window, &image));
    window.attach(Reuse::AfterNodeStops).unwrap().lease(&image, &mut ()).unwrap();
    assert!(!copies(&Window::open(home.path()).unwrap(), &image));
}

#[test]
fn a_leased_image_survives_removal_and_is_freed_with_its_last_lease() {
    let (home, window) = window(2);
    let (node, image) = (window.attach(Reuse::WhenUnleased).unwrap(), add(&home, "a"));
    let [first, second] = [(); 2].map(|()| node.lease(&image, &mut ()).unwrap());
    home.store.remove("a", false).unwrap();
    drop(first);
    window.reclaim().unwrap();
    assert!(shows(&window, second.placement(), &image));
    drop(second);
    assert!(is_empty_on_disk(&window));
}

#[test]
fn the_least_recently_used_image_is_evicted() {
    let (home, window) = window(2);
    let [a, b, c] = ["a", "b", "c"].map(|name| add(&home, name));
    for (image, copied) in
        [(&a, true), (&b, true), (&a, false), (&c, true), (&a, false), (&b, true)]
    {
        // File times are as coarse as the kernel's tick.
        thread::sleep(Duration::from_millis(20));
        assert_eq!(copies(&window, image), copied);
    }
}

#[test]
fn under_kvm_an_offset_is_reused_once_it_has_no_lease() {
    let (home, window) = window(1);
    let (node, a, b) =
        (window.attach(Reuse::WhenUnleased).unwrap(), add(&home, "a"), add(&home, "b"));
    let lease = node.lease(&a, &mut ()).unwrap();
    assert!(matches!(node.lease(&b, &mut ()), Err(WindowError::Full)));
    assert!(shows(&window, lease.placement(), &a));
    drop(lease);
    assert!(shows(&window, node.lease(&b, &mut ()).unwrap().placement(), &b));
}

#[test]
fn under_emulation_an_offset_is_reused_only_after_the_node_stops() {
    let (home, window) = window(1);
    let node = window.attach(Reuse::AfterNodeStops).unwrap();
    let (a, b) = (add(&home, "a"), add(&home, "b"));
    node.lease(&a, &mut ()).unwrap();
    assert!(matches!(window.place(&b, &mut ()), Err(WindowError::NeedsNodeRestart)));

    home.store.remove("a", false).unwrap();
    window.reclaim().unwrap();
    assert!(is_empty_on_disk(&window));
    assert!(matches!(node.lease(&b, &mut ()), Err(WindowError::NeedsNodeRestart)));

    drop(node);
    let node = window.attach(Reuse::AfterNodeStops).unwrap();
    assert!(shows(&window, node.lease(&b, &mut ()).unwrap().placement(), &b));
}

#[test]
fn under_emulation_offsets_that_the_node_never_saw_are_reused() {
    let (home, window) = window(1);
    let _node = window.attach(Reuse::AfterNodeStops).unwrap();
    for name in ["a", "b", "c"] {
        assert!(copies(&window, &add(&home, name)));
    }
}

#[test]
fn no_earlier_image_shows_through_a_hole() {
    let (home, window) = window(1);
    assert!(copies(
        &window,
        &home.import("a", &Tar::new().file("f", vec![1; 1 << 20]).finish()).unwrap()
    ));
    assert!(copies(
        &window,
        &home.import("b", &Tar::new().file("f", vec![0; 1 << 20]).finish()).unwrap()
    ));
}

#[test]
fn an_image_that_cannot_fit_evicts_nothing() {
    let (home, window) = window(1);
    let large = home.import("large", &Tar::new().file("f", vec![1; 2 << 20]).finish()).unwrap();
    let small = add(&home, "a");
    assert!(copies(&window, &small));
    assert!(matches!(window.place(&large, &mut ()), Err(WindowError::TooLarge { .. })));
    assert!(!copies(&window, &small));
}

#[test]
fn an_unusable_window_is_rebuilt_but_never_under_a_node() {
    let (home, window) = window(1);
    let (image, index) = (add(&home, "a"), home.path().join("window/index.json"));
    let newer = || {
        let text = fs::read_to_string(&index).unwrap();
        fs::write(&index, text.replace("\"version\":1", "\"version\":2")).unwrap();
    };
    let damage: [&dyn Fn(); 3] =
        [&newer, &|| fs::remove_file(&index).unwrap(), &|| fs::remove_file(window.path()).unwrap()];
    for damage in damage {
        let node = window.attach(Reuse::WhenUnleased).unwrap();
        node.lease(&image, &mut ()).unwrap();
        damage();
        assert!(matches!(window.place(&image, &mut ()), Err(WindowError::Unusable)));
        drop(node);
        assert!(copies(&window, &image));
    }
}

#[test]
fn a_node_gets_no_offset_into_a_file_that_it_does_not_map() {
    let (home, window) = window(1);
    let node = window.attach(Reuse::WhenUnleased).unwrap();
    fs::remove_dir_all(home.path().join("window")).unwrap();
    assert!(matches!(node.lease(&add(&home, "a"), &mut ()), Err(WindowError::Unusable)));
}

#[test]
fn an_attached_window_keeps_its_size_and_takes_no_second_node() {
    let (home, window) = window(1);
    let node = window.attach(Reuse::WhenUnleased).unwrap();
    assert_eq!(Window::open_sized(home.path(), 2 * UNIT).unwrap().size(), UNIT);
    assert!(matches!(window.attach(Reuse::WhenUnleased), Err(WindowError::AlreadyAttached)));
    drop(node);
    assert_eq!(Window::open_sized(home.path(), 2 * UNIT).unwrap().size(), 2 * UNIT);
}

#[test]
fn a_copy_does_not_hold_up_other_images() {
    let (home, window) = window(2);
    let (a, b) = (add(&home, "a"), add(&home, "b"));
    let mut inner = None;
    let mut hook = Hook(None, |_, _| inner = Some(window.place(&b, &mut ()).unwrap()));
    let outer = window.place(&a, &mut hook).unwrap();
    assert!(shows(&window, outer, &a) && shows(&window, inner.unwrap(), &b));
}

#[test]
fn a_copy_is_repeated_if_the_window_is_rebuilt_under_it() {
    let (home, window) = window(1);
    let image = add(&home, "a");
    let mut hook = Hook(None, |_, _| drop(Window::open_sized(home.path(), 2 * UNIT).unwrap()));
    assert!(shows(&window, window.place(&image, &mut hook).unwrap(), &image));
}

#[test]
fn leases_hold_while_threads_compete_for_room() {
    let (home, window) = window(3);
    let node = window.attach(Reuse::WhenUnleased).unwrap();
    let images = ["a", "b", "c", "d", "e"].map(|name| add(&home, name));
    thread::scope(|scope| {
        for step in 1..=3 {
            let (node, window, images) = (&node, &window, &images);
            scope.spawn(move || {
                for image in images.iter().cycle().step_by(step).take(15) {
                    let lease = node.lease(image, &mut ()).unwrap();
                    assert!(shows(window, lease.placement(), image));
                }
            });
        }
    });
}
