//! A stand-in for a process and the rest of the personality. The test's memory is the program's.

use std::ffi::CString;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use bulkhead_base::Errno;
use bulkhead_base::{Argument, Credentials, Result};
pub use bulkhead_files::*;
use bulkhead_image::build::{Attributes, Builder};
use bulkhead_vfs::{
    Caller, Capacity, Descriptors, Entry, FileType, Owner, Setup, Status, Synthetic, initial_view,
};

pub const ORIGINAL: &str = "from the image";
pub const DESCRIPTOR_LIMIT: u32 = 200;
pub const NEW: OpenFlags = OpenFlags::CREAT.union(OpenFlags::RDWR);

pub fn arg<T: Argument>(value: impl Into<i64>) -> T {
    T::from_register(value.into() as u64)
}

pub fn input<T: Argument>(value: &(impl ?Sized + Sync)) -> T {
    T::from_register(std::ptr::from_ref(value).expose_provenance() as u64)
}

pub fn output<T: Argument>(value: &mut (impl ?Sized + Sync)) -> T {
    T::from_register(std::ptr::from_mut(value).expose_provenance() as u64)
}

pub fn text<T: Argument>(text: &str) -> T {
    input(Box::leak(CString::new(text).unwrap().into_boxed_c_str()))
}

/// Makes an order of events likely. No test needs that order to pass.
pub fn nap() {
    std::thread::sleep(Duration::from_millis(20));
}

pub fn image() -> Vec<u8> {
    let mut labelled = Attributes::from(0o644);
    labelled.xattrs.insert(b"user.label".to_vec(), b"old".to_vec());
    Builder::new()
        .file("etc/hostname", 0o644, "builder\n")
        .file("usr/bin/tool", 0o711, "#!")
        .file("data/a", 0o644, ORIGINAL)
        .file("data/b", labelled, ORIGINAL)
        .file("data/inner/c", 0o600, ORIGINAL)
        .hard_link("usr/a-too", "data/a")
        .symlink("bin", "usr/bin")
        .build()
        .unwrap()
}

pub fn setup(image: &'static [u8]) -> Setup<'static> {
    let capacity = || Capacity { total: 1 << 30, free: 1 << 29 };
    let (proc, host_name) = (Arc::new(Proc), b"box");
    Setup {
        system: None,
        image,
        code: None,
        proc,
        host_name,
        capacity,
        network: None,
        read_only: false,
        image_number: bulkhead_vfs::ImageNumber::FIRST,
        shm: bulkhead_vfs::SharedFolder::Own(0),
        tmpfs: &[],
    }
}

pub struct Thread {
    id: u32,
    pub file_size_limit: AtomicU64,
    pub signals: Mutex<Vec<u32>>,
    pub mask: AtomicU64,
}

impl Thread {
    fn new() -> Arc<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let (id, file_size_limit) = (NEXT_ID.fetch_add(1, Relaxed), u64::MAX.into());
        Arc::new(Self { id, file_size_limit, signals: Mutex::default(), mask: 0.into() })
    }
}

impl Owner for Thread {
    fn process_id(&self) -> u32 {
        self.id
    }

    fn thread_id(&self) -> u32 {
        self.id
    }

    fn descriptor_limit(&self) -> u32 {
        DESCRIPTOR_LIMIT
    }

    fn file_size_limit(&self) -> u64 {
        self.file_size_limit.load(Relaxed)
    }

    fn raise(&self, signal: u32) {
        self.signals.lock().unwrap().push(signal);
    }

    fn mask_signals_for_call(&self, mask: u64) {
        self.mask.store(mask, Relaxed);
    }
}

/// Serves as `/proc`, and as its `self` and `fd` too.
struct Proc;

impl Synthetic for Proc {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        Ok(match str::from_utf8(name).unwrap() {
            "self" | "fd" => Entry::Directory(Arc::new(Proc)),
            "mounts" => Entry::text(|caller| caller.view.print_mounts()),
            "cwd" => Entry::text(|caller| caller.view.working_directory_path()),
            number => {
                let fd = Fd(number.parse().map_err(|_| Errno::ENOENT)?);
                let target = caller.descriptors.get_any(fd)?.location().clone();
                Entry::Magic { text: target.path(&caller.view)?, target, permissions: 0o777 }
            }
        })
    }

    fn list(&self, caller: &Caller) -> Vec<(Vec<u8>, FileType)> {
        let numbers = caller.descriptors.numbers().unwrap();
        numbers.iter().map(|fd| (fd.0.to_string().into_bytes(), FileType::Symlink)).collect()
    }
}

pub struct Process {
    caller: Caller,
    pub thread: Arc<Thread>,
}

impl Deref for Process {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Process {
    /// Root, in `/tmp`, with no descriptors.
    pub fn start() -> Self {
        let process = Self::on(image().leak()).unwrap();
        chdir(&process, text("/tmp")).unwrap();
        process
    }

    pub fn on(image: &'static [u8]) -> Result<Self> {
        Self::with(setup(image))
    }

    pub fn with(setup: Setup) -> Result<Self> {
        Ok(Self::new(Descriptors::new(), initial_view(setup)?, Credentials::new(0, 0, vec![])))
    }

    fn new(descriptors: Descriptors, view: bulkhead_vfs::View, credentials: Credentials) -> Self {
        let thread = Thread::new();
        let caller = Caller {
            descriptors: descriptors.into(),
            view: view.into(),
            credentials: credentials.into(),
            sleeper: Arc::default(),
            owner: thread.clone(),
        };
        Self { caller, thread }
    }

    pub fn fork(&self) -> Self {
        self.fork_as(0)
    }

    pub fn fork_as(&self, id: u32) -> Self {
        Self::new(
            self.descriptors.copy().unwrap(),
            self.view.copy(),
            Credentials::new(id, id, vec![]),
        )
    }

    pub fn open(&self, path: &str, flags: OpenFlags) -> Result<Fd> {
        open(self, text(path), flags, Mode(0o666)).map(|fd| Fd(fd as i32))
    }

    pub fn pipe(&self, flags: PipeFlags) -> [Fd; 2] {
        let mut ends = [0; 2];
        pipe2(self, output(&mut ends), flags).unwrap();
        ends.map(Fd)
    }

    pub fn write(&self, fd: Fd, bytes: impl AsRef<[u8]>) -> Result<usize> {
        write(self, fd, input(bytes.as_ref()), bytes.as_ref().len())
    }

    pub fn read(&self, fd: Fd, count: usize) -> Result<String> {
        let mut bytes = vec![0; count];
        let count = read(self, fd, output(&mut bytes[..]), count)?;
        Ok(String::from_utf8_lossy(&bytes[..count]).into())
    }

    pub fn write_file(&self, path: &str, contents: &str) {
        let fd = self.open(path, NEW | OpenFlags::TRUNC).unwrap();
        assert_eq!(self.write(fd, contents), Ok(contents.len()));
        close(self, fd).unwrap();
    }

    pub fn read_file(&self, path: &str) -> Result<String> {
        let fd = self.open(path, OpenFlags::RDONLY)?;
        let contents = self.read(fd, 1 << 16);
        close(self, fd).and(contents)
    }

    pub fn mkdir(&self, path: &str) -> Result<()> {
        mkdir(self, text(path), Mode(0o777))
    }

    pub fn status(&self, path: &str) -> Result<Status> {
        Ok(self.resolve(DirFd::CWD, path.as_bytes(), AtFlags::SYMLINK_NOFOLLOW)?.status())
    }

    pub fn link_text(&self, path: &str) -> String {
        let mut bytes = [0; 100];
        let count = readlink(self, text(path), output(&mut bytes), 100).unwrap();
        String::from_utf8_lossy(&bytes[..count]).into()
    }

    /// The names that one `getdents64` gives.
    pub fn next_names(&self, fd: Fd, size: u32) -> Result<Vec<String>> {
        let mut bytes = vec![0; size as usize];
        let count = getdents64(self, fd, output(&mut bytes[..]), size)?;
        let (mut records, mut names) = (&bytes[..count], vec![]);
        while !records.is_empty() {
            let name = std::ffi::CStr::from_bytes_until_nul(&records[19..]).unwrap();
            names.push(name.to_string_lossy().into());
            records = &records[u16::from_ne_bytes([records[16], records[17]]).into()..];
        }
        Ok(names)
    }

    /// Sorted, and without the dots.
    pub fn listing(&self, path: &str) -> String {
        let fd = self.open(path, OpenFlags::DIRECTORY).unwrap();
        let mut names = self.next_names(fd, 1 << 16).unwrap().split_off(2);
        close(self, fd).unwrap();
        names.sort();
        names.join(" ")
    }
}
