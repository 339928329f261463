//! getdents(2).

use crate::process::*;

#[test]
fn removing_entries_while_listing_a_large_directory_skips_none() {
    const COUNT: usize = 100_000;
    let p = Process::start();
    for number in 0..COUNT {
        mknod(&p, text(&format!("/data/{number}")), Mode(0o600), 0).unwrap();
    }
    chdir(&p, text("/data")).unwrap();
    let (fd, mut removed) = (p.open(".", OpenFlags::RDONLY).unwrap(), 0);
    while let names @ [_, ..] = &p.next_names(fd, 100).unwrap()[..] {
        removed += names.iter().filter(|name| unlink(&p, text(name)).is_ok()).count();
    }
    assert_eq!((removed, p.listing(".")), (COUNT + 2, "inner".into()));
}

#[test]
fn renaming_each_entry_that_is_listed_comes_to_an_end() {
    let p = Process::start();
    (0..10).for_each(|number| p.write_file(&number.to_string(), ""));
    let (fd, mut renamed) = (p.open(".", OpenFlags::RDONLY).unwrap(), 0);
    assert_eq!(p.next_names(fd, 72).unwrap(), [".", "..", "9"]);
    while let [name] = &p.next_names(fd, 24).unwrap()[..] {
        rename(&p, text(name), text(&format!("{name}x"))).unwrap();
        renamed += 1;
    }
    assert_eq!(renamed, 9);
}

#[test]
fn an_image_name_that_is_removed_and_made_again_is_listed_once() {
    let p = Process::start();
    unlink(&p, text("/data/a")).unwrap();
    assert_eq!(p.listing("/data"), "b inner");
    p.write_file("/data/a", "");
    assert_eq!(p.listing("/data"), "a b inner");
}

#[test]
fn listing_needs_room_and_a_directory_that_exists() {
    let p = Process::start();
    p.mkdir("d").unwrap();
    let fd = p.open("d", OpenFlags::RDONLY).unwrap();
    assert_eq!(p.next_names(fd, 23), Err(Errno::EINVAL));
    assert_eq!(p.next_names(p.open("file", NEW).unwrap(), 99), Err(Errno::ENOTDIR));
    rmdir(&p, text("d")).unwrap();
    assert_eq!(p.next_names(fd, 99), Err(Errno::ENOENT));
    assert_eq!(mkdirat(&p, DirFd(fd.0), text("inner"), Mode(0)), Err(Errno::ENOENT));
    assert_eq!(p.listing("/proc/self/fd"), "0 1 2");
}

#[test]
fn the_old_call_puts_the_type_last() {
    let (p, mut record) = (Process::start(), [0xff_u8; 24]);
    let fd = p.open("/", OpenFlags::RDONLY).unwrap();
    assert_eq!(getdents(&p, fd, output(&mut record), 24), Ok(24));
    assert_eq!(record[16..], [24, 0, b'.', 0, 0, 0, 0, 4]);
}
