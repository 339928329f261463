//! The store of functions' code. `tests/test_function_code.py` has the zips.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bulkhead_images::{Claim, CodeInput, Store, StoredImage, Window};

use crate::support::{Home, assert_refused, inode};
use crate::window::shows;

fn add(store: &Store, revision: &str) -> (StoredImage, Claim) {
    let folder = tempfile::tempdir().unwrap();
    for (name, mode) in [("f", 0o600), ("tool", 0o4700), ("bootstrap", 0o600)] {
        fs::write(folder.path().join(name), revision).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    store.add_code(revision, CodeInput::Folder(folder.path())).unwrap()
}

#[test]
fn code_belongs_to_root_and_anyone_may_read_it() {
    let home = Home::new();
    let (code, _claim) = add(&Store::open_code(home.path()).unwrap(), "a");
    let seen = ["f", "tool", "bootstrap"].map(|name| inode(&code, name));
    assert_eq!(seen.map(|it| (it.mode() & 0o7777, it.uid())), [(0o644, 0), (0o755, 0), (0o755, 0)]);
    assert_eq!(code.files().root().mode() & 0o7777, 0o755);
}

#[test]
fn code_is_no_image_and_stays_in_the_window_until_its_last_revision_goes() {
    let home = Home::new();
    let store = Store::open_code(home.path()).unwrap();
    let (code, _claim) = add(&store, "a");
    drop(store.add_code("b", CodeInput::Revision("a")).unwrap());
    assert_eq!(home.store.list().unwrap(), []);

    let window = Window::open(home.path()).unwrap();
    let placement = window.place(&code, &mut ()).unwrap();
    for (revision, is_left) in [("a", true), ("a", true), ("b", false)] {
        store.remove_code(revision).unwrap();
        window.reclaim().unwrap();
        assert_eq!((store.code("b").is_ok(), shows(&window, placement, &code)), (is_left, is_left));
    }
    assert_refused(store.add_code("c", CodeInput::Revision("a")), "no longer stored");
}

#[test]
fn a_sweep_spares_what_is_kept_and_what_is_being_deployed() {
    let home = Home::new();
    let store = Store::open_code(home.path()).unwrap();
    let [_, _, claim] =
        ["kept", "lost", "new"].map(|name| Some(add(&store, name)).filter(|_| name == "new"));
    let left = || {
        store.sweep_code(|revision| revision == "kept").unwrap();
        ["kept", "lost", "new"].map(|revision| store.code(revision).is_ok())
    };
    assert_eq!(left(), [true, false, true]);
    drop(claim);
    assert_eq!(left(), [true, false, false]);
    assert_eq!(fs::read_dir(home.path().join("code/contents")).unwrap().count(), 1);
}
