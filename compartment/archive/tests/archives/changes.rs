//! Saving and restoring what differs from the image.

use bulkhead_abi::launch::Tmpfs;
use bulkhead_images::Store;
use proptest::prelude::*;

use crate::tree::*;

/// `.wh..opq` is the name whose whiteout looks like the opaque marker.
const NAMES: [&str; 6] = ["a", "b", "c", ".wh.a", ".wh..opq", ".wh..wh..opq"];

fn image() -> Vec<u8> {
    let mut labelled = Attributes::from(0o755);
    labelled.xattrs.insert(b"user.label".to_vec(), b"old".to_vec());
    Builder::new()
        .directory("a", labelled.clone())
        .file("a/a/a", 0o644, "deep")
        .file("a/b", labelled, "labelled")
        .file("a/.wh..opq", 0o644, "odd")
        .file(".wh.a/b", 0o644, "odder")
        .symlink(".wh.a/c", "nowhere")
        .file("b", 0o4755, "linked")
        .hard_link("c", "b")
        .file("etc/hosts", 0o644, "the builder's")
        .directory("tmp", 0o1777)
        .build()
        .unwrap()
}

/// Without the files that each start makes anew.
fn state(tree: &Tree) -> Vec<(String, String)> {
    tree.describe("/").into_iter().filter(|(path, _)| !path.starts_with("/etc/")).collect()
}

/// It has a mask, so what inherits it keeps it.
fn acl() -> Vec<u8> {
    let entries = [1, 4, 16, 32].map(|tag| [tag, 0, 7, 0, 255, 255, 255, 255]);
    [&[2, 0, 0, 0], entries.as_flattened()].concat()
}

/// Many fail, and change nothing.
fn change(tree: &Tree, kind: u8, path: &str, other: &str) -> Result<(), Errno> {
    let who = &tree.credentials;
    let time = NewTime::At(Timestamp { seconds: -5, nanoseconds: 7 });
    match kind {
        0 | 1 if tree.at(path).is_ok_and(|file| file.file_type() == Some(FileType::Fifo)) => Ok(()),
        0 => tree.write_at(path, 2, other),
        1 => tree.write_at(path, 9000, other),
        2 | 3 => tree.make(path, NewNode::Directory),
        4 => tree.make(path, NewNode::Symlink(b"nowhere")),
        5 => tree.make(path, NewNode::Fifo),
        6 | 7 => tree.unlink(CWD, path.as_bytes()).or(tree.remove_directory(CWD, path.as_bytes())),
        8 | 9 => tree.move_to(path, other, RenameFlags::empty()),
        10 => tree.move_to(path, other, RenameFlags::EXCHANGE),
        11 => tree.link(&tree.at(path)?, CWD, other.as_bytes()),
        12 => tree.at(path)?.set_mode(who, Mode(0o6711)),
        13 => tree.at(path)?.set_owner(who, Some(4_000_000_000), Some(5)),
        14 => tree.at(path)?.set_times(who, time, time),
        15 => tree.at(path)?.set_xattr(who, b"user.a=%3D", other.into(), XattrFlags::empty()),
        16 => {
            tree.at(path)?.set_xattr(who, b"system.posix_acl_default", acl(), XattrFlags::empty())
        }
        _ => tree.at(path)?.remove_xattr(who, b"user.label"),
    }
}

fn changes() -> impl Strategy<Value = Vec<(u8, String, String)>> {
    let name = prop_oneof![2 => Just("a"), 3 => prop::sample::select(&NAMES[..])];
    let path = prop::collection::vec(name, 1..3).prop_map(|names| names.join("/"));
    prop::collection::vec((0..18u8, path.clone(), path), 0..25)
}

proptest! {
    #[test]
    fn any_changes_survive_any_number_of_restarts(lives in prop::collection::vec(changes(), 3)) {
        let mut tree = Tree::on(&image());
        for life in lives {
            for (kind, path, other) in life {
                let _ = change(&tree, kind, &path, &other);
            }
            let next = Tree::on(&image()).restored(&tree.save());
            prop_assert_eq!(state(&next), state(&tree));
            tree = next;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn the_host_commits_any_changes(life in changes()) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let (mut layer, name) = (&all_of(&image())[..], "base".parse().unwrap());
        let base = store.import(bulkhead_images::Source::Stream(&mut layer), &name, &mut ()).unwrap();
        let tree = Tree::on(base.files().bytes());
        for (kind, path, other) in life {
            let _ = change(&tree, kind, &path, &other);
        }
        let new = store.commit(&base, Some(&mut &tree.save()[..]), None, base.config(), &mut ());
        prop_assert_eq!(state(&Tree::on(new.unwrap().files().bytes())), state(&tree));
    }
}

/// A layer that holds every file, since each has had a change.
fn all_of(image: &[u8]) -> Vec<u8> {
    let tree = Tree::on(image);
    for path in tree.describe("/").keys() {
        let file = tree.at(&format!("/{path}")).unwrap();
        file.set_times(&tree.credentials, NewTime::Now, NewTime::Unchanged).unwrap();
    }
    tree.save()
}

#[test]
fn looking_at_files_changes_none() {
    let tree = Tree::on(&image());
    tree.describe("/");
    assert_eq!(entries(&tree.save()), [""; 0]);
}

#[test]
fn a_layer_has_whiteouts_opaque_markers_and_the_folders_above_a_change() {
    let tree = Tree::on(&image());
    tree.unlink(CWD, b"a/b").unwrap();
    tree.move_to("a/a", "tmp", RenameFlags::empty()).unwrap();
    let expected = [".", "./a", "./a/.wh.a", "./a/.wh.b", "./tmp", "./tmp/.wh..wh..opq", "./tmp/a"];
    assert_eq!(entries(&tree.save()), expected);
}

#[test]
fn a_functions_code_is_left_out() {
    let code = Builder::new().file("app", 0o644, "code").build().unwrap().leak();
    let tree = Tree::with(Setup { code: Some(code), ..setup(&image()) });
    assert_eq!(tree.contents("/var/task/app"), b"code");
    assert_eq!(entries(&tree.save()), [""; 0]);
}

#[test]
fn mounts_their_mount_points_and_the_generated_files_are_left_out() {
    let options = Tmpfs { size: 0, mode: 0o777, flags: 0, uid: 0, gid: 0 };
    let tmpfs: [(&[u8], _); 2] = [(b"/made/for/it", options), (b"/a", options)];
    let start = || Tree::with(Setup { tmpfs: &tmpfs, ..setup(&image()) });
    let tree = start();
    for path in ["/made/for/it/file", "/a/file", "/dev/file", "/dev/shm/file", "/etc/hosts"] {
        tree.write_at(path, 0, "x").unwrap();
    }
    assert_eq!(entries(&tree.save()), [""; 0]);
    tree.write_at("/made/for/file", 0, "x").unwrap();
    assert_eq!(entries(&tree.save()), [".", "./made", "./made/for", "./made/for/file"]);
    tree.move_to("/made", "/moved", RenameFlags::empty()).unwrap();
    assert_eq!(start().restored(&tree.save()).contents("/moved/for/file"), b"x");
}

#[test]
fn a_new_etc_gets_the_generated_files_too() {
    let tree = Tree::on(&image());
    tree.move_to("/etc", "/old", RenameFlags::empty()).unwrap();
    tree.make("/etc", NewNode::Directory).unwrap();
    assert_eq!(Tree::on(&image()).restored(&tree.save()).contents("/etc/hostname"), b"box\n");
}

#[test]
fn a_read_only_root_is_restored_but_not_copied_into() {
    let tree = Tree::on(&image());
    tree.write_at("/new", 0, "x").unwrap();
    let next = Tree::with(Setup { read_only: true, ..setup(&image()) }).restored(&tree.save());
    assert_eq!(next.contents("/new"), b"x");
    assert_eq!(next.extract("/", &tree.archive("/a")), Err(Errno::EROFS));
}

#[test]
fn a_change_shows_under_a_name_that_was_never_used() {
    let image =
        Builder::new().file("a/one", 0o644, "old").hard_link("b/c/two", "a/one").build().unwrap();
    let tree = Tree::on(&image);
    tree.write_at("a/one", 0, "new").unwrap();
    let next = Tree::on(&image).restored(&tree.save());
    assert_eq!(next.contents("b/c/two"), b"new");
    assert_eq!(next.at("a/one").unwrap().status().links, 2);
}

#[test]
fn a_store_through_a_mapping_is_a_change() {
    let tree = Tree::on(&image());
    let file = tree.open(CWD, b"a/b", OpenFlags::RDWR, Mode(0)).unwrap();
    let Ok(Backing::Pages(pages)) = file.backing(true) else { panic!("it has no pages") };
    pages.write(0, b"L").unwrap();
    assert_eq!(Tree::on(&image()).restored(&tree.save()).contents("a/b"), b"Labelled");
}

#[test]
fn a_socket_is_not_kept_and_neither_is_what_it_replaced() {
    let tree = Tree::on(&image());
    tree.unlink(CWD, b"a/b").unwrap();
    tree.make("a/b", NewNode::Socket).unwrap();
    assert_eq!(Tree::on(&image()).restored(&tree.save()).at("a/b").err(), Some(Errno::ENOENT));
}

#[test]
fn a_moved_file_is_still_read_from_the_image() {
    let tree = Tree::on(&image());
    tree.move_to("a", "moved", RenameFlags::empty()).unwrap();
    let offset = tree.at("moved/b").unwrap().image_offset().unwrap();
    let mut layer = tree.save();
    assert_eq!(
        Tree::on(&image()).restored(&layer).at("moved/b").unwrap().image_offset(),
        Some(offset)
    );
    // The layer's own bytes have the last word.
    let data = layer.windows(8).position(|bytes| bytes == b"labelled").unwrap();
    layer[data] = b'L';
    assert_eq!(Tree::on(&image()).restored(&layer).contents("moved/b"), b"Labelled");
}

#[test]
fn a_saved_mode_prevails_over_an_access_control_list() {
    let mut private = Attributes::from(0o600);
    private.xattrs.insert(b"system.posix_acl_access".to_vec(), acl());
    let image = Builder::new().file("secret", private, "").build().unwrap();
    let next = Tree::on(&image).restored(&all_of(&image));
    assert_eq!(next.at("secret").unwrap().status().mode & 0o7777, 0o600);
}
