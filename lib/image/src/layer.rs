//! What the host and the personality agree on in the tar of a layer (OCI image specification, `layer.md`).

pub const WHITEOUT: &[u8] = b".wh.";
pub const OPAQUE: &[u8] = b".wh..wh..opq";
/// Before the name of an extended attribute, in a PAX record's key.
pub const XATTR_PREFIX: &[u8] = b"SCHILY.xattr.";

/// What an entry stands for. Its name tells, unless a program has used `.wh.` in a name. Then our own
/// layers say so in a PAX comment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    File,
    Whiteout,
    Opaque,
}

impl Role {
    pub fn comment(self) -> &'static [u8] {
        match self {
            Self::File => b"bulkhead.v1.role=file",
            Self::Whiteout => b"bulkhead.v1.role=whiteout",
            Self::Opaque => b"bulkhead.v1.role=opaque",
        }
    }

    pub fn from_comment(comment: &[u8]) -> Option<Self> {
        [Self::File, Self::Whiteout, Self::Opaque].into_iter().find(|it| it.comment() == comment)
    }
}

/// The name of an extended attribute, from the way that GNU tar writes it.
pub fn unescape(mut name: &[u8]) -> impl Iterator<Item = u8> {
    core::iter::from_fn(move || {
        let byte;
        (byte, name) = match name {
            [b'%', b'3', b'D', rest @ ..] => (b'=', rest),
            [b'%', b'2', b'5', rest @ ..] => (b'%', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        Some(byte)
    })
}
