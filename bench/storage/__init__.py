"""The writable layer, a volume and a host folder, against overlayfs, ext4 and virtiofs."""
