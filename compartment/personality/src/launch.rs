//! What the host asks to be run. [`Launch`] gives the layout.

use alloc::vec::Vec;

use bulkhead_abi::launch::{Launch, LaunchFlags, ResourceLimit, Tmpfs};
use bulkhead_abi::network::Interface;
use bulkhead_abi::storage::Mount;
use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_memory::Arguments;
use bulkhead_task::{Grants, Memory};
use zerocopy::FromBytes;

pub struct Command {
    pub flags: LaunchFlags,
    pub terminal_size: u32,
    pub credentials: Credentials,
    pub working_directory: Vec<u8>,
    pub arguments: Arguments,
    pub umask: u32,
    pub limits: Vec<ResourceLimit>,
    pub filter: Vec<u64>,
    pub surroundings: Surroundings,
}

/// What only the launch of a container's first process decides.
pub struct Surroundings {
    pub seed: [u8; 32],
    pub host_name: Vec<u8>,
    pub shm_size: u64,
    pub interface: Interface,
    pub tmpfs: Vec<(Vec<u8>, Tmpfs)>,
    pub mounts: Vec<(Vec<u8>, Mount)>,
    pub disk_size: u64,
    pub image: u32,
}

impl Command {
    pub fn granted(grants: Grants) -> Result<Self> {
        let mut bytes = alloc::vec![0; grants.value("launch size") as usize];
        grants.take::<Memory>("launch").read(0, &mut bytes)?;
        Self::parse(&bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (launch, rest) = Launch::read_from_prefix(bytes).map_err(|_| Errno::EINVAL)?;
        let (groups, rest) =
            rest.split_at_checked(4 * launch.group_count as usize).ok_or(Errno::EINVAL)?;
        let groups = groups.as_chunks().0.iter().map(|&group| u32::from_le_bytes(group)).collect();
        let (rest, filter) = split_last(rest, launch.filter_length as usize)?;
        let (rest, limits) = split_last(rest, launch.limit_count as usize)?;
        let (rest, mounts) = split_last::<Mount>(rest, launch.mount_count as usize)?;
        let (rest, tmpfs) = split_last::<Tmpfs>(rest, launch.tmpfs_count as usize)?;
        let mut strings = rest.split(|&byte| byte == 0);
        let mut next = || strings.next().ok_or(Errno::EINVAL);
        let (host_name, working_directory) = (next()?.to_vec(), next()?.to_vec());
        let mut arguments = Arguments::default();
        (0..launch.argument_count).try_for_each(|_| arguments.arguments.push(next()?))?;
        (0..launch.environment_count).try_for_each(|_| arguments.environment.push(next()?))?;
        let tmpfs = tmpfs.map(|it| Ok((next()?.to_vec(), it))).collect::<Result<_>>()?;
        let mounts = mounts.map(|it| Ok((next()?.to_vec(), it))).collect::<Result<_>>()?;
        let mut credentials = Credentials::new(launch.uid, launch.gid, groups);
        credentials.no_new_privileges = launch.flags.contains(LaunchFlags::NO_NEW_PRIVILEGES);
        let sets = &mut credentials.capabilities;
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.bounding] {
            *set &= !launch.dropped_capabilities;
        }
        let surroundings = Surroundings {
            seed: launch.seed,
            host_name,
            shm_size: launch.shm_size,
            interface: launch.interface,
            tmpfs,
            mounts,
            disk_size: launch.disk_size,
            image: launch.image,
        };
        Ok(Command {
            flags: launch.flags,
            terminal_size: launch.terminal_size,
            credentials,
            working_directory,
            arguments,
            umask: launch.umask,
            limits: limits.collect(),
            filter: filter.collect(),
            surroundings,
        })
    }
}

/// Takes so many of those off the end.
fn split_last<T: FromBytes>(
    bytes: &[u8],
    count: usize,
) -> Result<(&[u8], impl Iterator<Item = T>)> {
    let start =
        bytes.len().checked_sub(count.saturating_mul(size_of::<T>())).ok_or(Errno::EINVAL)?;
    let (rest, last) = bytes.split_at(start);
    Ok((rest, last.chunks(size_of::<T>()).flat_map(T::read_from_bytes)))
}
