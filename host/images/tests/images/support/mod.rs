//! A store in a temporary folder, and ways to look into its images.

mod layout;
mod tar;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use bulkhead_image::{FileType, Inode};
use bulkhead_images::{Error, Progress, Source, Stage, Store, StoredImage};
pub use layout::{Layout, config};
use tempfile::TempDir;

pub use self::tar::{Tar, gzip, zstd};

pub struct Home {
    pub store: Store,
    folder: TempDir,
}

impl Home {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::open(folder.path()).unwrap(), folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn import(&self, name: &str, mut archive: &[u8]) -> Result<StoredImage, Error> {
        self.store.import(Source::Stream(&mut archive), &name.parse().unwrap(), &mut ())
    }

    pub fn load(&self, layout: &Layout) -> Result<Vec<StoredImage>, Error> {
        self.store.load(Source::Stream(&mut &layout.tar().finish()[..]), &mut ())
    }

    /// Every file of the store but its index and its lock.
    pub fn files(&self) -> Vec<PathBuf> {
        let list = |name| fs::read_dir(self.path().join("images").join(name)).unwrap();
        let entries = ["contents", "configs", "staging"].into_iter().flat_map(list);
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

/// Calls its function whenever work advances.
pub struct Hook<F>(pub Option<Stage>, pub F);

impl<F: FnMut(Stage, u64)> Progress for Hook<F> {
    fn begin(&mut self, stage: Stage, _: Option<u64>) {
        self.0 = Some(stage);
    }

    fn advance(&mut self, bytes: u64) {
        self.1(self.0.unwrap(), bytes);
    }
}

pub fn inode<'a>(image: &'a StoredImage, path: &str) -> Inode<'a> {
    let files = image.files();
    path.split('/').fold(files.root(), |parent, name| {
        files.inode(parent.lookup(name.as_bytes()).expect(path).inode).unwrap()
    })
}

/// The whole tree, sorted: `folder/`, `file=contents`, `link->target` and `special!`.
pub fn listing(image: &StoredImage) -> Vec<String> {
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap()).into_owned();
    let mut lines = Vec::new();
    let mut pending = vec![(String::new(), image.files().root())];
    while let Some((prefix, folder)) = pending.pop() {
        for entry in folder.directory().unwrap().entries() {
            let path = prefix.clone() + &text(Some(entry.name));
            let inode = image.files().inode(entry.inode).unwrap();
            lines.push(match entry.file_type {
                FileType::Directory => {
                    pending.push((format!("{path}/"), inode));
                    format!("{path}/")
                }
                FileType::Regular => format!("{path}={}", text(inode.data())),
                FileType::Symlink => format!("{path}->{}", text(inode.symlink_target())),
                _ => format!("{path}!"),
            });
        }
    }
    lines.sort();
    lines
}

pub fn tags(image: &StoredImage) -> Vec<String> {
    image.tags().iter().map(ToString::to_string).collect()
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, impl ToString>, expected: &str) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
