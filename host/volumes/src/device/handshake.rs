//! NBD's negotiation, which ends with the client's `NBD_OPT_GO`.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use bulkhead_abi::storage::{BLOCK_SIZE, MAX_DISKS, SLOT_SIZE};
use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::wire::MAX_LENGTH;

/// It ends with the flags for fixed newstyle, and for no padding.
const GREETING: &[u8] = b"NBDMAGICIHAVEOPT\0\x03";
const OPTION_MAGIC: u64 = u64::from_be_bytes(*b"IHAVEOPT");
const ANSWER_MAGIC: u64 = 0x0003_e889_0455_65a9;
const MAX_OPTION: u32 = 8192;

const GO: u32 = 7;
const ACKNOWLEDGED: u32 = 1;
const INFORMATION: u32 = 3;
const UNSUPPORTED: u32 = 1 << 31 | 1;
const ABOUT_EXPORT: [u8; 2] = [0, 0];
const ABOUT_BLOCKS: [u8; 2] = [0, 3];

/// It has flags, and takes `WRITE_ZEROES`. It offers no flush: each slot has its barrier.
const EXPORT_FLAGS: u16 = 1 | 1 << 6;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Proposal {
    magic: U64,
    option: U32,
    length: U32,
}

pub fn greet(mut socket: &UnixStream) -> io::Result<()> {
    socket.write_all(GREETING)?;
    let _client_flags: U32 = receive(socket)?;
    loop {
        let Proposal { magic, option, length } = receive(socket)?;
        if magic != OPTION_MAGIC || length > MAX_OPTION {
            return Err(ErrorKind::InvalidData.into());
        }
        socket.read_exact(&mut vec![0; length.get() as usize])?;
        let answer = |kind: u32, body: &[u8]| {
            let head = [option, kind.into(), (body.len() as u32).into()];
            [&ANSWER_MAGIC.to_be_bytes(), head.as_bytes(), body].concat()
        };
        if option != GO {
            socket.write_all(&answer(UNSUPPORTED, &[]))?;
            continue;
        }
        let size = MAX_DISKS as u64 * SLOT_SIZE;
        let export = [&ABOUT_EXPORT[..], &size.to_be_bytes(), &EXPORT_FLAGS.to_be_bytes()].concat();
        let least_best_most = [BLOCK_SIZE as u32, BLOCK_SIZE as u32, MAX_LENGTH as u32];
        let blocks = [&ABOUT_BLOCKS, least_best_most.map(U32::new).as_bytes()].concat();
        let answers =
            [answer(INFORMATION, &export), answer(INFORMATION, &blocks), answer(ACKNOWLEDGED, &[])];
        return socket.write_all(&answers.concat());
    }
}

pub fn receive<T: FromBytes + IntoBytes>(mut socket: &UnixStream) -> io::Result<T> {
    let mut value = T::new_zeroed();
    socket.read_exact(value.as_mut_bytes()).map(|()| value)
}
