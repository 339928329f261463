//! The store and the window through their public interface, on archives that the tests generate.

mod archives;
mod code;
mod commits;
mod crashes;
mod folders;
mod fuzz;
mod layers;
mod layouts;
mod names;
mod saving;
mod support;
mod users;
mod window;
