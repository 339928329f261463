//! A compartment's files, with no process.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::{Arc, Mutex};

pub use bulkhead_base::Errno;
use bulkhead_base::{Credentials, Result};
pub use bulkhead_image::build::{Attributes, Builder};
pub use bulkhead_vfs::*;

pub const CWD: DirFd = DirFd::CWD;

struct Nothing;

impl Owner for Nothing {
    fn process_id(&self) -> u32 {
        1
    }

    fn thread_id(&self) -> u32 {
        1
    }

    fn descriptor_limit(&self) -> u32 {
        0
    }

    fn file_size_limit(&self) -> u64 {
        u64::MAX
    }

    fn raise(&self, _: u32) {}

    fn mask_signals_for_call(&self, _: u64) {}
}

impl Synthetic for Nothing {
    fn lookup(&self, _: &Caller, _: &[u8]) -> Result<Entry> {
        Err(Errno::ENOENT)
    }

    fn list(&self, _: &Caller) -> Vec<(Vec<u8>, FileType)> {
        Vec::new()
    }
}

/// Moves an odd number of bytes at a time, as a pipe may, and calls its function before each write.
pub struct Stream<F>(Mutex<Vec<u8>>, F);

impl<F: Fn() + Send + Sync + 'static> FileOperations for Stream<F> {
    fn read(&self, _: &Request, sink: &mut Sink) -> Result<()> {
        let mut bytes = self.0.lock().unwrap();
        let count = sink.put(&bytes[..bytes.len().min(3001)])?;
        bytes.drain(..count);
        Ok(())
    }

    fn write(&self, _: &mut Request, source: &mut Source) -> Result<()> {
        self.1();
        let mut piece = [0; 3001];
        let count = source.take(&mut piece)?;
        self.0.lock().unwrap().extend_from_slice(&piece[..count]);
        Ok(())
    }
}

pub fn input(bytes: &[u8]) -> Arc<OpenFile> {
    OpenFile::stream(Arc::new(Stream(bytes.to_vec().into(), || ())), OpenFlags::RDONLY)
}

pub fn collect(
    meanwhile: impl Fn() + Send + Sync + 'static,
    write: impl FnOnce(&OpenFile),
) -> Vec<u8> {
    let stream = Arc::new(Stream(Mutex::default(), meanwhile));
    write(&OpenFile::stream(stream.clone(), OpenFlags::WRONLY));
    stream.0.lock().unwrap().clone()
}

pub fn setup(image: &[u8]) -> Setup<'static> {
    let capacity = || Capacity { total: 1 << 30, free: 1 << 29 };
    let (image, proc) = (image.to_vec().leak(), Arc::new(Nothing));
    Setup {
        image,
        code: None,
        proc,
        system: None,
        host_name: b"box",
        capacity,
        network: None,
        read_only: false,
        image_number: bulkhead_vfs::ImageNumber::FIRST,
        shm: bulkhead_vfs::SharedFolder::Own(0),
        tmpfs: &[],
    }
}

#[derive(Clone)]
pub struct Tree(Caller);

impl Deref for Tree {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}

impl Tree {
    pub fn on(image: &[u8]) -> Self {
        Self::with(setup(image))
    }

    pub fn empty() -> Self {
        Self::on(&Builder::new().build().unwrap())
    }

    pub fn with(setup: Setup) -> Self {
        Self(Caller {
            descriptors: Descriptors::new().into(),
            view: initial_view(setup).unwrap().into(),
            credentials: Credentials::new(0, 0, vec![]).into(),
            sleeper: Arc::default(),
            owner: Arc::new(Nothing),
        })
    }

    pub fn at(&self, path: &str) -> Result<Location> {
        self.resolve(CWD, path.as_bytes(), AtFlags::SYMLINK_NOFOLLOW)
    }

    pub fn write_at(&self, path: &str, offset: u64, bytes: impl AsRef<[u8]>) -> Result<()> {
        let flags = OpenFlags::CREAT | OpenFlags::RDWR | OpenFlags::NOFOLLOW;
        let file = self.open(CWD, path.as_bytes(), flags, Mode(0o644))?;
        let mut source = Source::own(bytes.as_ref());
        file.write(self, &mut source, Some(offset), TransferFlags::empty()).map(drop)
    }

    pub fn make(&self, path: &str, new: NewNode) -> Result<()> {
        self.create(CWD, path.as_bytes(), new, Mode(0o755))
    }

    pub fn move_to(&self, old: &str, new: &str, flags: RenameFlags) -> Result<()> {
        self.rename((CWD, old.as_bytes()), (CWD, new.as_bytes()), flags)
    }

    pub fn contents(&self, path: &str) -> Vec<u8> {
        let file = self.at(path).unwrap();
        let mut bytes = vec![0; file.status().size as usize];
        file.read_at(0, &mut bytes).unwrap();
        bytes
    }

    pub fn archive(&self, path: &str) -> Vec<u8> {
        collect(|| (), |out| bulkhead_archive::archive(self, path.as_bytes(), out).unwrap())
    }

    pub fn extract(&self, path: &str, tar: &[u8]) -> Result<()> {
        bulkhead_archive::extract(self, path.as_bytes(), &input(tar)).map_err(|error| error.errno)
    }

    pub fn save(&self) -> Vec<u8> {
        collect(|| (), |out| bulkhead_archive::save_changes(self, out).unwrap())
    }

    pub fn restored(self, layer: &[u8]) -> Self {
        bulkhead_archive::restore_changes(&self, &input(layer)).unwrap();
        self
    }

    /// All that a tar keeps of each file beneath a folder, found as a program would find it.
    pub fn describe(&self, top: &str) -> BTreeMap<String, String> {
        let (mut files, mut first_names) = (BTreeMap::new(), HashMap::new());
        let mut pending = vec![String::new()];
        while let Some(path) = pending.pop() {
            let whole = format!("{top}/.{path}");
            let (file, who) = (self.at(&whole).unwrap(), &self.credentials);
            let Status { mode, uid, gid, modified, represents, number, links, .. } = file.status();
            let mut text = format!("{mode:o} {uid}:{gid} {modified:?} {represents:?} {links}");
            text += &format!(
                " {:?} {}",
                file.link_text(),
                first_names.entry(number).or_insert(path.clone())
            );
            let names = file.xattr_names(who).unwrap();
            let xattrs: BTreeMap<_, _> =
                names.split(|&byte| byte == 0).map(|name| (name, file.xattr(who, name))).collect();
            text += &format!(" {xattrs:?}");
            match file.file_type().unwrap() {
                FileType::Regular => text += &self.contents(&whole).escape_ascii().to_string(),
                FileType::Directory => {
                    pending.extend(self.names(&whole).iter().map(|name| format!("{path}/{name}")))
                }
                _ => {}
            }
            files.insert(path, text);
        }
        files
    }

    /// Sorted, and without the dots or the two mounts.
    pub fn names(&self, path: &str) -> Vec<String> {
        let directory = self.open(CWD, path.as_bytes(), OpenFlags::DIRECTORY, Mode(0)).unwrap();
        let mut names = Vec::new();
        let add = |entry: DirectoryEntry, _| {
            names.push(String::from_utf8(entry.name.to_vec()).unwrap());
            true
        };
        directory.list(self, add).unwrap();
        names.retain(|name| ![".", "..", "dev", "proc"].contains(&&**name));
        names.sort();
        names
    }
}

/// Runs GNU tar in a folder, and insists that it has nothing to complain of.
pub fn gnu_tar(folder: &std::path::Path, arguments: &[&str]) -> Vec<u8> {
    let done =
        std::process::Command::new("tar").current_dir(folder).args(arguments).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stderr), "");
    assert!(done.status.success());
    done.stdout
}

pub fn entries(tar: &[u8]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tar"), tar).unwrap();
    let listing = String::from_utf8(gnu_tar(folder.path(), &["-tf", "tar"])).unwrap();
    let mut entries: Vec<_> = listing.lines().map(Into::into).collect();
    entries.sort();
    entries
}
