//! Each test plays the node, against a temporary folder.

mod client;
mod confinement;
mod contents;
mod fuzz;
mod garbage;
mod limits;
mod locks;
mod names;
mod privileges;
mod setting;
mod views;
