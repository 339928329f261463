//! The store and the window through their public interface, on archives that the tests generate.

mod archives;
mod crashes;
mod folders;
mod layers;
mod layouts;
mod names;
mod support;
mod users;
mod window;
