//! Bounds on what an archive can make the host do. None bounds the number of stored images.

/// Bytes in a path or a link's target: Linux's `PATH_MAX`, less the NUL.
pub const MAX_PATH: usize = 4095;

/// Folders above an entry, once symbolic links are resolved.
pub const MAX_DEPTH: usize = 1024;

/// Symbolic links followed in one path, as on Linux.
pub const MAX_SYMLINKS: usize = 40;

/// Entries in all of an image's layers, implied folders included; also members of an archive.
pub const MAX_ENTRIES: usize = 4_000_000;

/// Bytes of names, link targets and extended attributes in all of an image's layers.
pub const MAX_METADATA: usize = 512 << 20;

/// Bytes of file contents in all of an image's layers, holes included.
pub const MAX_CONTENTS: u64 = 64 << 30;

/// Bytes in one PAX header, GNU long name or sparse map.
pub const MAX_EXTENSION: u64 = 1 << 20;

/// Bytes in one manifest, index or configuration.
pub const MAX_JSON: u64 = 8 << 20;

/// Layers in one image.
pub const MAX_LAYERS: usize = 1024;

/// Layers that one pull downloads at a time.
pub const MAX_DOWNLOADS: usize = 4;

/// Images in one archive.
pub const MAX_IMAGES_PER_ARCHIVE: usize = 256;

/// Indexes and manifests read to find one image.
pub const MAX_MANIFESTS: usize = 64;

/// Bytes in an image's `/etc/passwd` or `/etc/group`.
pub const MAX_ACCOUNT_FILE: usize = 16 << 20;

/// Bytes in the zip of a function's code, and in its files. Both are Lambda's limits.
pub const MAX_ZIP: u64 = 50 << 20;
pub const MAX_CODE: u64 = 250 << 20;

/// Files, folders and links in a function's code.
pub const MAX_CODE_ENTRIES: usize = 200_000;
