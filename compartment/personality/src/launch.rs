//! What the host asks to be run. [`Launch`] gives the layout.

use alloc::vec::Vec;

use bulkhead_abi::launch::{Launch, LaunchFlags, Tmpfs};
use bulkhead_abi::network::Interface;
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
    pub surroundings: Surroundings,
}

/// What only the first process's launch decides.
pub struct Surroundings {
    pub seed: [u8; 32],
    pub host_name: Vec<u8>,
    pub shm_size: u64,
    pub interface: Interface,
    pub tmpfs: Vec<(Vec<u8>, Tmpfs)>,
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
        let options_size = size_of::<Tmpfs>() * launch.tmpfs_count as usize;
        let (rest, options) =
            rest.split_at(rest.len().checked_sub(options_size).ok_or(Errno::EINVAL)?);
        let mut strings = rest.split(|&byte| byte == 0);
        let mut next = || strings.next().ok_or(Errno::EINVAL);
        let (host_name, working_directory) = (next()?.to_vec(), next()?.to_vec());
        let mut arguments = Arguments::default();
        (0..launch.argument_count).try_for_each(|_| arguments.arguments.push(next()?))?;
        (0..launch.environment_count).try_for_each(|_| arguments.environment.push(next()?))?;
        let options = options.chunks(size_of::<Tmpfs>()).flat_map(Tmpfs::read_from_bytes);
        let tmpfs =
            options.map(|options| Ok((next()?.to_vec(), options))).collect::<Result<_>>()?;
        let mut credentials = Credentials::new(launch.uid, launch.gid, groups);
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
        };
        Ok(Command {
            flags: launch.flags,
            terminal_size: launch.terminal_size,
            credentials,
            working_directory,
            arguments,
            surroundings,
        })
    }
}
