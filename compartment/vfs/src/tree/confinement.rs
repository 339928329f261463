//! What a path may lead through. See the `RESOLVE_` flags in openat2(2).

use bulkhead_base::{Errno, Result};

use super::Location;
use crate::{Caller, DirFd, ResolveFlags};

pub(super) struct Confinement {
    flags: ResolveFlags,
    /// Where the walk starts.
    pub(super) start: Location,
    /// What `/` means.
    root: Location,
}

impl Confinement {
    pub fn new(caller: &Caller, from: DirFd, path: &[u8], flags: ResolveFlags) -> Result<Self> {
        let start = match path.first() {
            None => return Err(Errno::ENOENT),
            Some(b'/') if flags.contains(ResolveFlags::BENEATH) => return Err(Errno::EXDEV),
            Some(b'/') if !flags.contains(ResolveFlags::IN_ROOT) => caller.view.root(),
            Some(_) => caller.location_of(from)?,
        };
        let is_scoped = flags.intersects(ResolveFlags::SCOPES);
        let root = if is_scoped { start.clone() } else { caller.view.root() };
        Ok(Self { flags, start, root })
    }

    fn forbid(&self, flags: ResolveFlags, errno: Errno) -> Result<()> {
        if self.flags.intersects(flags) { Err(errno) } else { Ok(()) }
    }

    pub(super) fn check_mount(&self, at: &Location) -> Result<()> {
        if at.shares_mount_with(&self.start) {
            return Ok(());
        }
        self.forbid(ResolveFlags::NO_XDEV, Errno::EXDEV)
    }

    pub(super) fn ascend(&self, at: &mut Location) -> Result<()> {
        if *at == self.root {
            return self.forbid(ResolveFlags::BENEATH, Errno::EXDEV);
        }
        at.ascend(&self.root);
        // A rename may have carried the walk out of the root meanwhile.
        if self.flags.intersects(ResolveFlags::SCOPES) && !at.lies_under(&self.root) {
            return Err(Errno::EAGAIN);
        }
        self.check_mount(at)
    }

    pub(super) fn check_link(&self) -> Result<()> {
        self.forbid(ResolveFlags::NO_SYMLINKS, Errno::ELOOP)
    }

    pub(super) fn check_magic_link(&self, target: &Location) -> Result<()> {
        self.forbid(ResolveFlags::NO_MAGICLINKS, Errno::ELOOP)?;
        self.forbid(ResolveFlags::SCOPES, Errno::EXDEV)?;
        self.check_mount(target)
    }

    /// Where a link with an absolute target leads on from.
    pub(super) fn root(&self) -> Result<Location> {
        self.forbid(ResolveFlags::BENEATH, Errno::EXDEV)?;
        self.check_mount(&self.root).map(|()| self.root.clone())
    }
}

impl Location {
    fn lies_under(&self, root: &Location) -> bool {
        let mut at = self.clone();
        while at != *root {
            let below = at.clone();
            at.ascend(root);
            if at == below {
                return false;
            }
        }
        true
    }
}
