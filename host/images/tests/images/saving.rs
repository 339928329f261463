//! Writing images to an archive.

use bulkhead_images::{Selection, Source, StoredImage};

use crate::support::*;

fn save(home: &Home, names: &[&str]) -> Vec<u8> {
    let mut archive = Vec::new();
    Selection::new(&home.store, names).unwrap().save(&mut archive, &mut ()).unwrap();
    archive
}

fn load(mut archive: &[u8]) -> (Home, Vec<StoredImage>) {
    let home = Home::new();
    let images = home.store.load(Source::Stream(&mut archive), &mut ()).unwrap();
    (home, images)
}

#[test]
fn an_image_comes_back_byte_for_byte_and_then_keeps_its_id() {
    let (home, long) = (Home::new(), "long/".repeat(40) + "name");
    let tar = Tar::new()
        .folder(".", 0o711)
        .pax(&[("SCHILY.xattr.user.a%3Db", b"\0\n"), ("mtime", b"-0.25"), ("gid", b"4000000000")])
        .file(&long, "contents")
        .hard_link("same", &long)
        .symlink("link", &format!("./{long}//"))
        .pax(&[("comment", b"bulkhead.v1.role=file")])
        .file(".wh.link", "not a whiteout")
        .entry(b'6', "fifo", b"", |_| {})
        .entry(b'4', "disk", b"", |header| header.set_device_minor(9).unwrap());
    let original = home.import("app", &tar.finish()).unwrap();
    assert!(inode(&original, "same").xattr(b"user.a=b").is_some());

    let (second, loaded) = load(&save(&home, &["app"]));
    assert!(loaded[0].files().bytes() == original.files().bytes());
    assert_eq!(load(&save(&second, &["app"])).1[0].id(), loaded[0].id());
}

#[test]
fn a_device_number_too_long_for_octal_comes_back_whole() {
    let home = Home::new();
    let tar = Tar::new().entry(b'4', "disk", b"", |header| {
        let gnu = header.as_gnu_mut().unwrap();
        (gnu.dev_major, gnu.dev_minor) = (*b"10000000", *b"\x80\0\0\0\xff\xff\xff\xff");
    });
    home.import("app", &tar.finish()).unwrap();
    let device = inode(&load(&save(&home, &["app"])).1[0], "disk").rdev();
    assert_eq!((device.major, device.minor), (1 << 21, u32::MAX));
}

#[test]
fn a_repository_means_all_of_its_tags_and_an_id_means_none() {
    let home = Home::new();
    let import = |name, file| home.import(name, &Tar::new().file(file, "").finish()).unwrap();
    let images = [import("app:1", "a"), import("app:2", "b"), import("host:5000/other", "c")];
    home.store.tag("app:1", &"app:old".parse().unwrap()).unwrap();
    let saved_tags = |names: &[&str]| {
        load(&save(&home, names)).1.iter().map(|image| tags(image).join(" ")).collect::<Vec<_>>()
    };
    assert_eq!(saved_tags(&["app", "app:1"]), ["app:1 app:old", "app:2"]);
    assert_eq!(saved_tags(&["app:1", "host:5000/other"]), ["app:1", "host:5000/other:latest"]);
    assert_eq!(saved_tags(&[&images[1].id().short()]), [""]);
    assert_refused(Selection::new(&home.store, &["app", "missing"]).map(drop), "no such image");
}
