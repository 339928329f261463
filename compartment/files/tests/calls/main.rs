//! The file system calls, made as a program makes them, on a small image.

mod attributes;
mod code;
mod contents;
mod descriptors;
mod layer;
mod listing;
mod locks;
mod mounts;
mod paths;
mod pipes;
mod process;
mod renames;
mod special;
