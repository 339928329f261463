//! What the system calls itself. See uname(2) and sethostname(2).

use alloc::vec::Vec;

use bulkhead_base::{Errno, Input, Mutex, Result, UserPointer};
use linux_raw_sys::general::CAP_SYS_ADMIN;

use crate::Task;

/// The Linux whose interface the personality follows.
pub const RELEASE: &str = "6.1.0-bulkhead";
pub const VERSION: &str = concat!("#1 SMP Bulkhead ", env!("CARGO_PKG_VERSION"));

pub static HOST_NAME: Name = Name(Mutex::new(padded(b"")));
pub static DOMAIN_NAME: Name = Name(Mutex::new(padded(b"(none)")));

const LONGEST: usize = 64;

/// It ends with at least one NUL.
type Field = [u8; LONGEST + 1];

pub struct Name(Mutex<Field>);

const fn padded(text: &[u8]) -> Field {
    let (mut field, length) = ([0; _], if text.len() < LONGEST { text.len() } else { LONGEST });
    field.split_at_mut(length).0.copy_from_slice(text.split_at(length).0);
    field
}

impl Name {
    pub fn set(&self, text: &[u8]) {
        *self.0.lock() = padded(text);
    }

    pub fn text(&self) -> Vec<u8> {
        self.field().into_iter().take_while(|&byte| byte != 0).collect()
    }

    /// As `/proc` shows it.
    pub fn line(&self) -> Vec<u8> {
        [&self.text()[..], b"\n"].concat()
    }

    fn field(&self) -> Field {
        *self.0.lock()
    }

    fn set_for(&self, task: &Task, text: Input, length: u32) -> Result<()> {
        if !task.credentials().is_capable(CAP_SYS_ADMIN) {
            return Err(Errno::EPERM);
        }
        let mut buffer = [0; LONGEST];
        let buffer = buffer.get_mut(..length as usize).ok_or(Errno::EINVAL)?;
        text.0.slice(buffer.len())?.read(buffer)?;
        self.set(buffer);
        Ok(())
    }
}

pub fn uname(_: &Task, result: UserPointer<[Field; 6]>) -> Result<()> {
    let [system, release, version, machine] =
        ["Linux", RELEASE, VERSION, "x86_64"].map(|text| padded(text.as_bytes()));
    result.write(&[system, HOST_NAME.field(), release, version, machine, DOMAIN_NAME.field()])
}

pub fn sethostname(task: &Task, name: Input, length: u32) -> Result<()> {
    HOST_NAME.set_for(task, name, length)
}

pub fn setdomainname(task: &Task, name: Input, length: u32) -> Result<()> {
    DOMAIN_NAME.set_for(task, name, length)
}
