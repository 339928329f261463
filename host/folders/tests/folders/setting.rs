//! The surroundings that tests run in.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{Gid, Resource, Rlimit, Uid, geteuid, getrlimit, setrlimit};
use rustix::thread::UnshareFlags;
use tempfile::TempDir;

use crate::client::Client;

pub const DECOY: &[u8] = b"decoy";

/// A folder, and beside it `outside/file`, which must be out of reach.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> (Self, Client) {
        let place = Self(tempfile::tempdir().unwrap());
        fs::create_dir(place.at("")).unwrap();
        fs::create_dir(place.outside("")).unwrap();
        fs::write(place.outside("file"), DECOY).unwrap();
        chmod(place.outside("file"), 0o640);
        let client = Client::new(place.at(""));
        (place, client)
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.0.path().join("folder").join(path)
    }

    pub fn outside(&self, path: &str) -> PathBuf {
        self.0.path().join("outside").join(path)
    }

    pub fn write(&self, path: &str, contents: &str) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), contents).unwrap();
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::symlink_metadata(self.at(path)).unwrap().mode()
    }

    pub fn assert_outside_untouched(&self) {
        assert_eq!(fs::read(self.outside("file")).unwrap(), DECOY);
        let file = fs::metadata(self.outside("file")).unwrap();
        assert_eq!((file.mode(), file.nlink()), (0o100640, 1));
        assert_ne!(file.mtime(), 0);
        assert_eq!(fs::read_dir(self.outside("")).unwrap().count(), 1);
        assert_eq!(fs::read_dir(self.0.path()).unwrap().count(), 2);
    }
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Runs `test` on a thread that is not root's.
pub fn as_user(test: fn()) {
    let run = move || {
        if geteuid().is_root() {
            let (uid, gid) = (Uid::from_raw(4321), Gid::from_raw(4321));
            rustix::thread::set_thread_res_gid(gid, gid, gid).unwrap();
            rustix::thread::set_thread_res_uid(uid, uid, uid).unwrap();
        }
        test();
    };
    thread::spawn(run).join().unwrap();
}

/// Runs `test` in a process of its own, where it may change limits and the umask.
pub fn alone(test: fn()) {
    if env::var_os("TEST_IS_ALONE").is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env("TEST_IS_ALONE", "1");
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}

pub fn limit(resource: Resource, value: u64) {
    setrlimit(resource, Rlimit { current: Some(value), ..getrlimit(resource) }).unwrap();
}

/// A small file system that only this thread sees.
pub struct Mount(PathBuf);

impl Mount {
    /// Gives the thread mounts of its own, if it has the right.
    pub fn is_allowed() -> bool {
        // SAFETY: The table of descriptors stays shared.
        if unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }.is_err() {
            eprintln!("skipped: mounting needs root");
            return false;
        }
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount::mount_change("/", private).is_ok()
    }

    pub fn new(path: PathBuf, kind: &str) -> Self {
        fs::create_dir(&path).unwrap();
        let options = (kind == "tmpfs").then_some(c"size=2m");
        mount::mount(kind, &path, kind, MountFlags::empty(), options).unwrap();
        Self(path)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        mount::unmount(&self.0, UnmountFlags::DETACH).unwrap();
    }
}
