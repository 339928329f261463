# shellcheck shell=dash
# Two network namespaces on a bridge with the uplink, as a container engine would make them.
for module in failover net_failover virtio_net llc stp bridge veth; do
    busybox insmod "/modules/$module.ko"
done
ip link add bridge mtu 65520 type bridge
ip link set eth0 mtu 65520 master bridge up
ip link set bridge up

# join NAME LAST_BYTE: the uplink knows a member by a link address that is made from its IP address.
join() {
    ip netns add "$1"
    ip link add "$1" mtu 65520 master bridge up type veth \
        peer eth0 netns "$1" mtu 65520 address "02:42:0a:57:00:$(printf %02x "$2")"
    ip -netns "$1" address add "10.87.0.$2/18" dev eth0
    ip -netns "$1" link set eth0 up
}
join server 10
join client 11
