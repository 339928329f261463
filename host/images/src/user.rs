//! Docker's `USER`, resolved against an image's own `/etc/passwd` and `/etc/group`.

use bulkhead_image::{Image, Inode};

use crate::Quoted;
use crate::limits::{MAX_ACCOUNT_FILE, MAX_SYMLINKS};

/// Docker refuses larger numbers.
const MAX_ID: u32 = i32::MAX as u32;

/// Linux's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65536;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// The supplementary groups. As in Docker, `gid` is the first.
    pub groups: Vec<u32>,
    pub home: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UserError {
    #[error("unable to find user {0} in the image's /etc/passwd; give a numeric ID instead")]
    NoSuchUser(Quoted),
    #[error("unable to find group {0} in the image's /etc/group; give a numeric ID instead")]
    NoSuchGroup(Quoted),
    #[error("{0} is out of range; user and group IDs run from 0 to {MAX_ID}")]
    OutOfRange(Quoted),
    #[error("the image's {0} has more than {MAX_ACCOUNT_FILE} bytes; rebuild it with less")]
    FileTooLarge(&'static str),
    #[error("the user is in more than {MAX_GROUPS} groups; name one, as in USER:GROUP")]
    TooManyGroups,
}

pub(crate) fn resolve(image: Image<'_>, spec: &str) -> Result<User, UserError> {
    let read = |path: &'static str| {
        let contents = find(image, path).and_then(|file| file.data()).unwrap_or_default();
        if contents.len() > MAX_ACCOUNT_FILE {
            return Err(UserError::FileTooLarge(path));
        }
        Ok(String::from_utf8_lossy(contents))
    };
    resolve_user(&read("/etc/passwd")?, &read("/etc/group")?, spec)
}

/// As [`StoredImage::user`](crate::StoredImage::user), given the text of the two files.
pub fn resolve_user(passwd: &str, group_file: &str, spec: &str) -> Result<User, UserError> {
    let (user, group) = spec.split_once(':').unwrap_or((spec, ""));

    // A number is always an ID, even if some account has it for a name.
    let uid = if user.is_empty() { Some(0) } else { parse_id(user)? };
    let account = accounts(passwd).find(|it| uid.map_or(it.name == user, |uid| it.uid == uid));
    let account = match (account, uid) {
        (Some(account), _) => account,
        (None, Some(uid)) => Account { name: "", uid, gid: 0, home: "" },
        (None, None) => return Err(UserError::NoSuchUser(Quoted::new(user))),
    };

    let gid = match parse_id(group)? {
        Some(gid) => gid,
        None if group.is_empty() => account.gid,
        None => {
            let found = groups(group_file).find(|it| it.name == group);
            found.ok_or_else(|| UserError::NoSuchGroup(Quoted::new(group)))?.gid
        }
    };

    // Naming a group leaves the user in that group alone.
    let mut others = Vec::new();
    if group.is_empty() && !account.name.is_empty() {
        let joined = |it: &Group| it.gid != gid && it.members.split(',').any(|m| m == account.name);
        others.extend(groups(group_file).filter(joined).map(|it| it.gid));
        others.sort_unstable();
        others.dedup();
    }
    if others.len() >= MAX_GROUPS {
        return Err(UserError::TooManyGroups);
    }
    let home = if account.home.is_empty() { "/" } else { account.home }.to_owned();
    Ok(User { uid: account.uid, gid, groups: [vec![gid], others].concat(), home })
}

/// Gives `None` for a name.
fn parse_id(text: &str) -> Result<Option<u32>, UserError> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    id_field(text).map(Some).ok_or_else(|| UserError::OutOfRange(Quoted::new(text)))
}

fn id_field(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id <= MAX_ID)
}

struct Account<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
}

struct Group<'a> {
    name: &'a str,
    gid: u32,
    members: &'a str,
}

fn accounts(passwd: &str) -> impl Iterator<Item = Account<'_>> {
    records(passwd).filter_map(|[name, _, uid, gid, _, home]| {
        Some(Account { name, uid: id_field(uid)?, gid: id_field(gid)?, home })
    })
}

fn groups(file: &str) -> impl Iterator<Item = Group<'_>> {
    records(file)
        .filter_map(|[name, _, gid, members]| Some(Group { name, gid: id_field(gid)?, members }))
}

/// The first fields of each line; missing ones are empty. A line with a NUL is left out, since its
/// fields could not be passed to a program.
fn records<const FIELDS: usize>(file: &str) -> impl Iterator<Item = [&str; FIELDS]> {
    let lines = file.lines().map(str::trim);
    lines.filter(|line| !line.starts_with('#') && !line.contains('\0')).map(|line| {
        let mut fields = line.split(':');
        std::array::from_fn(|_| fields.next().unwrap_or_default())
    })
}

/// Follows symbolic links, inside the image.
pub(crate) fn find<'a>(image: Image<'a>, path: &'a str) -> Option<Inode<'a>> {
    let reversed = |path: &'a [u8]| path.rsplit(|&byte| byte == b'/');
    let mut pending: Vec<_> = reversed(path.as_bytes()).collect();
    let mut current = image.root();
    let mut links_left = MAX_SYMLINKS;
    while let Some(name) = pending.pop() {
        let next = match name {
            b"" | b"." => continue,
            b".." => image.inode(current.directory()?.parent())?,
            _ => image.inode(current.lookup(name)?.inode)?,
        };
        let Some(target) = next.symlink_target() else {
            current = next;
            continue;
        };
        links_left = links_left.checked_sub(1)?;
        pending.extend(reversed(target));
        if target.starts_with(b"/") {
            current = image.root();
        }
    }
    Some(current)
}
