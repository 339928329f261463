//! From registers to a handler's typed arguments, and from its result back.

use bulkhead_base::{Argument, Form, Result, UserAddress};
use bulkhead_process::Task;
use bulkhead_vfs::{Caller, Fd};

#[derive(Clone, Copy)]
pub struct Signature {
    pub arguments: &'static [Form],
    pub result: Form,
}

/// `Shape` only keeps the implementations apart.
pub trait Handler<Shape> {
    const SIGNATURE: Signature;

    fn call(self, task: &mut Task) -> Result<u64>;
}

pub const fn signature<Shape, H: Handler<Shape>>(_: &H) -> Signature {
    H::SIGNATURE
}

pub trait Returned {
    const FORM: Form;

    fn into_register(self) -> u64;
}

macro_rules! returned {
    ($($type:ty, $form:ident, $convert:expr;)*) => {$(
        impl Returned for $type {
            const FORM: Form = Form::$form;

            #[inline(always)]
            fn into_register(self) -> u64 {
                let convert: fn(Self) -> u64 = $convert;
                convert(self)
            }
        }
    )*};
}

returned! {
    (), Long, |()| 0;
    u32, Long, u64::from;
    u64, Long, |value| value;
    usize, Long, |value| value as u64;
    Fd, Long, |fd| fd.0 as u64;
    UserAddress, Address, |address| address.0;
}

macro_rules! handlers {
    ($($type:ident $value:ident)*) => {
        handlers!(@one &Caller, |task| &task.caller, $($type $value)*);
        handlers!(@one &Task, |task| &*task, $($type $value)*);
        handlers!(@one &mut Task, |task| task, $($type $value)*);
    };
    (@one $first:ty, |$task:ident| $lend:expr, $($type:ident $value:ident)*) => {
        impl<Function, Value: Returned, $($type: Argument),*> Handler<($first, Value, $($type),*)> for Function
        where
            Function: Fn($first, $($type),*) -> Result<Value>,
        {
            const SIGNATURE: Signature = Signature { arguments: &[$($type::FORM),*], result: Value::FORM };

            #[inline(always)]
            fn call(self, $task: &mut Task) -> Result<u64> {
                let [$($value,)* ..] = $task.call_arguments();
                self($lend, $($type::from_register($value)),*).map(Value::into_register)
            }
        }
    };
}

handlers!();
handlers!(A a);
handlers!(A a B b);
handlers!(A a B b C c);
handlers!(A a B b C c D d);
handlers!(A a B b C c D d E e);
handlers!(A a B b C c D d E e F f);
