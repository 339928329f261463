//! Messages between the daemon and the supervisor, on the supervisor's control lanes.
//!
//! Each is a [`MessageHeader`] and then `length` bytes. Frames may cut a message anywhere.

/// The longest [`Launch`](crate::launch::Launch), strings included.
pub const MAX_LAUNCH: usize = 4 * 1024 * 1024;

numbered! {
    pub enum Request {
        /// A [`Start`] and then a [`Launch`](crate::launch::Launch). The answer is `Refused`, or
        /// `Started`, `Exited` and `Released` in that order.
        Start,
        /// A [`Session`]: ends that compartment at once.
        Kill,
        /// No body. The answer is `Status`.
        Probe,
        /// A [`SetClock`].
        SetClock,
    }
}

numbered! {
    pub enum Event {
        /// A [`Status`]. The node sends one unasked when it is ready; the host sends nothing before.
        Status,
        /// A [`Refused`].
        Refused,
        /// A [`Session`].
        Started,
        /// An [`Exited`]. Output may still be on its way.
        Exited,
        /// A [`Released`]: the compartment's last page is free.
        Released,
    }
}

plain! {
    pub struct MessageHeader {
        /// A [`Request`] or an [`Event`].
        pub kind: u32,
        pub length: u32,
    }

    pub struct Session {
        pub session: u32,
    }

    pub struct Start {
        pub session: u32,
        pub unused: u32,
        /// The image's place in the image window. Both are multiples of the page size.
        pub image_offset: u64,
        pub image_size: u64,
    }

    pub struct SetClock {
        /// Nanoseconds from the Unix epoch to the node's monotonic zero.
        pub realtime_offset: u64,
    }

    pub struct Status {
        /// The node's monotonic clock, in nanoseconds.
        pub monotonic: u64,
        pub memory_total: u64,
        pub memory_free: u64,
        pub cpus: u32,
        /// Compartments that have been started and not yet released.
        pub compartments: u32,
    }

    pub struct Refused {
        pub session: u32,
        /// The [`Error`](crate::call::Error) that stopped the start.
        pub error: u32,
    }

    pub struct Exited {
        pub session: u32,
        /// An [`Ending`](crate::call::Ending).
        pub ending: u32,
        /// After `Ending::Exited`, the bytes of an [`Outcome`](crate::launch::Outcome). After
        /// `Ending::Faulted`, the address of the instruction.
        pub detail: u64,
    }

    pub struct Released {
        pub session: u32,
        pub unused: u32,
        /// Nanoseconds from reading the request to freeing the last page.
        pub life: u64,
        /// Nanoseconds of CPU time.
        pub cpu_time: u64,
        pub peak_memory: u64,
    }
}
