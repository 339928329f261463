//! Copying files out and in.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};

use proptest::prelude::*;

use crate::tree::*;

const HOLE: u64 = 1 << 20;

fn long_name() -> String {
    format!("{}/{}", "d".repeat(90), "n".repeat(90))
}

/// `/top` has a file of each kind that needs no root on the host.
fn assorted() -> Tree {
    let tree = Tree::empty();
    tree.make_directories(format!("top/{}", "d".repeat(90)).as_bytes(), Mode(0o750)).unwrap();
    tree.write_at(&format!("top/{}", long_name()), 0, "0123456789".repeat(5000)).unwrap();
    let (file, who) = (tree.at(&format!("top/{}", long_name())).unwrap(), &tree.credentials);
    file.set_xattr(who, b"user.note", b"two\nlines\0".to_vec(), XattrFlags::empty()).unwrap();
    let time = NewTime::At(Timestamp { seconds: 1_000_000_000, nanoseconds: 123 });
    file.set_times(who, time, time).unwrap();
    tree.link(&file, CWD, b"top/same").unwrap();
    tree.make("top/link", NewNode::Symlink(long_name().as_bytes())).unwrap();
    tree.make("top/fifo", NewNode::Fifo).unwrap();
    tree.write_at("top/.wh.empty", 0, "").unwrap();
    tree.write_at("top/sparse", HOLE, "middle").unwrap();
    tree.at("top/sparse").unwrap().truncate(&tree, 2 * HOLE).unwrap();
    tree
}

#[test]
fn every_kind_of_file_is_copied_whole() {
    let (tree, copy) = (assorted(), Tree::empty());
    tree.make("top/disk", NewNode::BlockDevice(Device { major: 4095, minor: 0xfffff })).unwrap();
    let tar = tree.archive("top");
    assert!(tar.len() < 100_000);
    copy.extract("/tmp", &tar).unwrap();
    let [mut from, mut to] = [tree.describe("top"), copy.describe("tmp")];
    assert_ne!(from.remove(""), to.remove(""));
    assert!(from == to);
    assert_eq!(copy.at("tmp/sparse").unwrap().status().allocated, 4096);
}

#[test]
fn gnu_tar_reads_an_archive() {
    let (tree, folder) = (assorted(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    fs::write(path("tar"), tree.archive("top")).unwrap();
    gnu_tar(folder.path(), &["--warning=no-timestamp", "-xf", "tar"]);
    for name in ["link", "sparse", ".wh.empty"] {
        assert!(
            fs::read(path(name)).unwrap()
                == tree.contents(&format!("top/{}", name.replace("link", "same")))
        );
    }
    let same = fs::metadata(path("same")).unwrap();
    assert_eq!((same.nlink(), same.mtime(), same.mtime_nsec()), (2, 1_000_000_000, 123));
}

#[test]
fn gnu_tars_formats_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path(&"d".repeat(90))).unwrap();
    fs::File::create(path(&long_name())).unwrap().write_all_at(b"end", HOLE).unwrap();
    symlink(long_name(), path("link")).unwrap();
    let read = |options: &[&str]| {
        let tree = Tree::empty();
        tree.extract("/", &gnu_tar(folder.path(), &[options, &["-c", &long_name()]].concat()))?;
        assert!(tree.contents(&long_name()) == fs::read(path("link")).unwrap());
        Ok(tree.at("link").ok().map(|link| link.link_text().unwrap().len()))
    };
    assert_eq!(read(&["--format=ustar"]), Ok(None));
    assert_eq!(read(&["--format=gnu", "link"]), Ok(Some(181)));
    assert_eq!(read(&["--format=posix", "--sparse", "link"]), Ok(Some(181)));
    assert_eq!(read(&["--format=gnu", "--sparse"]), Err(Errno::EOPNOTSUPP));
}

#[test]
fn a_final_link_is_followed_only_before_a_slash() {
    let tree =
        Tree::on(&Builder::new().file("a/b", 0o644, "").symlink("link", "a").build().unwrap());
    assert_eq!(entries(&tree.archive("link")), ["."]);
    assert_eq!(entries(&tree.archive("link/")), [".", "./b"]);
    assert_eq!(entries(&tree.archive("link/.")), [".", "./b"]);
}

#[test]
fn a_file_that_shrinks_meanwhile_is_filled_with_zeros() {
    let tree = Tree::empty();
    tree.write_at("/tmp/file", 0, [1; 50_000]).unwrap();
    let other = tree.clone();
    let shrink = move || other.at("/tmp/file").unwrap().truncate(&other, 20_000).unwrap();
    let tar = collect(shrink, |out| bulkhead_archive::archive(&tree, b"/tmp", out).unwrap());
    tree.extract("/etc", &tar).unwrap();
    assert!(tree.contents("/etc/file") == [&[1; 20_000][..], &[0; 30_000]].concat());
}

#[test]
fn a_failure_names_its_file_and_spares_the_old_one() {
    let (from, to) = (Tree::empty(), Tree::empty());
    from.write_at("/tmp/a\nb", 0, [1; 9000]).unwrap();
    to.write_at("/tmp/a\nb", 0, "old").unwrap();
    let tar = from.archive("/tmp");
    let error = |tar| bulkhead_archive::extract(&to, b"/tmp", &input(tar)).unwrap_err().to_string();
    assert_eq!(error(&tar[..9000]), "/tmp/a\\nb: the archive ends too early");
    assert_eq!(error(&[b'x'; 2000]), "/tmp: the archive is corrupt, or is not a plain tar");
    assert_eq!(to.contents("/tmp/a\nb"), b"old");
}

#[test]
fn folders_and_files_do_not_replace_each_other() {
    let (file, folder) = (Tree::empty(), Tree::empty());
    file.write_at("/tmp/name", 0, "x").unwrap();
    folder.make("/tmp/name", NewNode::Directory).unwrap();
    assert_eq!(file.extract("/tmp", &folder.archive("/tmp")), Err(Errno::ENOTDIR));
    assert_eq!(folder.extract("/tmp", &file.archive("/tmp")), Err(Errno::EISDIR));
    assert_eq!(file.extract("/missing", &[0; 1024]), Err(Errno::ENOENT));
    assert_eq!(file.extract("/tmp/name", &[0; 1024]), Err(Errno::ENOTDIR));
}

#[test]
fn a_path_cannot_climb_out() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    let tar = gnu_tar(folder.path(), &["-cP", "--transform=s,^,../,", "file"]);
    assert_eq!(Tree::empty().extract("/tmp", &tar), Err(Errno::EINVAL));
}

proptest! {
    /// Digits keep many records well formed. Headers have checksums, so damage there is refused.
    #[test]
    fn a_damaged_archive_causes_no_panic(damage in prop::collection::vec((0..60_000usize, 47..58u8), 1..200)) {
        static TAR: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| assorted().archive("top"));
        let mut tar = TAR.clone();
        let is_header = |at: usize| TAR[at / 512 * 512 + 257..].starts_with(b"ustar");
        for (at, byte) in damage.into_iter().filter(|&(at, _)| !is_header(at) && TAR[at].is_ascii_digit()) {
            tar[at] = byte;
        }
        let outcome = Tree::empty().extract("/tmp", &tar);
        prop_assert!(matches!(outcome, Ok(()) | Err(Errno::EINVAL | Errno::EFBIG)), "{:?}", outcome);
    }
}
