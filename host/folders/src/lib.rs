//! Serves a folder.
