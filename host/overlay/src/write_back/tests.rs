//! Layers that no honest compartment sends. A plain folder stands in for the mount.

mod fuzz;

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};

use bulkhead_pax::{Entry, EntryType, end_archive};
use tempfile::TempDir;

use super::*;

/// `root/kept`, and beside it `outside/secret`, which `root/out` and `root/secret` link to.
struct Setting(TempDir);

impl Setting {
    fn new() -> Self {
        let setting = Self(tempfile::tempdir().unwrap());
        for (folder, file) in [("root", "kept"), ("outside", "secret")] {
            fs::create_dir(setting.at(folder)).unwrap();
            fs::write(setting.at(folder).join(file), file).unwrap();
        }
        symlink(setting.at("outside"), setting.at("root/out")).unwrap();
        symlink("../outside/secret", setting.at("root/secret")).unwrap();
        setting
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn layer(&self, entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let (mut tar, owner) = (Vec::new(), self.at("root").metadata().unwrap());
        for &(kind, path, target) in entries {
            let mut entry = Entry::new(kind, path.as_bytes(), 0);
            entry.set_owner(owner.uid(), owner.gid());
            entry.set_target(target.as_bytes());
            entry.header.set_device_major(1).and(entry.header.set_device_minor(3)).unwrap();
            entry.add_xattr(b"trusted.overlay.redirect", b"/elsewhere");
            entry.write_header(&mut tar).unwrap();
        }
        end_archive(&mut tar).unwrap();
        tar
    }

    /// Whatever comes of it, nothing outside may have changed.
    fn apply(&self, tar: &[u8]) -> Result<()> {
        let outside = || {
            let files = ["", "outside", "outside/secret"].map(|it| self.at(it).metadata().unwrap());
            files.map(|it| (it.ctime(), it.ctime_nsec(), it.mtime(), it.nlink(), it.len()))
        };
        let (before, mut file) = (outside(), tempfile::tempfile().unwrap());
        file.write_all(tar).unwrap();
        let result = write_back(&Root::open(&self.at("root")).unwrap(), &Given::new(), &file);
        assert_eq!(outside(), before);
        result
    }
}

#[test]
fn an_entry_that_leads_outside_or_is_a_device_is_left_out_and_the_rest_is_written() {
    for bad in [
        (EntryType::Regular, "../outside/new", ""),
        (EntryType::Regular, "out/new", ""),
        (EntryType::Directory, "out/new", ""),
        (EntryType::Regular, "out/.wh.secret", ""),
        (EntryType::Regular, "out/.wh..wh..opq", ""),
        (EntryType::Regular, ".wh...", ""),
        (EntryType::Regular, ".", ""),
        (EntryType::Link, "new", "../outside/secret"),
        (EntryType::Link, "new", "out/secret"),
        (EntryType::Char, "new", ""),
        (EntryType::Block, "new", ""),
    ] {
        let setting = Setting::new();
        let tar = setting.layer(&[bad, (EntryType::Regular, "good", "")]);
        assert!(setting.apply(&tar).unwrap_err().is::<Incomplete>(), "{bad:?}");
        let mut names = Root::open(&setting.at("root")).unwrap().list("".as_ref()).unwrap();
        names.sort();
        assert_eq!(names, ["good", "kept", "out", "secret"], "{bad:?}");
    }
}

#[test]
fn a_link_is_replaced_or_removed_and_never_followed() {
    for entry in [
        (EntryType::Regular, "secret", ""),
        (EntryType::Directory, "out", ""),
        (EntryType::Symlink, "new", "../outside/secret"),
        (EntryType::Link, "new", "secret"),
        (EntryType::Regular, ".wh.out", ""),
        (EntryType::Regular, ".wh..wh..opq", ""),
    ] {
        let setting = Setting::new();
        setting.apply(&setting.layer(&[entry])).unwrap();
    }
}

#[test]
fn overlayfs_marks_are_not_written() {
    let setting = Setting::new();
    setting.apply(&setting.layer(&[(EntryType::Directory, "new", "")])).unwrap();
    let folder = File::open(setting.at("root/new")).unwrap();
    assert_eq!(crate::xattrs::get(&folder, "trusted.overlay.redirect").unwrap(), None);
}

#[test]
fn a_layer_that_is_cut_short_changes_nothing() {
    let setting = Setting::new();
    let tar = setting.layer(&[(EntryType::Regular, ".wh.kept", "")]);
    assert!(!setting.apply(&tar[..tar.len() - 1024]).unwrap_err().is::<Incomplete>());
    assert!(setting.at("root/kept").exists());
}

#[test]
fn a_few_bytes_cannot_take_many_blocks() {
    let map: String = (0..10).map(|part| format!("{}\n1\n", part * 4096)).collect();
    let mut contents = format!("10\n{map}").into_bytes();
    contents.resize(512 + 10, 0);
    let mut tar = tar::Builder::new(Vec::new());
    let keys = [("major", "1"), ("minor", "0"), ("name", "new"), ("realsize", "40960")];
    let keys = keys.map(|(key, value)| (format!("GNU.sparse.{key}"), value));
    tar.append_pax_extensions(keys.iter().map(|(key, value)| (&key[..], value.as_bytes())))
        .unwrap();
    let mut header = tar::Header::new_ustar();
    header.set_size(contents.len() as u64);
    tar.append_data(&mut header, "new", &contents[..]).unwrap();
    let error = Setting::new().apply(&tar.into_inner().unwrap()).unwrap_err();
    assert!(error.to_string().contains("more holes than blocks"), "{error}");
}
