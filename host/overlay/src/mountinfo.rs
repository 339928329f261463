//! What `/proc/self/mountinfo` says of an overlay mount (proc_pid_mountinfo(5)).

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The folders are named as they were given to `mount`, from a working directory that is not known.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct OverlayMount {
    /// The top one comes first.
    pub lowers: Vec<PathBuf>,
    pub upper: Option<PathBuf>,
    pub read_only: bool,
}

/// Gives `None` unless the mount is the whole of an overlay, has no mount on it, and shows just what
/// its layers hold.
pub fn find(table: &[u8], id: u64) -> Option<OverlayMount> {
    let (id, mut found) = (id.to_string().into_bytes(), None);
    for line in split(table, b'\n') {
        match split(line, b' ').collect::<Vec<_>>()[..] {
            [own, _, _, b"/", _, flags, .., b"-", b"overlay", _, options] if own == id => {
                found = Some(parse(flags, options)?);
            }
            [_, parent, ..] if parent == id => return None,
            _ => {}
        }
    }
    found
}

fn parse(flags: &[u8], options: &[u8]) -> Option<OverlayMount> {
    let mut mount = OverlayMount::default();
    for option in split(flags, b',').chain(split(options, b',')) {
        let mut parts = option.splitn(2, |&byte| byte == b'=');
        let (key, value) = (parts.next()?, decode(parts.next().unwrap_or_default()));
        match key {
            b"ro" => mount.read_only = true,
            b"lowerdir" => mount.lowers = unescape(&value, Some(b':')),
            b"lowerdir+" => mount.lowers.push(OsString::from_vec(value).into()),
            b"upperdir" => mount.upper = unescape(&value, None).pop(),
            b"datadir+" | b"userxattr" | b"idmapped" => return None,
            _ => {}
        }
    }
    // Layers that hold only data come after `::`.
    let has_data_layers = mount.lowers.iter().any(|lower| lower.as_os_str().is_empty());
    (!mount.lowers.is_empty() && !has_data_layers).then_some(mount)
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |&byte| byte == separator)
}

/// The table has a backslash and three octal digits for each byte that would break it up.
fn decode(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    loop {
        let byte;
        (byte, text) = match *text {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ref rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, ref rest @ ..] => (byte, rest),
            [] => return plain,
        };
        plain.push(byte);
    }
}

/// In overlayfs's own options, a backslash makes the next byte an ordinary one.
fn unescape(text: &[u8], separator: Option<u8>) -> Vec<PathBuf> {
    let (mut paths, mut path, mut bytes) = (Vec::new(), Vec::new(), text.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => path.extend(bytes.next()),
            _ if Some(byte) == separator => paths.push(std::mem::take(&mut path)),
            _ => path.push(byte),
        }
    }
    paths.into_iter().chain([path]).map(|path| OsString::from_vec(path).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(options: &str) -> Option<OverlayMount> {
        let line = format!("7 1 0:40 / /m rw,relatime shared:3 - overlay overlay rw,{options}\n");
        find(line.as_bytes(), 7)
    }

    #[test]
    fn folders_come_out_as_they_were_given() {
        let mount = with(r"lowerdir=/a\040b:l/c\134:d,upperdir=/u\134\054v,workdir=/w").unwrap();
        assert_eq!(mount.lowers, ["/a b", "l/c:d"].map(PathBuf::from));
        assert_eq!((mount.upper, mount.read_only), (Some("/u,v".into()), false));
        let mount = with("lowerdir+=/a:b,lowerdir+=/c,ro").unwrap();
        assert_eq!(mount.lowers, ["/a:b", "/c"].map(PathBuf::from));
        assert_eq!((mount.upper, mount.read_only), (None, true));
    }

    #[test]
    fn a_mount_that_shows_something_else_than_its_layers_is_passed_over() {
        for options in ["lowerdir=/a::/b", "lowerdir+=/a,datadir+=/b", "lowerdir=/a:/b,userxattr"] {
            assert_eq!(with(options), None, "{options}");
        }
        let whole = "7 1 0:40 / /m rw - overlay overlay rw,lowerdir=/a:/b\n";
        assert!(find(whole.as_bytes(), 7).is_some());
        assert_eq!(find(whole.replace(" / ", " /part ").as_bytes(), 7), None);
        let covered = format!("{whole}8 7 0:41 / /m/tmp rw - tmpfs tmpfs rw\n");
        assert_eq!(find(covered.as_bytes(), 7), None);
    }
}
