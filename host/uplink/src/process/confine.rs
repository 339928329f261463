//! What is left to someone who takes this process over: IP sockets, and the descriptors it was given.

use std::collections::BTreeMap;
use std::io;

use rustix::process::{self, Resource, Rlimit, Signal};
use seccompiler::SeccompCmpOp::{self, Eq, Gt, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const MOST_DESCRIPTORS: u64 = 1 << 20;

/// Allowed whatever their arguments.
const HARMLESS: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_accept4,
    libc::SYS_shutdown,
    libc::SYS_getsockopt,
    libc::SYS_setsockopt,
    libc::SYS_close,
    libc::SYS_epoll_create1,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    libc::SYS_ppoll,
    libc::SYS_brk,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_getrandom,
    libc::SYS_clock_gettime,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit_group,
];

/// Returns how many descriptors the process may have.
pub fn enter() -> io::Result<usize> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // Otherwise it is named after `/proc/self/exe`.
    rustix::thread::set_name(c"bulkhead-uplink")?;
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let descriptors = maximum.unwrap_or(u64::MAX).min(MOST_DESCRIPTORS);
    process::setrlimit(Resource::Nofile, Rlimit { current: Some(descriptors), maximum })?;
    // A core would hold tenants' traffic.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // Huge pages would fill in the sparse buffers of idle connections.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    close_inherited(descriptors);

    let none = rustix::thread::CapabilitySet::empty();
    let sets =
        rustix::thread::CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)?;
    // This sets `no_new_privs` too.
    seccompiler::apply_filter(&filter().map_err(io::Error::other)?).map_err(io::Error::other)?;
    Ok(descriptors as usize)
}

fn close_inherited(limit: u64) {
    // SAFETY: by the terms of `serve`, nothing owns a descriptor above the standard three.
    unsafe {
        // Linux has this call since 5.9.
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            (3..limit as i32).for_each(|number| _ = libc::close(number));
        }
    }
}

fn filter() -> Result<BpfProgram, BackendError> {
    let rule = |tests: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(index, operation, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, operation.clone(), *value as u64)
        };
        SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)
    };
    let mut calls: BTreeMap<_, _> = HARMLESS.iter().map(|&call| (call, Vec::new())).collect();
    let mut allow = |call, tests: &[_]| -> Result<(), BackendError> {
        calls.entry(call).or_default().push(rule(tests)?);
        Ok(())
    };

    let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    for (family, ping) in [(libc::AF_INET, 1), (libc::AF_INET6, 58)] {
        for (kind, protocol) in
            [(libc::SOCK_STREAM, 0), (libc::SOCK_DGRAM, 0), (libc::SOCK_DGRAM, ping)]
        {
            allow(libc::SYS_socket, &[(0, Eq, family), (1, Eq, kind | flags), (2, Eq, protocol)])?;
        }
    }
    // The link could be pointed at any Unix datagram socket on the host. So no call that takes an
    // address works on the standard descriptors, and none that would copy them works at all.
    for call in [libc::SYS_connect, libc::SYS_sendto, libc::SYS_sendmsg] {
        allow(call, &[(0, Gt, 2)])?;
    }
    allow(libc::SYS_mmap, &[(2, MaskedEq(libc::PROT_EXEC as u64), 0)])?;
    allow(libc::SYS_madvise, &[(2, Eq, libc::MADV_DONTNEED)])?;
    allow(libc::SYS_ioctl, &[(1, Eq, libc::TIOCOUTQ as i32)])?;
    allow(libc::SYS_fcntl, &[(1, Eq, libc::F_GETFD)])?;

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls, refuse, SeccompAction::Allow, machine)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::ptr::null;

    use super::*;

    /// A filter binds only the thread that applies it. Each call would fail or do nothing if it
    /// were let through, but with another error.
    #[test]
    fn the_filter_leaves_nothing_but_ip_sockets() {
        let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        let [stream, datagram] = [libc::SOCK_STREAM, libc::SOCK_DGRAM].map(|k| (k | flags).into());
        let refused: [(&str, libc::c_long, [libc::c_long; 3]); 16] = [
            ("open", libc::SYS_openat, [-1, 0, 0]),
            ("exec", libc::SYS_execve, [0; 3]),
            ("clone", libc::SYS_clone, [libc::CLONE_SIGHAND.into(), 0, 0]),
            ("ptrace", libc::SYS_ptrace, [libc::PTRACE_CONT.into(), 0, 0]),
            ("kill", libc::SYS_kill, [std::process::id().into(), 0, 0]),
            ("bind", libc::SYS_bind, [-1, 0, 0]),
            ("dup", libc::SYS_dup, [-1, 0, 0]),
            ("fcntl's dup", libc::SYS_fcntl, [-1, libc::F_DUPFD.into(), 0]),
            ("a Unix socket", libc::SYS_socket, [libc::AF_UNIX.into(), stream, 0]),
            ("a netlink socket", libc::SYS_socket, [libc::AF_NETLINK.into(), datagram, 0]),
            ("a pair", libc::SYS_socketpair, [libc::AF_UNIX.into(), datagram, 0]),
            ("connect the link", libc::SYS_connect, [1, 0, 0]),
            ("address the link", libc::SYS_sendmsg, [1, 0, 0]),
            ("change a tap", libc::SYS_ioctl, [-1, libc::TUNSETPERSIST as _, 0]),
            ("map code", libc::SYS_mmap, [0, 0, libc::PROT_EXEC.into()]),
            ("make code", libc::SYS_mprotect, [0, 0, libc::PROT_EXEC.into()]),
        ];
        let (report, results) = io::pipe().unwrap();
        let filter = filter().unwrap();
        std::thread::spawn(move || {
            seccompiler::apply_filter(&filter).unwrap();
            let udp = ("", libc::SYS_socket, [libc::AF_INET.into(), datagram, 0]);
            for (_, call, [a, b, c]) in refused.into_iter().chain([udp]) {
                // SAFETY: every pointer is null.
                let result = unsafe { libc::syscall(call, a, b, c, null::<u8>(), 0, 0) };
                let error = io::Error::last_os_error().raw_os_error().filter(|_| result < 0);
                rustix::io::write(&results, &[error.unwrap_or(0) as u8]).unwrap();
            }
            drop(results);
            // The thread may not even end, so it waits for the process to.
            loop {
                let _ = rustix::event::poll(&mut [], None);
            }
        });
        let errors: Vec<u8> = io::Read::bytes(io::BufReader::new(report)).flatten().collect();
        for ((name, ..), &error) in refused.iter().zip(&errors) {
            assert_eq!(i32::from(error), libc::EPERM, "{name}");
        }
        assert_eq!(errors[refused.len()..], [0]);
    }
}
