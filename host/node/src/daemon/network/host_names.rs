//! Notices when the host changes how it looks names up, as a laptop does on each new network.

use std::fs;
use std::time::SystemTime;

use bulkhead_uplink::HostNames;

const FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];

#[derive(Default)]
pub struct Watch {
    modified: Option<[Option<SystemTime>; 2]>,
}

impl Watch {
    /// The first call always has news.
    pub fn news(&mut self) -> Option<HostNames> {
        let modified = FILES.map(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        (self.modified.replace(modified) != Some(modified)).then(read)
    }
}

pub fn read() -> HostNames {
    let [resolv_conf, hosts] = FILES.map(|path| fs::read(path).unwrap_or_default());
    HostNames::parse(&String::from_utf8_lossy(&resolv_conf), &String::from_utf8_lossy(&hosts))
}
