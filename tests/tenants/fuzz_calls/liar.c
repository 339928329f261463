/* A FUSE server whose answers have the right shape, and now and then a wild field. */
#include "fuzz.h"
#include <linux/fuse.h>
#include <sys/mount.h>

static struct fuse_attr attributes(long node) {
    int type = node == FUSE_ROOT_ID ? S_IFDIR : (int[]){S_IFREG, S_IFREG, S_IFDIR, S_IFLNK}[node & 3];
    return (struct fuse_attr){.ino = node, .size = offset(), .mode = type | 0777, .nlink = 1};
}

static struct fuse_entry_out entry(long node) {
    return (struct fuse_entry_out){.nodeid = node, .entry_valid = below(2), .attr_valid = below(2), .attr = attributes(node)};
}

static long answer(const struct fuse_in_header *request) {
    struct created { struct fuse_entry_out entry; struct fuse_open_out opened; };
    switch (request->opcode) {
    case FUSE_INIT: return STRUCT(struct fuse_init_out, 7, 31, .flags = some_of(-1), .max_write = 16 * PAGE);
    case FUSE_LOOKUP: case FUSE_MKDIR: case FUSE_MKNOD: case FUSE_SYMLINK: case FUSE_LINK:
        return ARRAY(struct fuse_entry_out, entry(below(12)));
    case FUSE_CREATE: return STRUCT(struct created, entry(4 * below(5)), {.fh = 1});
    case FUSE_GETATTR: case FUSE_SETATTR: return STRUCT(struct fuse_attr_out, .attr = attributes(request->nodeid));
    case FUSE_OPEN: case FUSE_OPENDIR: return LONGS(1, some_of(15));
    case FUSE_WRITE: return LONGS(((struct fuse_write_in *)(request + 1))->size);
    case FUSE_READDIR: return one_in(2) ? last_size = 0 : LONGS(below(12), below(4), PAIR(1, below(16)), 'a' + below(5));
    case FUSE_READLINK: return ARRAY(char, 'a' + below(5));
    case FUSE_STATFS: return STRUCT(struct fuse_statfs_out, {.blocks = edge(), .bsize = PAGE});
    case FUSE_GETLK: return LONGS(offset(), offset(), below(3));
    case FUSE_LSEEK: return LONGS(offset());
    case FUSE_READ: case FUSE_GETXATTR: case FUSE_LISTXATTR: return buffer();
    default: return last_size = 0;
    }
}

static _Noreturn void serve(int device) {
    static long request[1 << 18];
    struct fuse_in_header *header = (void *)request;
    map_scratch();
    while (read(device, request, sizeof request) > 0 || errno == EINTR) {
        struct iovec parts[] = {{NULL, sizeof(struct fuse_out_header)}, {(void *)answer(header), last_size}};
        int error = one_in(10) ? -below(40) : 0;
        struct fuse_out_header reply = {parts[0].iov_len + (error ? 0 : parts[1].iov_len), error, header->unique};
        parts[0].iov_base = &reply;
        if (writev(device, parts, error ? 1 : 2) < 0) {
            reply = (struct fuse_out_header){sizeof reply, -EIO, header->unique};
            (void)!write(device, &reply, sizeof reply);
        }
    }
    _exit(0);
}

/* The server is a process that makes no random calls, so it need not be guarded. */
void serve_lies(void) {
    int device = open("/dev/fuse", O_RDWR);
    const char *options = format("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    bool is_mounted = !mount("lies", FUSE_FOLDER, "fuse", 0, options);
    if (is_mounted && !fork()) serve(device);
    close(device);
    if (is_mounted) (void)!chdir(FUSE_FOLDER);
}
