//! What the host and a compartment's personality tell each other. The supervisor passes these on
//! without reading them.

plain! {
    /// How to start a compartment's first process.
    ///
    /// After it come `group_count` supplementary groups, as `u32`, and then NUL-terminated strings:
    /// the host name, the working directory, `argument_count` arguments and `environment_count`
    /// variables. The personality creates a missing working directory, looks the first argument up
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
    }
}

numbered! {
    pub enum OrderKind {
        /// Sends signal `value` to the first process.
        Signal,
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
    }
}
