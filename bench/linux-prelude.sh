# shellcheck shell=dash
# Opens the Linux guest's script for every row but the boot, which needs none of this.
export PATH=/usr/sbin:/usr/bin
mount --bind / /mnt
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs tmp /tmp
mount -t tmpfs run /run
busybox ip link set lo up

# bundle ARGUMENTS [ROOT]: makes /run/bundle, with crun's default settings and these arguments in JSON.
bundle() {
    rm -rf /run/bundle
    mkdir /run/bundle
    (cd /run/bundle && crun spec)
    sed -i -e 's|"terminal": true|"terminal": false|' -e "s|\"rootfs\"|\"${2:-/mnt}\"|" \
        -e "s|\"sh\"|$1|" /run/bundle/config.json
}

# Puts the second disk at /srv, with a /tmp in memory, as a compartment's is.
mount_jobs() {
    mountpoint -q /srv || { mount -t ext4 -o noatime /dev/vdb /srv && mount -t tmpfs tmp /srv/tmp; }
}

# contain NAME CONFIGURATION
contain() {
    mkdir -p "/run/$1"
    printf '%s\n' "$2" > "/run/$1/config.json"
    runc run -b "/run/$1" "$1" < /dev/null
}
