//! What a handle can stand for.

use bulkhead_kernel_abi::call::{HandleInfo, ObjectKind};

use super::endpoint::Reply;
use super::{Budget, Domain, Endpoint, Gate, Interrupt, Memory, Port, Signal, Space, Thread};
use crate::pages::{Object, Ref};

/// Authority over the machine itself.
pub struct Node;

impl Object for Node {}

/// A type of object that a handle can name.
pub trait Kind: Object {
    fn wrap(object: Ref<Self>) -> Capability;
    fn unwrap(capability: &Capability) -> Option<&Ref<Self>>;
}

macro_rules! kinds {
    ($($kind:ident),*) => {
        pub enum Capability {
            $($kind(Ref<$kind>),)*
            Reply(Reply),
            /// Holds a handle's place in a clone, until something is granted there.
            Vacant,
        }

        impl Capability {
            /// There is only ever one of a reply.
            pub fn duplicate(&self) -> Option<Capability> {
                match self {
                    $(Capability::$kind(object) => Some(Capability::$kind(object.clone())),)*
                    Capability::Reply(_) | Capability::Vacant => None,
                }
            }

            fn kind(&self) -> ObjectKind {
                match self {
                    $(Capability::$kind(_) => ObjectKind::$kind,)*
                    Capability::Reply(_) => ObjectKind::Reply,
                    Capability::Vacant => ObjectKind::Vacant,
                }
            }
        }

        $(impl Kind for $kind {
            fn wrap(object: Ref<Self>) -> Capability {
                Capability::$kind(object)
            }

            fn unwrap(capability: &Capability) -> Option<&Ref<Self>> {
                if let Capability::$kind(object) = capability { Some(object) } else { None }
            }
        })*
    };
}

kinds!(Budget, Domain, Space, Memory, Thread, Port, Signal, Endpoint, Gate, Interrupt, Node);

impl Capability {
    /// All but the handle's own part.
    pub fn describe(&self) -> HandleInfo {
        let (size, revoked) = match self {
            Capability::Memory(memory) => (memory.info().size, false),
            Capability::Signal(signal) => (0, signal.is_revoked()),
            Capability::Gate(gate) => (0, gate.is_revoked()),
            _ => (0, false),
        };
        HandleInfo {
            kind: self.kind() as u32,
            size,
            revoked: revoked.into(),
            ..HandleInfo::default()
        }
    }
}
