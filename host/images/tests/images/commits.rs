//! Making an image from another and a layer.

use bulkhead_images::{Config, Error, StoredImage};

use crate::support::*;

fn commit(home: &Home, base: &StoredImage, mut layer: &[u8]) -> Result<StoredImage, Error> {
    let name = "new".parse().unwrap();
    home.store.commit(base, Some(&mut layer), Some(&name), base.config(), &mut ())
}

fn base(home: &Home) -> StoredImage {
    let tar = Tar::new()
        .pax(&[("SCHILY.xattr.user.note", b"kept"), ("mtime", b"5.25"), ("uid", b"7")])
        .file("a/kept", "old")
        .hard_link("b/same", "a/kept")
        .file("b/gone", "old")
        .file("empty", "")
        .symlink("link", "a");
    home.import("base", &tar.finish()).unwrap()
}

#[test]
fn a_layer_changes_what_it_names_and_nothing_else() {
    let home = Home::new();
    let (base, layer) = (base(&home), Tar::new().file("b/.wh.gone", "").file("a/new", "new"));
    let image = commit(&home, &base, &layer.finish()).unwrap();
    assert_eq!(
        listing(&image),
        ["a/", "a/kept=old", "a/new=new", "b/", "b/same=old", "empty=", "link->a"]
    );
    let kept = inode(&image, "b/same");
    assert_eq!((kept.nlink(), kept.uid(), kept.mtime().nanoseconds), (2, 7, 250_000_000));
    assert_eq!(kept.xattr(b"user.note"), Some(&b"kept"[..]));
    assert_eq!(listing(&home.store.resolve("base").unwrap()), listing(&base));
}

#[test]
fn with_no_layer_the_files_are_shared_and_only_the_configuration_is_new() {
    let home = Home::new();
    let config = Config { cmd: vec!["sh".into()], user: "app".into(), ..Config::default() };
    let image = home.store.commit(&base(&home), None, None, &config, &mut ()).unwrap();
    assert_eq!((image.config(), image.tags()), (&config, &[][..]));
    assert_eq!(home.files().len(), 3);
}

#[test]
fn a_bad_layer_is_refused_and_leaves_nothing() {
    let home = Home::new();
    let base = base(&home);
    let huge = Tar::new().pax(&[("GNU.sparse.size", b"99999999999999")]).file("hole", "");
    for (layer, expected) in [
        (Tar::new().file("a", "no end").0, "truncated"),
        (Tar::new().file("../a", "").finish(), "outside"),
        (huge.finish(), "bytes of file contents"),
        (gzip(&Tar::new().finish()), "not a tar"),
    ] {
        assert_refused(commit(&home, &base, &layer), expected);
    }
    assert_eq!(home.files().len(), 2);
}
