//! `/sys`, as far as programs size themselves by it.

mod control_group;
mod interfaces;
mod processors;

use alloc::sync::Arc;

use bulkhead_vfs::{Synthetic, SystemFiles};

pub use self::control_group::thread_limit;
use crate::directory::Item::{Constant, Directory, Folder, Line};
use crate::directory::{Fixed, Items};

const CLASS: Items<()> = &[("net", Directory(|_| Arc::new(interfaces::Interfaces)))];

const DEVICES: Items<()> = &[(
    "system",
    Folder(&[
        ("cpu", Directory(|_| Arc::new(processors::Cpus))),
        ("node", Folder(processors::NODES)),
    ]),
)];

const KERNEL: Items<()> = &[("mm", Folder(&[("transparent_hugepage", Folder(HUGE_PAGES))]))];

const HUGE_PAGES: Items<()> = &[
    ("defrag", Line("always defer defer+madvise madvise [never]")),
    ("enabled", Line("always madvise [never]")),
    ("hpage_pmd_size", Constant(2 << 20)),
    ("shmem_enabled", Line("always within_size advise [never] deny force")),
];

pub fn system_files() -> SystemFiles {
    let open = |items| Arc::new(Fixed(items)) as Arc<dyn Synthetic>;
    let folders: [(&[u8], Items<()>); 4] =
        [(b"block", &[]), (b"class", CLASS), (b"devices", DEVICES), (b"kernel", KERNEL)];
    let folders = folders.map(|(name, items)| (name, open(items))).into();
    SystemFiles { folders, control_group: open(control_group::ITEMS) }
}
