//! What the host's hardware offers a node.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

#[derive(Debug, thiserror::Error)]
pub enum NoKvm {
    #[error("the CPU offers neither vmx nor svm")]
    NoCpuSupport,
    #[error("/dev/kvm cannot be opened: {0}")]
    Device(io::Error),
}

/// `/dev/kvm` can open on a CPU without virtualisation, where no guest gets far, so both count.
pub fn check_kvm() -> Result<(), NoKvm> {
    let flags = cpu_flags().unwrap_or_default();
    if !flags.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm")) {
        return Err(NoKvm::NoCpuSupport);
    }
    File::options().read(true).write(true).open("/dev/kvm").map(drop).map_err(NoKvm::Device)
}

/// Reads no further than the first CPU, since the file is slow on a large host.
fn cpu_flags() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).find(|line| line.starts_with("flags"))
}

/// Whether the CPU has Meltdown, if the host's kernel says. The host's mitigation protects only
/// the host, so a mitigated CPU counts as affected.
pub fn has_meltdown() -> Option<bool> {
    let verdict = fs::read_to_string("/sys/devices/system/cpu/vulnerabilities/meltdown").ok()?;
    (!verdict.starts_with("Unknown")).then(|| !verdict.starts_with("Not affected"))
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}
