//! Puts a [`Spec`] in the personality's terms.

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::MAX_LAUNCH;
use bulkhead_abi::launch::{self, Launch, LaunchFlags};
use bulkhead_abi::network::Interface;
use bulkhead_abi::storage;
use rustix::rand::{GetRandomFlags, getrandom};
use zerocopy::IntoBytes;

use super::{Mount, Process, Spec, Text, Tmpfs};

/// The sessions that bring what a launch names.
#[derive(Clone, Copy, Default)]
pub(crate) struct Supplies<'a> {
    /// One for each mount.
    pub mounts: &'a [u32],
    /// Only for a pod's member.
    pub image: u32,
}

impl Spec {
    /// A [`Launch`] of the first process, and what follows it. No mount has its session yet.
    pub fn launch(
        &self,
        flags: LaunchFlags,
        terminal_size: u32,
        interface: Interface,
    ) -> Result<Vec<u8>> {
        self.launch_with(flags, terminal_size, interface, Supplies::default())
    }

    pub(crate) fn launch_with(
        &self,
        mut flags: LaunchFlags,
        terminal_size: u32,
        interface: Interface,
        supplies: Supplies,
    ) -> Result<Vec<u8>> {
        flags.set(LaunchFlags::READ_ONLY, self.read_only);
        flags.set(LaunchFlags::INIT, self.init);
        let mounted = (&self.tmpfs[..], &self.mounts[..], supplies);
        self.encode(&self.process, flags, terminal_size, mounted, interface)
    }

    /// The same for a further process.
    pub fn launch_beside(&self, process: &Process, terminal_size: u32) -> Result<Vec<u8>> {
        let (mounted, interface) = Default::default();
        self.encode(process, LaunchFlags::NOTIFY, terminal_size, mounted, interface)
    }

    fn encode(
        &self,
        process: &Process,
        mut flags: LaunchFlags,
        terminal_size: u32,
        (tmpfs, mounts, supplies): (&[Tmpfs], &[Mount], Supplies),
        interface: Interface,
    ) -> Result<Vec<u8>> {
        flags.set(LaunchFlags::INTERACTIVE, process.interactive);
        flags.set(LaunchFlags::TERMINAL, process.terminal);
        flags.set(LaunchFlags::TRACE, process.trace);
        flags.set(LaunchFlags::NO_NEW_PRIVILEGES, process.no_new_privileges);
        let variables = process.environment.entries();
        let launch = Launch {
            seed: random()?,
            flags,
            uid: process.uid,
            gid: process.gid,
            group_count: process.groups.len() as u32,
            argument_count: process.arguments.len() as u32,
            environment_count: variables.len() as u32,
            tmpfs_count: tmpfs.len() as u32,
            terminal_size,
            dropped_capabilities: self.dropped_capabilities,
            shm_size: self.shm_size,
            mount_count: mounts.len() as u32,
            image: supplies.image,
            disk_size: if flags.contains(LaunchFlags::FUNCTION) { 0 } else { self.spill.quota() },
            umask: process.umask.unwrap_or(0o022),
            limit_count: process.resource_limits.len() as u32,
            filter_length: process.filter.len() as u64,
            interface,
        };
        let mut bytes = [launch.as_bytes(), process.groups.as_bytes()].concat();
        let places = [Text::new(&self.host_name), process.working_directory.clone()];
        let paths = tmpfs.iter().map(|mount| Text::new(&mount.path));
        let paths: Vec<_> = paths.chain(mounts.iter().map(|mount| mount.target.clone())).collect();
        for string in places.iter().chain(&process.arguments).chain(variables).chain(&paths) {
            ensure!(
                !string.0.contains(&0),
                "{string:?} holds a NUL, which no program can be given"
            );
            bytes.extend(&string.0);
            bytes.push(0);
        }
        for &Tmpfs { size, mode, flags, uid, gid, .. } in tmpfs {
            bytes.extend(launch::Tmpfs { size, mode, flags, uid, gid }.as_bytes());
        }
        for (index, mount) in mounts.iter().enumerate() {
            let session = supplies.mounts.get(index).copied().unwrap_or_default();
            bytes.extend(storage::Mount { flags: mount.flags(), session }.as_bytes());
        }
        for &[resource, soft, hard] in &process.resource_limits {
            bytes.extend(launch::ResourceLimit { resource, soft, hard }.as_bytes());
        }
        bytes.extend(process.filter.as_bytes());
        ensure!(
            bytes.len() <= MAX_LAUNCH,
            "the arguments and variables take {} bytes, and the limit is {MAX_LAUNCH}",
            bytes.len()
        );
        Ok(bytes)
    }
}

/// Up to 256 bytes always come whole.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty()).context("cannot get random numbers")?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use zerocopy::FromBytes;

    use super::*;

    fn spec(argument: &[u8]) -> Spec {
        let process = Process {
            arguments: vec![Text(argument.into())],
            working_directory: Text::new("/"),
            groups: vec![6, 7],
            trace: true,
            ..Process::default()
        };
        let tmpfs = vec![Tmpfs { path: "/t".into(), size: 9, mode: 1, flags: 2, uid: 3, gid: 4 }];
        Spec { process, tmpfs, host_name: "host".into(), init: true, ..Spec::default() }
    }

    #[test]
    fn a_launch_carries_groups_strings_of_any_bytes_and_mounts() {
        let bytes = spec(b"\xff").launch(LaunchFlags::HELD, 0, Interface::default()).unwrap();
        let (launch, rest) = Launch::read_from_prefix(&bytes).unwrap();
        let (groups, rest) = <[u32; 2]>::read_from_prefix(rest).unwrap();
        let (strings, mount) = launch::Tmpfs::read_from_suffix(rest).unwrap();
        assert_eq!(launch.flags, LaunchFlags::HELD | LaunchFlags::INIT | LaunchFlags::TRACE);
        assert_eq!((groups, strings, mount.size), ([6, 7], &b"host\0/\0\xff\0/t\0"[..], 9));
    }

    #[test]
    fn an_image_cannot_smuggle_in_strings_with_a_nul() {
        assert!(spec(b"a\0b").launch(LaunchFlags::empty(), 0, Interface::default()).is_err());
    }

    #[test]
    fn a_spec_survives_json_with_bytes_that_are_not_utf8() {
        let json = serde_json::to_vec(&spec(b"\xff")).unwrap();
        assert_eq!(serde_json::from_slice::<Spec>(&json).unwrap(), spec(b"\xff"));
    }
}
