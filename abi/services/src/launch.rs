//! What the host and a compartment's personality tell each other. The supervisor passes these on
//! without reading them.
//!
//! A compartment's first session runs its first process. Each further one does one *job*, which its
//! first [`Order`] names, and which ends with [`NoticeKind::Ended`]. The host then detaches it.
//!
//! In a pod, a *member's* session runs a further container, and does for that what the first session
//! does for the compartment. Its first order is [`OrderKind::Join`].

pub const MAX_NOTICE_BODY: usize = 16 * 1024;

/// A UUID, as text.
pub type RequestId = [u8; 36];

plain! {
    /// How to start a compartment's first process.
    ///
    /// After it come `group_count` supplementary groups, as `u32`, and then NUL-terminated strings:
    /// the host name, the working directory, `argument_count` arguments, `environment_count`
    /// variables, `tmpfs_count` paths and `mount_count` paths. Last come a [`Tmpfs`] for each of the
    /// first, a [`Mount`](crate::storage::Mount) for each of the second, `limit_count` times a
    /// [`ResourceLimit`], and the filter, not aligned.
    ///
    /// The personality creates a missing working directory, looks the first argument up
    /// in the environment's `PATH`, and writes `/etc/hosts`, `/etc/hostname` and `/etc/resolv.conf`.
    pub struct Launch {
        /// Seeds the compartment's random numbers.
        pub seed: [u8; 32],
        pub flags: LaunchFlags,
        pub uid: u32,
        pub gid: u32,
        pub group_count: u32,
        pub argument_count: u32,
        pub environment_count: u32,
        pub tmpfs_count: u32,
        /// With `TERMINAL`: as for [`OrderKind::Resize`].
        pub terminal_size: u32,
        /// Linux capabilities to leave out of Docker's default set, one bit each.
        pub dropped_capabilities: u64,
        /// The size of `/dev/shm` in bytes, or zero for 64 MiB.
        pub shm_size: u64,
        /// The host sends an [`Equip`](crate::storage::Equip) for each, straight after the start. A
        /// member's come before it.
        pub mount_count: u32,
        /// For a member: the session that brought its image.
        pub image: u32,
        /// The bytes of the disk that [`NoticeKind::WantsDisk`] would get, or zero if it gets none.
        pub disk_size: u64,
        pub umask: u32,
        pub limit_count: u32,
        /// The instructions of a seccomp filter to start under, or zero.
        pub filter_length: u64,
        pub interface: crate::network::Interface,
    }

    /// As for setrlimit(2).
    pub struct ResourceLimit {
        pub resource: u64,
        pub soft: u64,
        pub hard: u64,
    }

    pub struct Tmpfs {
        /// In bytes, or zero for no limit but the compartment's.
        pub size: u64,
        pub mode: u32,
        /// Linux's `MS_RDONLY`, `MS_NOSUID`, `MS_NODEV` and `MS_NOEXEC`.
        pub flags: u32,
        pub uid: u32,
        pub gid: u32,
    }

    /// Sent on an outbound control lane, amid the text there, which never holds a NUL.
    pub struct Notice {
        /// Zero.
        pub marker: u32,
        /// A [`NoticeKind`].
        pub kind: u32,
        /// How many bytes follow: at most [`MAX_NOTICE_BODY`].
        pub length: u32,
    }

    /// What a clone must not have in common with its template.
    pub struct Renewal {
        pub seed: [u8; 32],
        /// Only `NOTIFY` and `LINGER`. It keeps its template's others.
        pub flags: LaunchFlags,
        pub terminal_size: u32,
        pub interface: crate::network::Interface,
    }

    /// A call of a function. After it come the request ID, the function's ARN, and the payload.
    pub struct Invocation {
        /// In nanoseconds, from when the runtime is handed the call.
        pub timeout: u64,
        pub arn_length: u32,
        /// Not zero if the compartment is to end once it has answered.
        pub is_last: u32,
    }

    /// The end of an answer. Its times are on the node's monotonic clock.
    pub struct Answered {
        pub received_at: u64,
        pub delivered_at: u64,
        pub answered_at: u64,
        /// Not zero for an error, also if the runtime could not initialise.
        pub failed: u64,
        /// The bytes that have been written to `Stdout` and `Stderr` so far, modulo 2^32.
        pub written: [u32; 2],
    }

    /// A message on a compartment's inbound control lane.
    pub struct Order {
        /// An [`OrderKind`].
        pub kind: u32,
        pub value: u32,
    }

    /// How a compartment ended, in its personality's words.
    pub struct Outcome {
        /// An [`OutcomeKind`].
        pub kind: u32,
        pub value: u32,
    }
}

flags! {
    pub struct LaunchFlags {
        /// Standard input is the `Stdin` lane. Without this it is `/dev/null`.
        const INTERACTIVE = 1 << 0;
        /// Writes a line for each system call to the outbound control lane.
        const TRACE = 1 << 1;
        /// The standard streams are a new controlling terminal, between `Stdin` and `Stdout`.
        const TERMINAL = 1 << 2;
        /// Sends [`NoticeKind::Running`]. A job always does.
        const NOTIFY = 1 << 3;
        /// As `PR_SET_NO_NEW_PRIVS`.
        const NO_NEW_PRIVILEGES = 1 << 9;
        /// The rest apply to a first process alone. Programs cannot change the root file system.
        const READ_ONLY = 1 << 4;
        /// The command is process 2. Process 1 passes signals on to it, and reaps orphans.
        const INIT = 1 << 5;
        /// Makes the file system, and serves jobs, but runs nothing before [`OrderKind::Go`].
        const HELD = 1 << 6;
        /// In place of exiting with an [`Outcome`], ends every process, sends
        /// [`NoticeKind::Ended`], and serves jobs until it is killed.
        const LINGER = 1 << 7;
        /// Serves the Lambda Runtime API, and takes [`OrderKind::Invoke`].
        const FUNCTION = 1 << 8;
        /// It is a pod's head or one of its members. It must also `LINGER`.
        const POD = 1 << 10;
        /// A member's processes are numbered with the head's.
        const SHARES_PROCESSES = 1 << 11;
    }
}

numbered! {
    pub enum OrderKind {
        /// Sends signal `value` to the session's process.
        Signal,
        /// The terminal's rows are the high half of `value`, and its columns the low half.
        Resize,
        /// Ends `LaunchFlags::HELD`, or `KeepStill`.
        Go,
        /// Sends [`NoticeKind::Still`], and touches no session until the next order comes. Only a
        /// snapshot that is taken meanwhile gives clones that work.
        KeepStill,
        /// The rest are each followed by `value` bytes.
        ///
        /// A [`Renewal`], which is a clone's first order.
        Renew,
        /// An [`Invocation`]. The one before must have been answered.
        Invoke,
        /// The [`Launch`] of a member. Its seed, host name, interface, disk and `/dev/shm` count for
        /// nothing, since those are the pod's.
        Join,
        /// The rest are jobs.
        ///
        /// Runs a [`Launch`] as one more process. It is killed if its session is taken away.
        Execute,
        /// Writes the file at this path, and all beneath it, to `Stdout` as a tar. A final symbolic
        /// link is not followed unless the path ends in `/` or `/.`. The first entry is the file
        /// itself, and is called `.`; the others start with `./`.
        Archive,
        /// Unpacks the tar on `Stdin` into the folder at this path, which must exist.
        Extract,
        /// Ends with status 0 if the path leads to a folder, and 1 if to any other file.
        Examine,
        /// Writes all that differs from the image to `Stdout`, as an OCI layer. No bytes follow.
        SaveChanges,
        /// Applies such a layer from `Stdin`, even to a read-only root. No bytes follow.
        RestoreChanges,
        /// Joins `Stdin` and `Stdout` to the loopback's TCP port that the two bytes give.
        Connect,
    }
}

numbered! {
    pub enum NoticeKind {
        /// The session's program has been executed.
        Running,
        /// An [`Outcome`]: the session's program or job is over, and all of its output is in the
        /// rings.
        Ended,
        /// A program has tried to reach another machine, and the compartment has no network. It is
        /// sent at most once, on the first session.
        NoNetwork,
        /// The `value` of the [`OrderKind::KeepStill`] that it answers, as a `u32`.
        Still,
        /// A function's runtime has asked for a call.
        Ready,
        /// The next bytes of its answer.
        Part,
        /// An [`Answered`].
        Answered,
        /// The writable layer is to spill. The host grants one disk at most, on the first session.
        WantsDisk,
        /// One of the container's processes has been killed for want of memory.
        Sacrificed,
    }
}

numbered! {
    pub enum OutcomeKind {
        /// The first process exited with status `value`.
        Exited,
        /// The first process died of signal `value`.
        Signalled,
        /// The command could not be executed; `value` is the errno.
        ExecFailed,
        /// The working directory could not be entered; `value` is the errno.
        BadWorkingDirectory,
        /// The image is not one that the personality can read.
        BadImage,
        /// The compartment ran out of memory, and had no process left to give up but its first.
        OutOfMemory,
        /// The personality failed. It has said why on the outbound control lane.
        Crashed,
        /// A job on files failed; `value` is the errno. It may have named the file in text.
        JobFailed,
        /// A [`Tmpfs`], a folder or a volume cannot be mounted there; `value` is the errno.
        BadMountPoint,
    }
}
