//! What a handle can stand for.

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
