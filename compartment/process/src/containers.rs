//! The containers' tables, and how a pod's members come and go. One lock covers all of them.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use bulkhead_abi::call::Handle;
use bulkhead_base::container::MAX_CONTAINERS;
use bulkhead_base::{Container, Errno, Mutex, MutexGuard, Result};

use crate::Process;
use crate::life::Life;
use crate::table::{Member, Table};

static TABLES: Mutex<Tables> = Mutex::new(Tables {
    first: Table::new(Life::NEW),
    further: BTreeMap::new(),
    vacant: Table::new(Life::CLOSED),
    last_number: 0,
});

pub(crate) struct Tables {
    first: Table,
    further: BTreeMap<u16, Table>,
    /// Stands for that of any container that has gone, and stays empty.
    vacant: Table,
    /// Numbers go round, so that what outlives a container does not soon name another.
    last_number: u16,
}

pub struct LockedTable {
    tables: MutexGuard<'static, Tables>,
    numbering: u16,
}

#[inline]
pub fn lock_of(container: Container) -> LockedTable {
    LockedTable { tables: TABLES.lock(), numbering: container.numbering }
}

pub(crate) fn lock_all() -> MutexGuard<'static, Tables> {
    TABLES.lock()
}

/// In every container.
pub fn all_processes() -> Vec<Arc<Process>> {
    lock_all().processes().cloned().collect()
}

impl Tables {
    #[inline]
    pub fn get(&self, numbering: u16) -> &Table {
        if numbering == 0 { &self.first } else { self.get_further(numbering) }
    }

    #[inline]
    fn get_mut(&mut self, numbering: u16) -> &mut Table {
        if numbering == 0 { &mut self.first } else { self.get_further_mut(numbering) }
    }

    #[inline(never)]
    fn get_further(&self, numbering: u16) -> &Table {
        self.further.get(&numbering).unwrap_or(&self.vacant)
    }

    #[inline(never)]
    fn get_further_mut(&mut self, numbering: u16) -> &mut Table {
        self.further.get_mut(&numbering).unwrap_or(&mut self.vacant)
    }

    pub fn processes(&self) -> impl Iterator<Item = &Arc<Process>> {
        let tables = [&self.first].into_iter().chain(self.further.values());
        tables.flat_map(Table::members).map(Member::process)
    }
}

impl Deref for LockedTable {
    type Target = Table;

    #[inline]
    fn deref(&self) -> &Table {
        self.tables.get(self.numbering)
    }
}

impl DerefMut for LockedTable {
    #[inline]
    fn deref_mut(&mut self) -> &mut Table {
        self.tables.get_mut(self.numbering)
    }
}

/// The caller keeps the Budget's handle open until the container has been retired.
pub fn open_container(budget: Handle, shares_processes: bool) -> Result<Container> {
    let tables = &mut *lock_all();
    let is_free = |number: &u16| {
        !tables.further.contains_key(number) && !tables.first.lodgers.contains_key(number)
    };
    let mut in_turn = (tables.last_number + 1..MAX_CONTAINERS).chain(1..=tables.last_number);
    let number = in_turn.find(is_free).ok_or(Errno::EAGAIN)?;
    tables.last_number = number;
    if shares_processes {
        tables.first.lodgers.insert(number, Life::NEW);
    } else {
        tables.further.insert(number, Table::new(Life::NEW));
    }
    Ok(Container { number, numbering: if shares_processes { 0 } else { number }, budget })
}

/// Kills its processes, and lets no more start.
pub fn close_container(container: Container) {
    lock_of(container).close(container);
}

/// For one that has been closed. Returns false, and does nothing, while any of its threads is left.
pub fn retire_container(container: Container) -> bool {
    let mut tables = lock_all();
    if tables.get(container.numbering).life_of(container).is_some_and(Life::has_threads) {
        return false;
    }
    let left =
        (tables.further.remove(&container.number), tables.first.lodgers.remove(&container.number));
    // Dropping those may close files.
    drop(tables);
    drop(left);
    true
}
