//! Following a path, as path_resolution(7) describes. A walk holds one directory's lock at a time,
//! never recurses, and allocates only for a new dentry or for links nested three deep.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};

use super::{Confinement, Dentry, Location};
use crate::bytes::Bytes;
use crate::node::Body;
use crate::{AtFlags, Caller, DirFd, Fd};

const MAX_LINKS: u32 = 40;

pub(super) struct Walk<'a> {
    caller: &'a Caller,
    pub at: Location,
    links_followed: u32,
    confinement: Option<&'a Confinement>,
}

/// A path's last component.
#[derive(Clone, Copy)]
pub(super) struct Last<'a> {
    /// Empty if the path is all slashes.
    pub name: &'a [u8],
    pub has_slash: bool,
}

impl Last<'_> {
    /// Whether a directory could hold this name.
    pub fn is_plain(self) -> bool {
        !matches!(self.name, [] | [b'.'] | [b'.', b'.'])
    }
}

#[inline]
fn skip_slashes(mut path: &[u8]) -> &[u8] {
    while let [b'/', rest @ ..] = path {
        path = rest;
    }
    path
}

/// Splits before the first slash.
#[inline]
fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let mut rest = path;
    while let Some((word, after)) = rest.split_first_chunk() {
        // A slash becomes a zero byte, and the lowest of those is the first to borrow.
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'/'));
        let slashes = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if slashes != 0 {
            return path.split_at(path.len() - rest.len() + slashes.trailing_zeros() as usize / 8);
        }
        rest = after;
    }
    let length = rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len());
    path.split_at(path.len() - rest.len() + length)
}

impl<'a> Walk<'a> {
    #[inline]
    pub fn start(caller: &'a Caller, from: DirFd, path: &[u8]) -> Result<Self> {
        let at = match path.first() {
            None => return Err(Errno::ENOENT),
            Some(b'/') => caller.view.root(),
            Some(_) => caller.location_of(from)?,
        };
        Ok(Self { caller, at, links_followed: 0, confinement: None })
    }

    pub fn confined(caller: &'a Caller, confinement: &'a Confinement) -> Self {
        let at = confinement.start.clone();
        Self { caller, at, links_followed: 0, confinement: Some(confinement) }
    }

    /// Goes to what the whole path names.
    #[inline]
    pub fn finish(mut self, path: &[u8], follow: bool) -> Result<Location> {
        let last = self.enter_parent(path)?;
        self.enter_last(last, follow)?;
        Ok(self.at)
    }

    /// Goes to the directory that holds the last component, and checks that it may be searched.
    #[inline]
    pub fn enter_parent<'p>(&mut self, path: &'p [u8]) -> Result<Last<'p>> {
        let mut rest = skip_slashes(path);
        loop {
            let (name, after) = split_name(rest);
            rest = skip_slashes(after);
            if !name.is_empty() {
                self.at.node().check_search(&self.caller.credentials)?;
            }
            if rest.is_empty() {
                return Ok(Last { name, has_slash: !after.is_empty() });
            }
            self.step(name, true)?;
        }
    }

    #[inline]
    fn enter_last(&mut self, last: Last, follow: bool) -> Result<()> {
        self.step(last.name, follow || last.has_slash)?;
        if last.has_slash && !self.at.node().is_directory() { Err(Errno::ENOTDIR) } else { Ok(()) }
    }

    fn step(&mut self, name: &[u8], follow: bool) -> Result<()> {
        match self.step_unless_link(name, follow)? {
            Some(target) => self.follow(target),
            None => Ok(()),
        }
    }

    /// Returns the target, and stays, if the name is that of a symbolic link to follow.
    #[inline(always)]
    fn step_unless_link(&mut self, name: &[u8], follow: bool) -> Result<Option<Bytes>> {
        match name {
            [] | [b'.'] => Ok(None),
            [b'.', b'.'] => {
                match self.confinement {
                    None => self.at.ascend(&self.caller.view.root()),
                    Some(confinement) => confinement.ascend(&mut self.at)?,
                }
                self.cross_mounts().map(|()| None)
            }
            _ => self.enter(self.at.child(self.caller, name)?, follow),
        }
    }

    /// As `step_unless_link`, for a child that has been looked up. For an absolute target it moves
    /// to the root.
    #[inline(always)]
    pub fn enter(&mut self, child: Arc<Dentry>, follow: bool) -> Result<Option<Bytes>> {
        if follow && child.node.is_symlink() {
            return self.start_link(&child);
        }
        self.at.dentry = child;
        self.cross_mounts().map(|()| None)
    }

    #[inline]
    fn cross_mounts(&mut self) -> Result<()> {
        if !self.at.dentry.is_mounted_on() {
            return Ok(());
        }
        self.caller.view.mounts.cross(&mut self.at);
        self.confinement.map_or(Ok(()), |confinement| confinement.check_mount(&self.at))
    }

    #[inline(never)]
    fn start_link(&mut self, link: &Dentry) -> Result<Option<Bytes>> {
        self.links_followed += 1;
        self.confinement.map_or(Ok(()), Confinement::check_link)?;
        match &link.node.body {
            _ if self.links_followed > MAX_LINKS => Err(Errno::ELOOP),
            Body::Magic { target, .. } => {
                self.at = target.clone().ok_or(Errno::ELOOP)?;
                self.confinement.map_or(Ok(()), |rules| rules.check_magic_link(&self.at))?;
                Ok(None)
            }
            Body::Symlink(target) if !target.is_empty() => {
                if target.starts_with(b"/") {
                    self.at = match self.confinement {
                        None => self.caller.view.root(),
                        Some(confinement) => confinement.root()?,
                    };
                }
                Ok(Some(target.clone()))
            }
            _ => Err(Errno::ENOENT),
        }
    }

    /// Walks all of a link's target, and of the links within it.
    #[inline(never)]
    fn follow(&mut self, target: Bytes) -> Result<()> {
        // Each is a target, and how much of it has been walked.
        let (mut current, mut outer, mut further_out) = ((target, 0), None, Vec::new());
        loop {
            let (target, walked) = &mut current;
            if *walked == target.len() {
                let Some(resumed) = outer.take().or_else(|| further_out.pop()) else {
                    return Ok(());
                };
                current = resumed;
                continue;
            }
            let (name, after) = split_name(skip_slashes(&target[*walked..]));
            *walked = target.len() - after.len();
            if !name.is_empty() {
                self.at.node().check_search(&self.caller.credentials)?;
            } else if !self.at.node().is_directory() {
                return Err(Errno::ENOTDIR);
            }
            if let Some(inner) = self.step_unless_link(name, true)? {
                let is_finished = after.is_empty();
                let suspended = core::mem::replace(&mut current, (inner, 0));
                if !is_finished {
                    further_out.extend(outer.replace(suspended));
                }
            }
        }
    }
}

impl Caller {
    /// Of the flags, only `SYMLINK_NOFOLLOW` and `EMPTY_PATH` matter.
    pub fn resolve(&self, from: DirFd, path: &[u8], flags: AtFlags) -> Result<Location> {
        if path.is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.location_of(from);
        }
        Walk::start(self, from, path)?.finish(path, !flags.contains(AtFlags::SYMLINK_NOFOLLOW))
    }

    pub(super) fn resolve_parent<'p>(
        &self,
        from: DirFd,
        path: &'p [u8],
    ) -> Result<(Location, Last<'p>)> {
        let mut walk = Walk::start(self, from, path)?;
        let last = walk.enter_parent(path)?;
        Ok((walk.at, last))
    }

    pub(super) fn location_of(&self, from: DirFd) -> Result<Location> {
        match from {
            DirFd::CWD => Ok(self.view.working_directory()),
            DirFd(number) => Ok(self.descriptors.get_any(Fd(number))?.location().clone()),
        }
    }
}
