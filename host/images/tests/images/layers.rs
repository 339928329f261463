//! How layers combine.

use bulkhead_images::{Error, StoredImage};

use crate::support::{Home, Layout, Tar, assert_refused, config, inode, listing};

fn flatten<const N: usize>(layers: [Tar; N]) -> Result<StoredImage, Error> {
    let layers = layers.map(|layer| layer.finish());
    Ok(Home::new().load(&Layout::of(&config("amd64", &layers), &layers))?.remove(0))
}

fn tree<const N: usize>(layers: [Tar; N]) -> Vec<String> {
    listing(&flatten(layers).unwrap())
}

#[test]
fn a_whiteout_removes_a_lower_file_or_folder() {
    let lower = Tar::new().file("a", "1").file("d/b", "2").file("kept", "3");
    let upper = Tar::new().file(".wh.a", "").file(".wh.d", "").file(".wh.absent", "");
    assert_eq!(tree([lower, upper]), ["kept=3"]);
}

#[test]
fn a_whiteout_spares_its_own_layer() {
    let lower = Tar::new().file("a", "old").file("d/old", "");
    let upper = Tar::new().file("a", "new").file("d/new", "").file(".wh.a", "").file(".wh.d", "");
    assert_eq!(tree([lower, upper]), ["a=new", "d/", "d/new="]);
}

#[test]
fn a_whiteout_does_not_revive_its_folder() {
    let lower = Tar::new().file("d/a", "").file("e/a", "");
    let upper = Tar::new().file(".wh.d", "").file("d/.wh.a", "").file("e", "").file("e/.wh.a", "");
    assert_eq!(tree([lower, upper]), ["e="]);
}

#[test]
fn an_opaque_marker_hides_only_lower_files_wherever_it_comes() {
    let lower = || Tar::new().file("d/old", "").file("d/sub/old", "").file("other", "");
    let before = Tar::new().file("d/.wh..wh..opq", "").file("d/new", "").file("d/sub/new", "");
    let after = Tar::new().file("d/new", "").file("d/sub/new", "").file("d/.wh..wh..opq", "");
    for upper in [before, after] {
        assert_eq!(tree([lower(), upper]), ["d/", "d/new=", "d/sub/", "d/sub/new=", "other="]);
    }
}

#[test]
fn an_opaque_marker_keeps_a_new_link_to_a_file_that_it_hides() {
    let upper = Tar::new().hard_link("d/new", "d/old").file("d/.wh..wh..opq", "");
    assert_eq!(tree([Tar::new().file("d/old", "1"), upper]), ["d/", "d/new=1"]);
}

#[test]
fn aufs_records_are_left_out() {
    let layer = Tar::new().folder(".wh..wh.plnk", 0o700).file(".wh..wh.plnk/1.2", "").file("a", "");
    assert_eq!(tree([layer]), ["a="]);
}

#[test]
fn any_type_replaces_any_other() {
    let types = [
        (Tar::new().file("x", "1"), &["x=1"][..]),
        (Tar::new().folder("x", 0o755).file("x/in", ""), &["x/", "x/in="]),
        (Tar::new().symlink("x", "t"), &["x->t"]),
        (Tar::new().hard_link("x", "t/f"), &["x=2"]),
        (Tar::new().entry(b'6', "x", b"", |_| {}), &["x!"]),
    ];
    for (lower, _) in &types {
        for (upper, expected) in &types {
            let found = tree([Tar::new().file("t/f", "2"), lower.clone(), upper.clone()]);
            assert_eq!(found, [&["t/", "t/f=2"], *expected].concat());
        }
    }
}

#[test]
fn a_folder_over_a_folder_keeps_the_files_and_takes_the_attributes() {
    let lower = Tar::new().folder("d", 0o700).file("d/a", "");
    let image = flatten([lower, Tar::new().folder("d/", 0o1777).folder("./", 0o711)]).unwrap();
    assert_eq!(listing(&image), ["d/", "d/a="]);
    assert_eq!((inode(&image, "d").mode(), image.files().root().mode()), (0o41777, 0o40711));
}

#[test]
fn parents_need_no_entry() {
    let lower = Tar::new().folder("private", 0o700).file("was-file", "");
    let upper = Tar::new().file("private/a/b", "").file("was-file/c", "");
    let image = flatten([lower, upper]).unwrap();
    let modes = ["private", "private/a", "was-file"].map(|path| inode(&image, path).mode());
    assert_eq!(modes, [0o40700, 0o40755, 0o40755]);
}

#[test]
fn linked_parents_resolve_inside_the_image() {
    let lower = Tar::new().file("usr/lib/old", "").symlink("lib", "usr/lib");
    let lower = lower.symlink("usr/abs", "/etc").symlink("usr/up", "../../../var");
    let upper = Tar::new().file("lib/a", "").file("lib/.wh.old", "");
    let upper = upper.file("usr/abs/b", "").file("usr/up/c", "");
    let files: Vec<_> = tree([lower, upper]).into_iter().filter(|it| it.ends_with('=')).collect();
    assert_eq!(files, ["etc/b=", "usr/lib/a=", "var/c="]);
}

#[test]
fn hard_links_share_an_inode_until_one_name_is_replaced() {
    let lower = Tar::new().file("a", "old").hard_link("b", "./a");
    let image = flatten([lower, Tar::new().hard_link("c", "/b").file("a", "new")]).unwrap();
    assert_eq!(listing(&image), ["a=new", "b=old", "c=old"]);
    assert_eq!(inode(&image, "b").number(), inode(&image, "c").number());
    assert_eq!((inode(&image, "a").nlink(), inode(&image, "b").nlink()), (1, 2));
}

#[test]
fn hidden_files_take_no_space() {
    let image = flatten([Tar::new().file("a", vec![1; 1 << 20]), Tar::new().file(".wh.a", "")]);
    assert_eq!(image.unwrap().size(), 4096);
}

#[test]
fn paths_that_stay_inside_are_cleaned() {
    assert_eq!(tree([Tar::new().file("/a//b/../c", "").file("./d/.", "")]), ["a/", "a/c=", "d="]);
}

#[test]
fn entries_that_cannot_be_are_refused_with_a_reason() {
    let new = Tar::new;
    for (layer, reason) in [
        (new().file("../a", ""), "\"../a\" to the image: its path leads outside"),
        (new().file("/a/../../b", ""), "leads outside"),
        (new().hard_link("a", "../etc/passwd"), "which is outside the image"),
        (new().symlink("up", "../etc").hard_link("a", "up/passwd"), "does not exist"),
        (new().folder("d", 0o755).hard_link("a", "d"), "directory cannot have a hard link"),
        (new().symlink("a", "b").symlink("b", "a").file("a/c", ""), "40 symbolic links"),
        (new().file("a", "").file("a/b", ""), "parent is not a directory"),
        (new().file(".", ""), "root must be a directory"),
        (new().file("a/.wh...", ""), "names no file"),
        (new().symlink("a", ""), "target is empty"),
        (new().file(&"n".repeat(256), ""), "1 to 255 bytes"),
        (new().file(&"name/".repeat(820), ""), "more than 4095 bytes"),
        (new().symlink("a", &"n".repeat(4096)), "more than 4095 bytes"),
        (new().file(&"d/".repeat(1026), ""), "1024 folders deep"),
        (new().entry(b'M', "a", b"", |_| {}), "unsupported tar type 'M'"),
        (new().file("../\x1b[2J\n", ""), r#""../\u{1b}[2J\n""#),
    ] {
        assert_refused(flatten([layer]), reason);
    }
}
