//! Finding QEMU, and describing the machine to it.

use std::env;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use anyhow::ensure;
use bulkhead_abi::boot::{LOG_PORT, PHYSICAL_LIMIT};
use bulkhead_abi::channel::PORT_NAME;
use bulkhead_abi::storage::BLOCK_SIZE;
use bulkhead_abi::tasks::Service;
use rustix::fs::Access;

use crate::features::Feature;
use crate::home::QMP_SOCKET;
use crate::settings::{Accel, Settings};

pub const FIRMWARE: &str = "qboot.rom";

/// QEMU's names for those that a node of this build may have.
pub fn devices() -> Vec<&'static str> {
    let mut devices = vec![
        "intel-iommu",
        "isa-debugcon",
        "virtio-serial-pci",
        "virtserialport",
        "virtio-pmem-pci",
        "virtio-balloon-pci",
    ];
    devices.extend(Feature::Network.is_built().then_some("virtio-net-pci"));
    devices.extend(Feature::Volumes.is_built().then_some("virtio-blk-pci"));
    devices
}

const PROGRAM: &str = "qemu-system-x86_64";
const GIB: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error(
        "QEMU is not installed: {PROGRAM} is not in PATH. Install the package qemu-system-x86, \
         or set BULKHEAD_QEMU to the program."
    )]
    FromPath,
    #[error(
        "cannot find QEMU: BULKHEAD_QEMU is {0:?}, which is not an executable file. Correct it, \
         or unset it and install the package qemu-system-x86."
    )]
    FromVariable(PathBuf),
}

/// The absolute path of `$BULKHEAD_QEMU`, or else of the QEMU in `PATH`.
pub fn find() -> Result<PathBuf, Missing> {
    match env::var_os("BULKHEAD_QEMU").filter(|name| !name.is_empty()) {
        Some(name) => locate(name.as_ref()).ok_or_else(|| Missing::FromVariable(name.into())),
        None => locate(PROGRAM.as_ref()).ok_or(Missing::FromPath),
    }
}

fn locate(name: &Path) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let found = if name.as_os_str().as_bytes().contains(&b'/') {
        Some(name.to_owned()).filter(runs)
    } else {
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
    };
    path::absolute(found?).ok()
}

/// The descriptors that QEMU inherits. Passing no paths spares us QEMU's quoting rules.
pub(crate) struct Files {
    pub kernel: RawFd,
    pub bundle: RawFd,
    pub window: RawFd,
    pub channel: RawFd,
    pub log: RawFd,
    pub disks: Vec<(Service, RawFd)>,
}

/// QEMU must run in the node's folder, where it creates its QMP socket.
pub(crate) fn arguments(
    settings: &Settings,
    files: &Files,
    window_size: u64,
    netdev: Option<String>,
) -> anyhow::Result<Vec<String>> {
    let Settings { cpus, memory, accel, iommu, .. } = *settings;
    let Files { kernel, bundle, window, channel, log, disks } = files;

    // QEMU's range for memory devices starts at the first GiB boundary above RAM, which is at
    // 4 GiB or more, and is `maxmem - memory` long. This address lies in it however QEMU splits RAM
    // around the hole below 4 GiB.
    let window_address = 4 * GIB + memory.next_multiple_of(GIB);
    let maxmem = memory + window_size + 4 * GIB;
    ensure!(
        window_address + window_size <= PHYSICAL_LIMIT,
        "the node's memory and its images exceed {} GiB together; give it less memory",
        PHYSICAL_LIMIT / GIB
    );
    let cpu = match accel {
        Accel::Kvm => "host",
        Accel::Tcg => "max,la57=off",
    };
    let accel = accel.name();

    let virtio = |name: &str, service: Service| {
        let (slot, confined) = (service as u32, if iommu { "on" } else { "off" });
        format!(
            "-device virtio-{name}-pci,addr={slot:x},disable-legacy=on,iommu_platform={confined}"
        )
    };
    let (serial, balloon) =
        (virtio("serial", Service::Channel), virtio("balloon", Service::Balloon));
    let iommu = if iommu { "-device intel-iommu,intremap=off" } else { "" };
    let net = virtio("net", Service::Network);
    let net = netdev.map(|netdev| format!("-netdev {netdev} {net},romfile=,netdev=uplink"));
    // Without a geometry, QEMU would read the disk to guess one. A merged request could span slots.
    let disks = disks.iter().map(|&(service, socket)| {
        format!(
            "-blockdev driver=nbd,node-name={service:?},server.type=fd,server.str={socket}
             {},drive={service:?},num-queues=1,queue-size=256,\
             logical_block_size={BLOCK_SIZE},physical_block_size={BLOCK_SIZE},cyls=1,heads=1,secs=8,\
             write-cache=on,werror=report,rerror=report,discard=off,request-merging=off",
            virtio("blk", service)
        )
    });
    let optional = disks.chain(net).collect::<Vec<_>>().join(" ");

    // Devices that the node has no use for slow its boot, and the PIT ticks even when it is idle.
    // The IOMMU must come before the devices that it confines.
    let arguments = format!(
        "-nodefaults -no-user-config -no-reboot -display none -name debug-threads=on
         -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny
         -machine q35,memory-backend=ram,sata=off,smbus=off,vmport=off,smm=off,i8042=off,usb=off,\
         pit=off,hpet=off
         -accel {accel} -cpu {cpu} -smp {cpus} -m {memory}B,maxmem={maxmem}B
         -object memory-backend-ram,id=ram,size={memory},reserve=off,merge=off
         -bios {FIRMWARE} -kernel /proc/self/fd/{kernel} -initrd /proc/self/fd/{bundle}
         -append images={window_address:x},{window_size:x}
         {iommu}
         -chardev file,id=log,path=/proc/self/fd/{log}
         -device isa-debugcon,iobase={LOG_PORT:#x},chardev=log
         -chardev socket,id=channel,fd={channel}
         {serial},max_ports=2
         -device virtserialport,nr=1,name={PORT_NAME},chardev=channel
         -object memory-backend-file,id=images,size={window_size},share=on,readonly=on,\
         mem-path=/proc/self/fd/{window}
         -device virtio-pmem-pci,addr=10,memdev=images,memaddr={window_address:#x}
         {balloon} {optional}
         -qmp unix:{QMP_SOCKET},server=on,wait=off"
    );
    Ok(arguments.split_whitespace().map(str::to_owned).collect())
}
