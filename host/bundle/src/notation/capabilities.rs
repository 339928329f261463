//! The names of Linux's capabilities (`capabilities(7)`), in the order of their numbers.

use anyhow::{Context, Result};

const NAMES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE \
    SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME \
    SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG \
    WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";

/// Returns one bit for each capability.
pub fn parse(text: &str) -> Result<u64> {
    let text = text.to_ascii_uppercase();
    if text == "ALL" {
        return Ok(u64::MAX);
    }
    let name = text.strip_prefix("CAP_").unwrap_or(&text);
    let number = NAMES.split(' ').position(|known| known == name);
    Ok(1 << number.context("unknown capability; expected a name such as NET_RAW, or ALL")?)
}

pub fn names(bits: u64) -> Vec<String> {
    if bits == u64::MAX {
        return vec!["ALL".to_owned()];
    }
    let named = NAMES.split(' ').enumerate().filter(|(number, _)| bits >> number & 1 == 1);
    named.map(|(_, name)| format!("CAP_{name}")).collect()
}
