//! `/dev/fuse`, and the options of a mount that it serves. See fuse(4) and mount.fuse3(8).

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::fuse::MAX_MESSAGE;
use bulkhead_base::{Errno, Result, WaitQueue};
use bulkhead_image::FileType;
use linux_raw_sys::general::S_IFMT;

use super::queue::Queue;
use super::{Connection, Terms};
use crate::node::Node;
use crate::{Caller, Events, Fd, FileOperations, Request, Sink, Source};

pub(crate) const DEVICE: bulkhead_image::Device = bulkhead_image::Device { major: 10, minor: 229 };

/// When the last descriptor is closed, the mount fails for good.
#[derive(Default)]
pub(crate) struct Device(Arc<Queue>);

impl Drop for Device {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl FileOperations for Device {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        request.block_on(&self.0.readable, || self.0.give_request(sink))
    }

    fn write(&self, _: &mut Request, source: &mut Source) -> Result<()> {
        let (mut reply, length) = (Vec::new(), source.remaining());
        if length > MAX_MESSAGE {
            return Err(Errno::EINVAL);
        }
        reply.try_reserve_exact(length)?;
        reply.resize(length, 0);
        let is_whole = source.take(&mut reply)? == length;
        let taken = if is_whole { self.0.take_reply(reply) } else { Err(Errno::EFAULT) };
        taken.inspect_err(|_| source.abandon())
    }

    fn poll(&self) -> Events {
        match self.0.has_request() {
            Ok(true) => Events::READABLE | Events::WRITABLE,
            Ok(false) => Events::WRITABLE,
            Err(_) => Events::ERR,
        }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.readable), None]
    }
}

impl Device {
    /// Returns the root of a new file system.
    pub fn connect(
        caller: &Caller,
        source: &[u8],
        type_name: &[u8],
        options: &[u8],
    ) -> Result<Arc<Node>> {
        let (mut numbers, mut flags) = ([None; 4], [false; 2]);
        for option in str::from_utf8(options).or(Err(Errno::EINVAL))?.split_terminator(',') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let number = |radix| u32::from_str_radix(value, radix).map(Some).or(Err(Errno::EINVAL));
            match name {
                "fd" => numbers[0] = number(10)?,
                "rootmode" => numbers[1] = number(8)?,
                "user_id" => numbers[2] = number(10)?,
                "group_id" => numbers[3] = number(10)?,
                "allow_other" => flags[0] = true,
                "default_permissions" => flags[1] = true,
                // No read is larger than what the server takes in a write.
                "max_read" | "subtype" | "ro" | "rw" => {}
                _ => return Err(Errno::EINVAL),
            }
        }
        let [Some(fd), Some(mode), Some(uid), Some(gid)] = numbers else {
            return Err(Errno::EINVAL);
        };
        let file = caller.descriptors.get(Fd(fd as i32)).or(Err(Errno::EINVAL))?;
        let queue = &file.operations_as::<Device>().ok_or(Errno::EINVAL)?.0;
        if !matches!(FileType::from_mode(mode), Some(FileType::Directory | FileType::Regular)) {
            return Err(Errno::EINVAL);
        }
        let [allows_others, checks_permissions] = flags;
        let shown = |is_on, text| if is_on { text } else { "" };
        let terms = Terms {
            source: String::from_utf8_lossy(source).into(),
            type_name: String::from_utf8_lossy(type_name).into(),
            options: format!(
                ",user_id={uid},group_id={gid}{}{}",
                shown(checks_permissions, ",default_permissions"),
                shown(allows_others, ",allow_other"),
            ),
            is_program: true,
            is_coherent: false,
            judges_access: !checks_permissions,
            only_user: (!allows_others).then_some(uid),
        };
        queue.begin()?;
        let mut connection = Connection::new(queue.clone(), terms);
        connection.queue = Some(queue.clone());
        Arc::new(connection).guess_root(mode & S_IFMT | 0o755, uid, gid)
    }
}
