//! Messages between the daemon and the supervisor, on the supervisor's control lanes.
//!
//! Each is a [`MessageHeader`] and then `length` bytes. Frames may cut a message anywhere. The
//! supervisor answers requests in their order. One about a compartment that has ended is refused with
//! `Error::Dead`.

use crate::call::HandleInfo;

pub const MAX_HOLDINGS: usize = 256;

/// The longest [`Launch`](crate::launch::Launch), strings included.
pub const MAX_LAUNCH: usize = 4 * 1024 * 1024;

numbered! {
    pub enum Request {
        /// A [`Start`], its port's [`Rule`](crate::network::Rule)s, unless it is a clone a
        /// [`Launch`](crate::launch::Launch), and its first orders. The answer is `Refused`, or
        /// `Started`, `Exited` and `Released` in that order.
        Start,
        /// A [`Session`]: ends that compartment at once.
        Kill,
        /// No body. The answer is `Status`.
        Probe,
        /// A [`SetClock`].
        SetClock,
        /// A [`Session`]: stops all of that compartment's threads. The answer is `Done` or `Refused`.
        Pause,
        /// A [`Session`]. The answer is `Done` or `Refused`.
        Resume,
        /// An [`Attach`]: gives a running compartment one more session. The answer, for the new
        /// session, is `Done` or `Refused`. Its lanes end with a `Detach`, or with the compartment.
        Attach,
        /// An [`Attach`]: takes that session away again. There is no answer.
        Detach,
        /// A [`Session`]. The answer is `Measured` or `Refused`.
        Measure,
        /// A [`ListHoldings`]. The answer is `Holdings` or `Refused`.
        ListHoldings,
        /// A [`NewBudget`]. There is no answer: if it fails, each start in it is refused.
        NewBudget,
        /// A budget's number, as a `u32`. Ends whatever is in it. There is no answer.
        RemoveBudget,
        /// A [`Service`](crate::tasks::Service), as a `u32`. Kills that task, which is then started
        /// again. There is no answer.
        Restart,
        /// A [`Snapshot`]: keeps a frozen copy of a compartment, which must not be paused. The
        /// answer is `Done` or `Refused`.
        Snapshot,
        /// A template's number, as a `u32`. Its clones go on. There is no answer.
        RemoveTemplate,
        /// An [`Equip`](crate::storage::Equip): gives a running compartment a folder, a volume or a
        /// disk.
        Equip,
        /// A [`Join`]: as `Attach`, and the session comes with a Budget beneath the compartment's.
        /// `Measure` tells of that.
        Join,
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
        /// A [`Session`].
        Done,
        /// A [`Measured`].
        Measured,
        /// A [`Session`], and then up to [`MAX_HOLDINGS`] of [`Holding`]. Fewer means the end.
        Holdings,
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
        /// The number of the budget that it shares, or zero.
        pub budget: u32,
        /// The number of the template that it is a clone of, or zero. A clone has its template's
        /// image and code, and must have a port if and only if that had.
        pub template: u32,
        /// The first bytes of its inbound control lane, which take their part of its credit.
        pub orders_size: u32,
        /// Not zero for a [file server](crate::storage), which has no image, port or launch.
        pub is_file_server: u64,
        pub image: Extent,
        /// A function's code, which is an image too. Its size is zero if there is none.
        pub code: Extent,
        pub limits: Limits,
        pub port: crate::network::PortSpec,
    }

    /// A place in the image window. Both are multiples of the page size.
    pub struct Extent {
        pub offset: u64,
        pub size: u64,
    }

    pub struct Snapshot {
        pub session: u32,
        /// Chosen by the host, and not zero.
        pub template: u32,
        /// The number of the budget that pays for it, or zero.
        pub budget: u32,
    }

    /// Zero means the default.
    pub struct Limits {
        /// In bytes. A compartment's default is half of the node's, and a budget's is all.
        pub memory: u64,
        /// The bytes that it can count on, whatever others take.
        pub reservation: u64,
        /// Linux processes and threads.
        pub threads: u64,
        /// One bit for each CPU that may be used.
        pub cpus: u64,
        /// CPU time, in thousandths of one CPU.
        pub quota: u64,
        /// Its weight among its siblings, when they compete for CPUs.
        pub shares: u64,
    }

    pub struct NewBudget {
        /// Chosen by the host, and not zero. It replaces nothing: one in use is left as it is.
        pub number: u32,
        /// Zero for none.
        pub parent: u32,
        pub limits: Limits,
    }

    pub struct Attach {
        pub session: u32,
        /// The session that the compartment was started with.
        pub compartment: u32,
        /// For a job in a pod's member: that member's session. Otherwise zero.
        pub member: u32,
    }

    pub struct Join {
        pub session: u32,
        pub compartment: u32,
        pub limits: Limits,
    }

    pub struct Measured {
        pub session: u32,
        pub threads: u32,
        pub memory: u64,
        pub peak_memory: u64,
        pub memory_limit: u64,
        /// Nanoseconds of CPU time, and the node's monotonic clock.
        pub cpu_time: u64,
        pub monotonic: u64,
        /// When the request to start it was read.
        pub started_at: u64,
    }

    pub struct ListHoldings {
        pub session: u32,
        /// The place in the compartment's table to start from.
        pub index: u32,
    }

    /// A capability that a compartment holds.
    pub struct Holding {
        /// The manifest's name for it, padded with NULs. Empty for one that the compartment made.
        pub name: [u8; 16],
        pub info: HandleInfo,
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
        /// How often each [`Service`](crate::tasks::Service) has been started, in their order.
        pub starts: [u64; crate::tasks::SERVICES],
        /// Not zero if each device reaches only its own driver's buffers.
        pub has_iommu: u64,
    }

    pub struct Refused {
        pub session: u32,
        /// An [`Error`](crate::call::Error).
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
        /// The node's monotonic clock then.
        pub freed_at: u64,
        /// Nanoseconds of CPU time.
        pub cpu_time: u64,
        pub peak_memory: u64,
    }
}
