//! The character devices. See null(4), full(4) and random(4).

use bulkhead_base::{Errno, Result, UserAddress, random};
use bulkhead_image::{Device, PAGE_SIZE};
use linux_raw_sys::ioctl::{
    RNDADDENTROPY, RNDADDTOENTCNT, RNDCLEARPOOL, RNDGETENTCNT, RNDRESEEDCRNG, RNDZAPENTCNT,
};

use super::{Backing, FileOperations, OpenFile, Request, Seeking, Sink, Source};

const NULL: Device = Device { major: 1, minor: 3 };
const ZERO: Device = Device { major: 1, minor: 5 };
const FULL: Device = Device { major: 1, minor: 7 };
const RANDOM: Device = Device { major: 1, minor: 8 };
const URANDOM: Device = Device { major: 1, minor: 9 };
const TTY: Device = Device { major: 5, minor: 0 };
const PTMX: Device = Device { major: 5, minor: 2 };

/// Those that have a node in `/dev`.
pub(crate) const DEVICES: [(&[u8], Device); 8] = [
    (b"null", NULL),
    (b"zero", ZERO),
    (b"full", FULL),
    (b"random", RANDOM),
    (b"urandom", URANDOM),
    (b"tty", TTY),
    (b"ptmx", PTMX),
    (b"fuse", crate::served::DEVICE),
];

static ZEROS: [u8; PAGE_SIZE as usize] = [0; _];

#[derive(PartialEq)]
enum Driver {
    Null,
    Zero,
    Full,
    Random,
}

pub(super) fn driver(device: Device) -> Option<&'static dyn FileOperations> {
    match device {
        NULL => Some(&Driver::Null),
        ZERO => Some(&Driver::Zero),
        FULL => Some(&Driver::Full),
        RANDOM | URANDOM => Some(&Driver::Random),
        _ => None,
    }
}

impl FileOperations for Driver {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        while sink.remaining() != 0 {
            match self {
                Driver::Null => break,
                Driver::Zero | Driver::Full => sink.put(&ZEROS)?,
                Driver::Random => {
                    let mut bytes = [0; 256];
                    let bytes = &mut bytes[..sink.remaining().min(256)];
                    random::fill(bytes);
                    sink.put(bytes)?
                }
            };
            if sink.done() >= Sink::STRIDE && request.caller.sleeper.is_interrupted() {
                break;
            }
        }
        Ok(())
    }

    /// The generator is seeded by the host, and needs no entropy from programs.
    fn write(&self, _: &mut Request, source: &mut Source) -> Result<()> {
        if *self == Driver::Full {
            return Err(Errno::ENOSPC);
        }
        source.discard();
        Ok(())
    }

    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn ioctl(&self, _: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        const POOL_BITS: u32 = 256;
        match command {
            _ if *self != Driver::Random => Err(Errno::ENOTTY),
            RNDGETENTCNT => argument.cast().write(&POOL_BITS).map(|()| 0),
            RNDADDTOENTCNT | RNDADDENTROPY | RNDZAPENTCNT | RNDCLEARPOOL | RNDRESEEDCRNG => {
                Err(Errno::EPERM)
            }
            _ => Err(Errno::EINVAL),
        }
    }

    fn backing(&self, _: &OpenFile, _: bool) -> Result<Backing> {
        if *self == Driver::Zero { Ok(Backing::Zero) } else { Err(Errno::ENODEV) }
    }
}
