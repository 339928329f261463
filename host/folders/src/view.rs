//! What the compartment is shown of a file's owner, mode and type, and the form that is stored.

use rustix::fs::FileType;

use crate::host::{PERMISSIONS, Status};

const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub uid: u32,
    pub gid: u32,
    pub kind: FileType,
    pub permissions: u32,
    pub device: u32,
}

impl View {
    pub fn truth(status: &Status) -> Self {
        let &Status { uid, gid, kind, permissions, device, .. } = status;
        Self { uid, gid, kind, permissions, device }
    }

    pub fn new(status: &Status, record: Option<Record>) -> Self {
        let truth = Self::truth(status);
        let Some(Record { mut view, host_permissions }) = record else { return truth };
        // The host has used chmod since.
        if host_permissions != truth.permissions {
            view.permissions = truth.permissions;
        }
        if !(can_stand_in(status) && needs_stand_in(view.kind)) {
            (view.kind, view.device) = (truth.kind, truth.device);
        }
        view
    }

    pub fn mode(&self) -> u32 {
        self.kind.as_raw_mode() | self.permissions
    }
}

/// Whether the host gets an empty regular file in place of such a node.
pub fn needs_stand_in(kind: FileType) -> bool {
    use FileType::{BlockDevice, CharacterDevice, Fifo, Socket};
    matches!(kind, BlockDevice | CharacterDevice | Fifo | Socket)
}

pub fn can_stand_in(status: &Status) -> bool {
    status.kind == FileType::RegularFile && status.size == 0
}

#[derive(Clone, Copy)]
pub struct Record {
    pub view: View,
    /// The real ones, when this was stored.
    pub host_permissions: u32,
}

impl Record {
    /// More than any record takes.
    pub const ROOM: usize = 64;

    pub fn encode(&self) -> String {
        let View { uid, gid, device, .. } = self.view;
        format!("{VERSION} {uid} {gid} {:o} {device} {:o}", self.view.mode(), self.host_permissions)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(bytes).ok()?.split(' ');
        let mut next = |radix| u32::from_str_radix(fields.next()?, radix).ok();
        if next(10)? != VERSION {
            return None;
        }
        let (uid, gid, mode, device) = (next(10)?, next(10)?, next(8)?, next(10)?);
        let (kind, permissions) = (FileType::from_raw_mode(mode), mode & PERMISSIONS);
        let view = View { uid, gid, kind, permissions, device };
        Some(Self { view, host_permissions: next(8)? })
    }
}
