//! Changing a served node's attributes, and its extended ones. The caller has checked its rights.

use alloc::vec::Vec;

use bulkhead_abi::fuse::{Count, Fields, Operation, SetAttributes, SetXattr};
use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{CAP_FSETID, XATTR_LIST_MAX, XATTR_SIZE_MAX};

use super::connection::{Moment, or_if_missing};
use super::{Message, Served};
use crate::node::Node;
use crate::{NewTime, XattrFlags};

impl Node {
    fn ask_to_set(&self, change: &SetAttributes) -> Result<()> {
        let served = self.served().ok_or(Errno::EINVAL)?;
        let asked = served.connection.now();
        let answer = served.connection.ask(served.message(Operation::SetAttributes).with(change));
        // An answer that was asked for meanwhile may be from before the change.
        self.adopt_described(&answer?, Moment { serial: served.connection.next_serial(), ..asked });
        served.note_change();
        Ok(())
    }

    pub fn set_served_mode(&self, permissions: u32) -> Result<()> {
        let mode = self.mode() & !0o7777 | permissions;
        self.ask_to_set(&SetAttributes { fields: Fields::MODE, mode, ..SetAttributes::default() })
    }

    /// The mode changes with them, if it differs.
    pub fn set_served_owner(&self, uid: Option<u32>, gid: Option<u32>, mode: u32) -> Result<()> {
        let mut fields = Fields::empty();
        fields.set(Fields::UID, uid.is_some());
        fields.set(Fields::GID, gid.is_some());
        fields.set(Fields::MODE, mode != self.mode());
        let (uid, gid) = (uid.unwrap_or(0), gid.unwrap_or(0));
        self.ask_to_set(&SetAttributes { fields, mode, uid, gid, ..SetAttributes::default() })
    }

    pub fn set_served_times(&self, accessed: NewTime, modified: NewTime) -> Result<()> {
        let mut change = SetAttributes::default();
        let times = [
            (accessed, Fields::ACCESSED, Fields::ACCESSED_NOW),
            (modified, Fields::MODIFIED, Fields::MODIFIED_NOW),
        ];
        for (which, (time, given, now)) in times.into_iter().enumerate() {
            match time {
                NewTime::Unchanged => {}
                NewTime::Now => change.fields |= given | now,
                NewTime::At(time) => {
                    change.fields |= given;
                    (change.seconds[which], change.nanoseconds[which]) =
                        (time.seconds, time.nanoseconds);
                }
            }
        }
        self.ask_to_set(&change)
    }

    pub fn resize_served(&self, who: &Credentials, size: u64, handle: Option<u64>) -> Result<()> {
        let served = self.served().ok_or(Errno::EINVAL)?;
        let mut fields = Fields::SIZE;
        fields.set(Fields::HANDLE, handle.is_some());
        let change =
            SetAttributes { fields, size, handle: handle.unwrap_or(0), ..SetAttributes::default() };
        self.drop_served_privileges(who)?;
        let mirror = served.mirror.lock();
        match mirror.upgrade() {
            Some(mirror) => mirror.lock().resize(size, || self.ask_to_set(&change)),
            None => self.ask_to_set(&change),
        }
    }

    /// Comes before every change to a regular file's contents.
    pub(super) fn drop_served_privileges(&self, who: &Credentials) -> Result<()> {
        let mode = self.mode_without_set_ids(who);
        if mode == self.mode() || who.is_capable(CAP_FSETID) {
            return Ok(());
        }
        self.set_served_mode(mode & 0o7777)
    }
}

impl Served {
    /// Most are small, and need no room for the largest.
    fn ask_for_xattrs(&self, operation: Operation, rest: &[u8], most: u32) -> Result<Vec<u8>> {
        let ask = |count| {
            let message = self.message(operation).with(&Count { count, unused: 0 }).with(rest);
            self.connection.ask_for_bytes(message, count as usize)
        };
        let answer =
            ask(1024).or_else(|errno| if errno == Errno::ERANGE { ask(most) } else { Err(errno) });
        or_if_missing(answer, Err(Errno::EOPNOTSUPP))
    }

    pub fn xattr(&self, name: &[u8]) -> Result<Vec<u8>> {
        self.ask_for_xattrs(Operation::GetXattr, &[name, b"\0"].concat(), XATTR_SIZE_MAX)
    }

    pub fn xattr_names(&self) -> Result<Vec<u8>> {
        self.ask_for_xattrs(Operation::ListXattrs, b"", XATTR_LIST_MAX)
    }

    pub fn set_xattr(&self, name: &[u8], value: &[u8], flags: XattrFlags) -> Result<()> {
        let set = SetXattr { size: value.len() as u32, flags: flags.bits() };
        self.change_xattr(self.message(Operation::SetXattr).with(&set).with_name(name).with(value))
    }

    pub fn remove_xattr(&self, name: &[u8]) -> Result<()> {
        self.change_xattr(self.message(Operation::RemoveXattr).with_name(name))
    }

    fn change_xattr(&self, message: Message) -> Result<()> {
        let result = self.connection.ask(message);
        self.note_change();
        or_if_missing(result, Err(Errno::EOPNOTSUPP))
    }
}
