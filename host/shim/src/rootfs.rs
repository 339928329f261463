//! Mounts what containerd's snapshotter has prepared, on a bundle's `rootfs`.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use containerd_shim::protos::api::Mount;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_remount};

/// mount(2) reads one page of options.
const MOST_OPTIONS: usize = 4095;

const FLAGS: [(&str, MountFlags); 8] = [
    ("rw", MountFlags::empty()),
    ("ro", MountFlags::RDONLY),
    ("bind", MountFlags::BIND),
    ("rbind", MountFlags::BIND.union(MountFlags::REC)),
    ("nodev", MountFlags::NODEV),
    ("nosuid", MountFlags::NOSUID),
    ("noatime", MountFlags::NOATIME),
    ("relatime", MountFlags::RELATIME),
];

pub fn mount_all(mounts: &[Mount], bundle: &Path) -> Result<()> {
    mounts.iter().try_for_each(|each| {
        mount_one(each, &bundle.join("rootfs"))
            .with_context(|| format!("cannot mount the root, of type {}", each.type_))
    })
}

/// The node may be closing its last files there, so it does not insist that all are closed.
pub fn unmount_all(bundle: &Path) -> Result<()> {
    loop {
        match rustix::mount::unmount(bundle.join("rootfs"), UnmountFlags::DETACH) {
            Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
            result => result.context("cannot unmount the root")?,
        }
    }
}

fn mount_one(wish: &Mount, target: &Path) -> Result<()> {
    ensure!(wish.target.is_empty(), "a root with a mount on {:?} is not supported", wish.target);
    fs::create_dir_all(target)?;
    let (mut flags, mut others) = (MountFlags::empty(), Vec::new());
    for option in &wish.options {
        match FLAGS.iter().find(|(name, _)| name == option) {
            Some((_, flag)) => flags |= *flag,
            None => others.push(option.clone()),
        }
    }
    let from = (others.join(",").len() > MOST_OPTIONS).then(|| shorten(&mut others)).flatten();
    let data = CString::new(others.join(","))?;
    ensure!(data.count_bytes() <= MOST_OPTIONS, "its options take more than {MOST_OPTIONS} bytes");
    let attempt = || Ok(mount(&wish.source, target, &wish.type_, flags, &*data)?);
    from.map_or_else(attempt, |folder| within(&folder, attempt))?;
    if flags.contains(MountFlags::BIND | MountFlags::RDONLY) {
        mount_remount(target, flags, "")?;
    }
    Ok(())
}

/// Makes an overlay's lower layers relative to the folder that holds them all, and returns that.
fn shorten(options: &mut [String]) -> Option<PathBuf> {
    let option = options.iter_mut().find(|option| option.starts_with("lowerdir="))?;
    let layers: Vec<_> = option["lowerdir=".len()..].split(':').map(Path::new).collect();
    let holds_all = |folder: &&Path| layers.iter().all(|layer| layer.starts_with(folder));
    let folder = layers[0].ancestors().skip(1).find(holds_all)?.to_owned();
    let short = layers.iter().map(|layer| layer.strip_prefix(&folder).ok()?.to_str());
    *option = format!("lowerdir={}", short.collect::<Option<Vec<_>>>()?.join(":"));
    Some(folder)
}

/// Nothing else uses the working directory while the shim serves.
fn within(folder: &Path, act: impl FnOnce() -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, before) = (TURN.lock(), fs::File::open(".")?);
    env::set_current_dir(folder)?;
    let result = act();
    rustix::process::fchdir(before)?;
    result
}
