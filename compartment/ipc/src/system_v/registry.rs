//! The objects of one kind, by key and by id.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use bulkhead_base::{Credentials, Errno, Mutex, MutexGuard, Result, WaitQueue};

use super::permissions::READ;
use super::{GetFlags, IPC_CREAT, IPC_EXCL, IPC_PRIVATE, Permissions, now};

/// An id has its object's index in these low bits, and above them a count that tells the objects
/// of one index apart.
const INDEX_BITS: u32 = 15;

pub struct Object<T> {
    pub id: i32,
    state: Mutex<State<T>>,
    /// Woken when it is removed, too.
    pub changed: WaitQueue,
}

pub struct State<T> {
    pub permissions: Permissions,
    pub changed_at: u64,
    is_removed: bool,
    body: T,
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

impl<T> DerefMut for State<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.body
    }
}

pub type Locked<'a, T> = MutexGuard<'a, State<T>>;

impl<T> Object<T> {
    pub fn lock(&self) -> Result<Locked<'_, T>> {
        Some(self.state.lock()).filter(|state| !state.is_removed).ok_or(Errno::EIDRM)
    }

    pub fn lock_for(&self, who: &Credentials, access: u32) -> Result<Locked<'_, T>> {
        let state = self.lock()?;
        state.permissions.check_access(who, access).map(|()| state)
    }

    pub fn lock_as_owner(&self, who: &Credentials) -> Result<Locked<'_, T>> {
        let state = self.lock()?;
        state.permissions.check_control(who).map(|()| state)
    }
}

impl<T> State<T> {
    pub fn set_permissions(&mut self, wanted: &Permissions) -> Result<()> {
        self.permissions.take_from(wanted).map(|()| self.changed_at = now())
    }
}

/// The three ways in which a program asks for an object's status.
#[derive(Clone, Copy)]
pub enum Query {
    ById,
    ByIndex,
    /// It needs no permission, since `/proc` shows the same.
    AnyByIndex,
}

pub struct Registry<T> {
    limit: usize,
    table: Mutex<Table<T>>,
}

struct Table<T> {
    /// Each with its key. The last is never empty.
    slots: Vec<Option<(i32, Arc<Object<T>>)>>,
    /// No slot before this one is empty.
    first_free: usize,
    /// It moves on with each removal, so that a stale id finds nothing.
    sequence: u16,
}

fn index_of(id: i32) -> usize {
    id as usize % (1 << INDEX_BITS)
}

impl<T> Registry<T> {
    pub const fn new(limit: usize) -> Self {
        assert!(limit <= 1 << INDEX_BITS);
        Self { limit, table: Mutex::new(Table { slots: Vec::new(), first_free: 0, sequence: 0 }) }
    }

    /// Returns the id of the object with that key, if it `suits`, or else of one that it has made.
    pub fn get(
        &self,
        who: &Credentials,
        key: i32,
        GetFlags(flags): GetFlags,
        suits: impl FnOnce(&T) -> bool,
        make: impl FnOnce(i32) -> Result<T>,
    ) -> Result<u32> {
        let table = &mut *self.table.lock();
        if key != IPC_PRIVATE {
            match table.slots.iter().flatten().find(|slot| slot.0 == key) {
                Some(_) if flags & (IPC_CREAT | IPC_EXCL) == IPC_CREAT | IPC_EXCL => {
                    return Err(Errno::EEXIST);
                }
                Some((_, object)) if !suits(&object.lock()?.body) => return Err(Errno::EINVAL),
                Some((_, object)) => return object.lock_for(who, flags).map(|_| object.id as u32),
                None if flags & IPC_CREAT == 0 => return Err(Errno::ENOENT),
                None => {}
            }
        }
        let taken = table.slots.iter().skip(table.first_free).take_while(|slot| slot.is_some());
        let index = table.first_free + taken.count();
        let id = i32::from(table.sequence) << INDEX_BITS | index as i32;
        let body = make(id)?;
        if index >= self.limit {
            return Err(Errno::ENOSPC);
        }
        if index == table.slots.len() {
            table.slots.try_reserve(1)?;
            table.slots.push(None);
        }
        let permissions = Permissions::new(key, flags, table.sequence, who);
        let state = Mutex::new(State { permissions, changed_at: now(), is_removed: false, body });
        table.slots[index] = Some((key, Arc::new(Object { id, state, changed: WaitQueue::new() })));
        table.first_free = index + 1;
        Ok(id as u32)
    }

    fn at(&self, index: usize) -> Option<Arc<Object<T>>> {
        Some(self.table.lock().slots.get(index)?.as_ref()?.1.clone())
    }

    pub fn find(&self, id: i32) -> Result<Arc<Object<T>>> {
        self.at(index_of(id)).filter(|object| object.id == id).ok_or(Errno::EINVAL)
    }

    /// Also gives what the call returns.
    pub fn query(
        &self,
        who: &Credentials,
        number: i32,
        how: Query,
    ) -> Result<(Arc<Object<T>>, u32)> {
        let object = match how {
            Query::ById => self.find(number)?,
            _ => self.at(index_of(number)).ok_or(Errno::EINVAL)?,
        };
        drop(object.lock_for(who, if matches!(how, Query::AnyByIndex) { 0 } else { READ })?);
        let result = if matches!(how, Query::ById) { 0 } else { object.id as u32 };
        Ok((object, result))
    }

    /// What the commands that describe the whole registry return.
    pub fn highest_index(&self) -> u32 {
        self.table.lock().slots.len().saturating_sub(1) as u32
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<Object<T>>> {
        (0..=self.highest_index() as usize).filter_map(|index| self.at(index))
    }

    /// Leaves the object with its id alone.
    pub fn forget_key(&self, object: &Object<T>) {
        let mut table = self.table.lock();
        let slot = table.slots.get_mut(index_of(object.id)).and_then(Option::as_mut);
        if let Some((key, _)) = slot.filter(|slot| slot.1.id == object.id) {
            (*key, object.state.lock().permissions.key) = (IPC_PRIVATE, IPC_PRIVATE);
        }
    }

    /// `last_act` sees it just before nobody else can.
    pub fn remove(&self, object: &Object<T>, last_act: impl FnOnce(&mut T)) -> Result<()> {
        let (mut table, index) = (self.table.lock(), index_of(object.id));
        let mut state = object.lock()?;
        last_act(&mut state);
        (state.is_removed, table.slots[index]) = (true, None);
        while table.slots.pop_if(|slot| slot.is_none()).is_some() {}
        table.first_free = table.first_free.min(index).min(table.slots.len());
        table.sequence = table.sequence.wrapping_add(1);
        drop((state, table));
        object.changed.wake_all();
        Ok(())
    }
}
