//! Removing what a layer hides. A mount point stays, and so do the directories above it.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Child, DirFd, Location, Scope};

use crate::format::push;

/// Removes a name from the working directory, with all beneath it.
pub fn remove_tree(caller: &Caller, name: &[u8]) -> Result<()> {
    match caller.unlink(DirFd::CWD, name) {
        Err(Errno::EISDIR) => {}
        Err(Errno::ENOENT) => return Ok(()),
        result => return result,
    }
    let here = caller.view.working_directory();
    caller.change_directory(name)?;
    remove_contents(caller, &[])?;
    caller.set_working_directory(here)?;
    remove_emptied(caller, name)
}

/// Empties the working directory, but for some of its names.
pub fn remove_contents(caller: &Caller, spared: &[&[u8]]) -> Result<()> {
    let (mut above, mut position) = (Vec::<(Location, Child)>::new(), 0);
    loop {
        caller.check_not_killed()?;
        let here = caller.view.working_directory();
        let Some(mut child) = here.next_child(&caller.view, position, Scope::All)? else {
            let Some((parent, emptied)) = above.pop() else { return Ok(()) };
            caller.set_working_directory(parent)?;
            remove_emptied(caller, emptied.name())?;
            position = emptied.next_position;
            continue;
        };
        position = child.next_position;
        if child.location.take().is_none() || above.is_empty() && spared.contains(&child.name()) {
            continue;
        }
        match caller.unlink(DirFd::CWD, child.name()) {
            Err(Errno::EISDIR) => {
                caller.change_directory(child.name())?;
                push(&mut above, (here, child))?;
                position = 0;
            }
            result => result?,
        }
    }
}

fn remove_emptied(caller: &Caller, name: &[u8]) -> Result<()> {
    match caller.remove_directory(DirFd::CWD, name) {
        Err(Errno::EBUSY | Errno::ENOTEMPTY) => Ok(()),
        result => result,
    }
}
