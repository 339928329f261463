//! Paths from archives.

use crate::EntryError;
use crate::limits::MAX_PATH;

/// The names along a path, with `.` and `..` worked out by their text alone, as Docker does. A
/// leading slash means the archive's root.
pub(crate) fn clean(path: &[u8]) -> Result<Vec<&[u8]>, EntryError> {
    if path.len() > MAX_PATH {
        return Err(EntryError::PathTooLong);
    }
    let mut names = Vec::new();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop().ok_or(EntryError::Escapes)?),
            _ => names.push(name),
        }
    }
    Ok(names)
}
