//! Sets of semaphores. See semget(2) and semctl(2).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::container::localise;
use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_process::Task;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::operations::{Adjustments, Waiter, dismiss_users};
use super::permissions::{READ, WRITE};
use super::registry::{Object, Query, Registry};
use super::{Command, GetFlags, IPC_INFO, IPC_RMID, IPC_SET, IPC_STAT, Permissions, now};
use crate::{read_array, zeroed};

pub const MOST_SETS: usize = 32_000;
pub const LARGEST_SET: usize = 32_000;
/// In one call.
pub const MOST_OPERATIONS: usize = 500;
pub(super) const HIGHEST_VALUE: u16 = 32_767;

const GETPID: u32 = 11;
const GETVAL: u32 = 12;
const GETALL: u32 = 13;
const GETNCNT: u32 = 14;
const GETZCNT: u32 = 15;
const SETVAL: u32 = 16;
const SETALL: u32 = 17;
const SEM_STAT: u32 = 18;
const SEM_INFO: u32 = 19;
const SEM_STAT_ANY: u32 = 20;

pub(super) static SETS: Registry<Set> = Registry::new(MOST_SETS);

#[derive(Default)]
pub(super) struct Set {
    pub values: Vec<u16>,
    /// For each value, the process that last set it or operated on it.
    pub last_users: Vec<u32>,
    pub operated_at: u64,
    /// In the order in which they came.
    pub waiters: Vec<Arc<Waiter>>,
    pub adjustments: Vec<Adjustments>,
}

/// A `struct semid64_ds`.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct Status {
    pub permissions: Permissions,
    pub operated_at: u64,
    padding: u64,
    pub changed_at: u64,
    more_padding: u64,
    pub count: u64,
    unused: [u64; 2],
}

impl Object<Set> {
    fn status(&self) -> Result<Status> {
        let state = self.lock()?;
        let (permissions, changed_at) = (state.permissions, state.changed_at);
        let (operated_at, count) = (state.operated_at, state.values.len() as u64);
        Ok(Status { permissions, operated_at, changed_at, count, ..Status::default() })
    }

    /// Sets values from the one numbered `first` on. Nobody's exit will undo anything on those.
    fn assign(&self, task: &Task, first: usize, values: &[u16]) -> Result<u32> {
        let mut state = self.lock_for(&task.caller.credentials, WRITE)?;
        let range = first..first.saturating_add(values.len());
        if values.iter().any(|&value| value > HIGHEST_VALUE) {
            return Err(Errno::ERANGE);
        }
        state.values.get_mut(range.clone()).ok_or(Errno::EINVAL)?.copy_from_slice(values);
        state.last_users[range.clone()].fill(task.process().qualified_id());
        state.adjustments.iter_mut().for_each(|owed| owed.amounts[range.clone()].fill(0));
        state.changed_at = now();
        state.serve_waiters();
        Ok(0)
    }
}

pub fn all() -> impl Iterator<Item = (i32, Status)> {
    SETS.all().filter_map(|set| Some((set.id, set.status().ok()?)))
}

pub fn semget(task: &Task, key: i32, count: u32, flags: GetFlags) -> Result<u32> {
    let count = Some(count as usize).filter(|&count| count <= LARGEST_SET).ok_or(Errno::EINVAL)?;
    let make = |_| match count {
        0 => Err(Errno::EINVAL),
        _ => Ok(Set { values: zeroed(count)?, last_users: zeroed(count)?, ..Set::default() }),
    };
    SETS.get(&task.caller.credentials, key, flags, |found| found.values.len() >= count, make)
}

/// `argument` is a value for `SETVAL`, and otherwise an address.
pub fn semctl(
    task: &Task,
    id: i32,
    number: u32,
    Command(command): Command,
    argument: UserAddress,
) -> Result<u32> {
    let (who, number) = (&*task.caller.credentials, number as usize);
    let describe = |how| {
        let (set, result) = SETS.query(who, id, how)?;
        argument.cast().write(&set.status()?).map(|()| result)
    };
    match command {
        _ if id < 0 => Err(Errno::EINVAL),
        IPC_STAT => describe(Query::ById),
        SEM_STAT => describe(Query::ByIndex),
        SEM_STAT_ANY => describe(Query::AnyByIndex),
        IPC_INFO | SEM_INFO => {
            argument.cast().write(&summary(command)).map(|()| SETS.highest_index())
        }
        IPC_SET => {
            let wanted: Status = argument.cast().read()?;
            SETS.find(id)?.lock_as_owner(who)?.set_permissions(&wanted.permissions).map(|()| 0)
        }
        IPC_RMID => {
            let set = SETS.find(id)?;
            drop(set.lock_as_owner(who)?);
            SETS.remove(&set, |set| dismiss_users(id, set)).map(|()| 0)
        }
        GETALL => {
            let set = SETS.find(id)?;
            let values = &set.lock_for(who, READ)?.values;
            argument.slice(values.as_bytes().len())?.write(values.as_bytes()).map(|_| 0)
        }
        GETVAL | GETPID | GETNCNT | GETZCNT => {
            let set = SETS.find(id)?;
            let set = set.lock_for(who, READ)?;
            let value = *set.values.get(number).ok_or(Errno::EINVAL)?;
            Ok(match command {
                GETVAL => value.into(),
                GETPID => localise(set.last_users[number]),
                _ => set.count_waiters(number, command == GETZCNT),
            })
        }
        SETVAL => {
            let value = u16::try_from(argument.0 as i32).map_err(|_| Errno::ERANGE)?;
            SETS.find(id)?.assign(task, number, &[value])
        }
        SETALL => {
            let set = SETS.find(id)?;
            let count = set.lock_for(who, WRITE)?.values.len();
            set.assign(task, 0, &read_array(argument, count)?)
        }
        _ => Err(Errno::EINVAL),
    }
}

/// A `struct seminfo`. `SEM_INFO` puts what is in use in two fields that otherwise limit nothing.
fn summary(command: u32) -> [u32; 10] {
    const UNDO_SIZE: usize = 20;
    let (most, highest) = (MOST_SETS * LARGEST_SET, usize::from(HIGHEST_VALUE));
    let (sets, semaphores) = match command {
        IPC_INFO => (UNDO_SIZE, highest),
        _ => all().fold((0, 0), |(sets, sum), (_, status)| (sets + 1, sum + status.count as usize)),
    };
    [
        most,
        MOST_SETS,
        most,
        most,
        LARGEST_SET,
        MOST_OPERATIONS,
        MOST_OPERATIONS,
        sets,
        highest,
        semaphores,
    ]
    .map(|field| field as u32)
}
