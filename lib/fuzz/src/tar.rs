//! Tars whose checksums are right, and whose entries, extensions and numbers may not be.

use crate::Case;

const BLOCK: usize = 512;

/// Paths and links' targets are made of these alone, so a test knows all that they could reach.
const NAMES: [&str; 7] = ["a", "a", "b", "c", "kept", "out", "secret"];
const ODD_NAMES: [&str; 8] =
    [".", "..", "outside", ".wh.a", ".wh.out", ".wh.secret", ".wh...", ".wh..wh..opq"];

pub fn archive(case: &mut Case) -> Vec<u8> {
    let mut tar = Vec::new();
    (0..case.usize(1..8)).for_each(|_| add_entry(case, &mut tar));
    tar.extend([0; 2 * BLOCK]);
    if case.one_in(20) {
        tar.truncate(case.usize(..tar.len()));
    }
    tar
}

fn path(case: &mut Case) -> String {
    let depth = case.pick(&[1, 1, 1, 1, 2, 2, 3]);
    let name = |_| match case.u8(..60) {
        0 => "n".repeat(case.pick(&[99, 255, 256, 4096])),
        1..8 => case.pick(&ODD_NAMES).to_owned(),
        _ => case.pick(&NAMES).to_owned(),
    };
    (0..depth).map(name).collect::<Vec<_>>().join("/")
}

fn number(case: &mut Case, usual: u64) -> u64 {
    if case.one_in(80) { case.edge() } else { usual }
}

fn record(key: &str, value: &str) -> String {
    let rest = key.len() + value.len() + 3;
    let length = (rest..).find(|length| length.to_string().len() + rest == *length).unwrap();
    format!("{length} {key}={value}\n")
}

fn extension(case: &mut Case) -> String {
    let edge = case.edge();
    match case.u8(..9) {
        0 => record("path", &path(case)),
        1 => record("linkpath", &path(case)),
        2 => record(case.pick(&["uid", "gid", "size"]), &case.mostly(&[0, 1000]).to_string()),
        3 => record("mtime", &format!("{}.{}", edge as i64, case.edge())),
        4 => record("mtime", case.pick(&["-0.25", "1.5", "1", "-1.0000000001"])),
        5 => {
            let role = case.pick(&["file", "opaque", "whiteout"]);
            record("comment", &format!("bulkhead.v1.role={role}"))
        }
        _ => {
            let names = ["user.a", "user.b", "user.%3D", "user.%", "trusted.overlay.opaque"];
            record(&format!("SCHILY.xattr.{}", case.pick(&names)), case.pick(&["", "y", "\0\n"]))
        }
    }
}

/// Makes a file sparse, in PAX's version 0.1 or 1.0, and returns the records for that.
fn add_holes(case: &mut Case, data: &mut Vec<u8>) -> String {
    let (length, first) = (data.len() as u64, case.u64(..=data.len() as u64));
    let (start, gap) = (case.pick(&[0, 1, 4096]), case.pick(&[0, 1, 8192]));
    let map = [start, first, start + first + gap, length - first];
    let map = map.map(|usual| number(case, usual).to_string());
    let size = case.mostly(&[start + gap + length, 20_000]).to_string();
    if case.bool() {
        return record("GNU.sparse.size", &size) + &record("GNU.sparse.map", &map.join(","));
    }
    let text = format!("{}\n{}\n", number(case, 2), map.join("\n"));
    data.splice(..0, format!("{text:\0<BLOCK$}").bytes());
    record("GNU.sparse.major", "1") + &record("GNU.sparse.realsize", &size)
}

fn add_entry(case: &mut Case, tar: &mut Vec<u8>) {
    let kinds: &[u8] = if case.one_in(30) { b"\x007SgVxLKD" } else { b"000000555522221346" };
    let (kind, name, target) = (case.pick(kinds), path(case), path(case));
    let mut data = vec![b'd'; if kind == b'0' { case.pick(&[0, 1, 512, 600, 5000]) } else { 0 }];
    let mut records: String = (0..case.pick(&[0, 0, 1, 3])).map(|_| extension(case)).collect();
    if kind == b'0' && case.one_in(4) {
        records += &add_holes(case, &mut data);
    }
    if !records.is_empty() {
        add(case, tar, b'x', ["pax", ""], records.as_bytes());
    }
    for (flag, text) in [(b'L', &name), (b'K', &target)] {
        if text.len() > 100 || case.one_in(20) {
            add(case, tar, flag, ["long", ""], text.as_bytes());
        }
    }
    add(case, tar, kind, [&name, &target], &data);
}

fn add(case: &mut Case, tar: &mut Vec<u8>, kind: u8, [name, target]: [&str; 2], data: &[u8]) {
    let mut header = [0; BLOCK];
    for (at, text) in [(0, name), (157, target), (257, case.pick(&["ustar  \0", "ustar\x0000"]))] {
        let length = text.len().min(100);
        header[at..][..length].copy_from_slice(&text.as_bytes()[..length]);
    }
    let (mode, size) = (case.pick(&[0o755, 0o755, 0o700, 0o7777]), data.len() as u64);
    let numbers = [(100, 8, mode), (108, 8, 0), (116, 8, 0), (124, 12, size), (136, 12, 1)];
    for (at, width, usual) in numbers.into_iter().chain([(329, 8, 1), (337, 8, 3)]) {
        let (field, value) = (&mut header[at..at + width], number(case, usual));
        match format!("{value:0digits$o}\0", digits = width - 1) {
            octal if octal.len() == width => field.copy_from_slice(octal.as_bytes()),
            _ => {
                field.copy_from_slice(&i128::from(value as i64).to_be_bytes()[16 - width..]);
                field[0] |= 0x80;
            }
        }
    }
    header[156] = kind;
    seal(&mut header);
    tar.extend(header.iter().chain(data));
    tar.resize(tar.len().next_multiple_of(BLOCK), 0);
}

fn seal(header: &mut [u8]) {
    header[148..156].fill(b' ');
    let sum: u32 = header.iter().copied().map(u32::from).sum();
    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
}

/// Changes a few bytes, and mends the checksum over them. A path may then be anything at all.
pub fn mutate(case: &mut Case, tar: &mut [u8]) {
    let Some(block) = case.choice(0..tar.len() / BLOCK) else { return };
    let block = &mut tar[block * BLOCK..][..BLOCK];
    let (is_header, length) = (block[257..].starts_with(b"ustar"), case.pick(&[40, 160, BLOCK]));
    case.mutate(&mut block[..length]);
    if is_header {
        seal(block);
    }
}
