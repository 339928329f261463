//! Docker's `USER`.

use bulkhead_images::{StoredImage, User};

use crate::support::{Home, Tar, assert_refused};

/// Its `/etc/passwd` is a link that climbs past the root.
fn image() -> StoredImage {
    let passwd =
        "# users\nroot:x:0:0::/root:/bin/sh\nbroken\napp:x:1000:100::/home/app:\n7:x:8:9\n";
    let group = "root:x:0:\nusers:x:100:app\naudio:x:29:other,app\nvideo:x:44:apple\n";
    let tar = Tar::new().file("usr/passwd", passwd).symlink("etc/passwd", "../../usr/passwd");
    Home::new().import("a", &tar.file("etc/group", group).finish()).unwrap()
}

fn user(uid: u32, groups: &[u32], home: &str) -> User {
    User { uid, gid: groups[0], groups: groups.to_vec(), home: home.to_owned() }
}

#[test]
fn every_form_resolves_as_in_docker() {
    let image = image();
    for (spec, expected) in [
        ("", user(0, &[0], "/root")),
        ("app", user(1000, &[100, 29], "/home/app")),
        ("1000", user(1000, &[100, 29], "/home/app")),
        ("app:video", user(1000, &[44], "/home/app")),
        ("app:5", user(1000, &[5], "/home/app")),
        (":audio", user(0, &[29], "/root")),
        ("7", user(7, &[0], "/")),
        ("4242:4343", user(4242, &[4343], "/")),
    ] {
        assert_eq!(image.user(spec), Ok(expected), "{spec}");
    }
}

#[test]
fn unknown_names_and_impossible_numbers_are_refused() {
    let image = image();
    assert_refused(image.user("broken"), "unable to find user \"broken\"");
    assert_refused(image.user("app:staff"), "unable to find group \"staff\"");
    assert_refused(image.user("-1"), "out of range");
    assert_refused(image.user("0:2147483648"), "out of range");
}

#[test]
fn numbers_work_without_readable_account_files() {
    let image = Home::new().import("a", &Tar::new().symlink("etc", "etc").finish()).unwrap();
    assert_eq!(image.user(""), Ok(user(0, &[0], "/")));
    assert_eq!(image.user("5:6"), Ok(user(5, &[6], "/")));
}
