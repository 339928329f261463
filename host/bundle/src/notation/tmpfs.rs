//! `--tmpfs DIR[:OPTIONS]`.

use anyhow::{Context, Result, bail, ensure};
use bulkhead_node::state::Tmpfs;

use super::size;

/// Linux's `MS_` flags: the option that sets each, and the one that clears it.
const FLAGS: [(u32, &str, &str); 4] =
    [(1, "ro", "rw"), (2, "nosuid", "suid"), (4, "nodev", "dev"), (8, "noexec", "exec")];

/// Docker's: `nosuid,nodev,noexec`.
const DEFAULT_FLAGS: u32 = 2 | 4 | 8;

pub fn parse(text: &str) -> Result<Tmpfs> {
    let (path, options) = text.split_once(':').unwrap_or((text, ""));
    ensure!(path.starts_with('/'), "the folder needs to be an absolute path");
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    ensure!(!parts.is_empty(), "the folder cannot be /");

    let path = format!("/{}", parts.join("/"));
    let mut mount = Tmpfs { path, size: 0, mode: 0o1777, flags: DEFAULT_FLAGS, uid: 0, gid: 0 };
    for option in options.split(',').filter(|option| !option.is_empty()) {
        let flag = FLAGS.iter().find(|(_, set, clear)| option == *set || option == *clear);
        match (option.split_once('='), flag) {
            (_, Some(&(bit, set, _))) if option == set => mount.flags |= bit,
            (_, Some(&(bit, ..))) => mount.flags &= !bit,
            (Some(("size", size)), _) => {
                mount.size = size::parse(size).map_err(anyhow::Error::msg)?
            }
            (Some(("mode", mode)), _) => {
                let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode <= 0o7777);
                mount.mode = mode.context("expected an octal mode such as 1777")?;
            }
            (Some(("uid", uid)), _) => mount.uid = uid.parse().ok().context("uid is a number")?,
            (Some(("gid", gid)), _) => mount.gid = gid.parse().ok().context("gid is a number")?,
            _ => bail!(
                "{option:?} is none of size=, mode=, uid=, gid=, ro, rw, [no]exec, [no]suid and \
                 [no]dev"
            ),
        }
    }
    Ok(mount)
}

pub fn check_distinct(mounts: &[Tmpfs]) -> Result<()> {
    for (index, Tmpfs { path, .. }) in mounts.iter().enumerate() {
        let is_repeated = mounts[..index].iter().any(|earlier| earlier.path == *path);
        ensure!(!is_repeated, "--tmpfs names {path:?} twice");
    }
    Ok(())
}

/// The inverse of what follows the colon.
pub fn options(&Tmpfs { size, mode, flags, uid, gid, .. }: &Tmpfs) -> String {
    let flags = FLAGS.map(|(bit, set, clear)| if flags & bit != 0 { set } else { clear });
    format!("{},size={size},mode={mode:o},uid={uid},gid={gid}", flags.join(","))
}
