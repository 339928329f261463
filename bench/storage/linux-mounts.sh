# shellcheck shell=dash
# As Docker has it, one ext4 holds the volumes and the upper layers.
for module in overlay fuse virtiofs; do
    busybox insmod "/modules/$module.ko"
done
mkdir /run/disk /run/folder /run/root
mount -t ext4 /dev/vdb /run/disk
mkdir /run/disk/volume

# with_layer COMMAND...: runs it with a new writable layer at /run/root, and says how it ended.
with_layer() {
    local layer
    layer=$(mktemp --directory --tmpdir=/run/disk)
    mkdir "$layer/upper" "$layer/work"
    mount -t overlay -o "lowerdir=/mnt,upperdir=$layer/upper,workdir=$layer/work" overlay /run/root &&
        "$@"
    echo "ended with $?"
    # This also writes the layer out, so that the next run does not pay for it.
    umount /run/root
}
