/* The desk and the Gate of a volume's file server. abi/services/src/fuse has the messages. */
#include "fuzz.h"
#include <linux/fuse.h>

enum { DESK_OFFSET = 64, DESK_SIZE = (1 << 20) + 2 * PAGE, CLAIM = 0x4248, SYNCHRONISE_ALL = 50, KEPT = 8 };

static long gate, nodes[KEPT], length;
static struct opened { long node, handle; } files[KEPT];
static char *desk;

static void add(const void *bytes, long size) { memcpy(desk + length, bytes, size), length += size; }
#define ADD(type, ...) add(&(type){__VA_ARGS__}, sizeof(type))

static void add_text(const char *text) { add(text, strlen(text) + 1); }
static void add_name(void) {
    if (one_in(20)) length += 1 + sprintf(desk + length, "%0*d", (int)ONE_OF(255, 256, 4095, 5000), (int)below(3));
    else add_text(one_in(12) ? ONE_TEXT("", ".", "..", "a/b", "/") : ONE_TEXT("a", "b", "c", "d", "e"));
}

static long any_node(void) { return one_in(3) ? FUSE_ROOT_ID : nodes[below(KEPT)] ?: FUSE_ROOT_ID; }
static long size(void) { return ONE_OF(0, 1, below(300), PAGE, below(3 * PAGE), one_in(8) << 20); }
static long offset(void) { return one_in(5) ? edge() : ONE_OF(0, size(), below(64) * PAGE); }
static long access_mode(void) { return ONE_OF(O_RDWR, O_RDWR, O_RDONLY, O_WRONLY) | some_of(O_APPEND); }

/* Returns the node that the request is about. */
static long add_body(int operation) {
    struct opened file = files[below(KEPT)];
    long count = size();
    switch (operation) {
    case FUSE_SYMLINK: add_name(); /* fall through */
    case FUSE_LOOKUP: case FUSE_UNLINK: case FUSE_RMDIR: return add_name(), any_node();
    case FUSE_MKNOD: return ADD(struct fuse_mknod_in, .mode = below(16) << 12 | 0644), add_name(), any_node();
    case FUSE_MKDIR: return ADD(struct fuse_mkdir_in, .mode = 0755), add_name(), any_node();
    case FUSE_CREATE: return ADD(struct fuse_create_in, .flags = access_mode(), .mode = S_IFREG | 0644), add_name(), any_node();
    case FUSE_LINK: return ADD(long, any_node()), add_name(), any_node();
    case FUSE_RENAME: return ADD(long, any_node()), add_name(), add_name(), any_node();
    case FUSE_RENAME2: return ADD(long[2], any_node(), below(4)), add_name(), add_name(), any_node();
    case FUSE_OPEN: return ADD(long, access_mode()), any_node();
    case FUSE_OPENDIR: return ADD(long, 0), any_node();
    case FUSE_GETATTR: return ADD(long[2], below(2), file.handle), any_node();
    case FUSE_SETATTR:
        ADD(struct fuse_setattr_in, some_of(0x1ff), .fh = file.handle, .size = offset(), .atime = edge(), .mtime = edge(), .mode = any_word());
        return one_in(2) ? file.node : any_node();
    case FUSE_SETXATTR: return ADD(int[2], count, below(3)), add_text(ONE_TEXT("user.a", "user.b", "")), length += count, any_node();
    case FUSE_GETXATTR: case FUSE_LISTXATTR: ADD(long, count); /* fall through */
    case FUSE_REMOVEXATTR: return add_text(ONE_TEXT("user.a", "user.b", "")), any_node();
    case FUSE_BATCH_FORGET: return ADD(long[3], 1, any_node(), ONE_OF(1, 1, edge())), 0;
    case FUSE_READ: case FUSE_READDIR: case FUSE_WRITE:
        ADD(struct fuse_read_in, file.handle, offset(), count, .flags = access_mode());
        return length += operation == FUSE_WRITE ? count : 0, file.node;
    case FUSE_GETLK: case FUSE_SETLK:
        return ADD(struct fuse_lk_in, file.handle, below(3), {offset(), offset(), below(3), 1}, below(2), 0), file.node;
    case FUSE_FALLOCATE: return ADD(long[4], file.handle, offset(), offset(), ONE_OF(0, 1, 3, 16)), file.node;
    case FUSE_LSEEK: return ADD(long[3], file.handle, offset(), ONE_OF(SEEK_DATA, SEEK_HOLE)), file.node;
    case FUSE_READLINK: return any_node();
    default: return ADD(long[3], file.handle, below(2), 0), file.node;
    }
}

static void learn(int operation, long node, const long *reply) {
    switch (operation) {
    case FUSE_CREATE: files[below(KEPT)] = (struct opened){reply[0], reply[sizeof(struct fuse_entry_out) / 8]}; /* fall through */
    case FUSE_LOOKUP: case FUSE_MKDIR: case FUSE_MKNOD: case FUSE_SYMLINK: case FUSE_LINK: nodes[below(KEPT)] = reply[0]; break;
    case FUSE_OPEN: case FUSE_OPENDIR: files[below(KEPT)] = (struct opened){node, reply[0]};
    }
}

static bool step(void) {
    int operation = one_in(3) ? ONE_OF(FUSE_LOOKUP, FUSE_CREATE, FUSE_OPEN, FUSE_WRITE, FUSE_WRITE, FUSE_SETATTR, FUSE_RENAME2)
                              : one_in(40) ? CLAIM : below(SYNCHRONISE_ALL + 1);
    length = sizeof(struct fuse_in_header);
    long node = add_body(operation);
    *(struct fuse_in_header *)desk = (struct fuse_in_header){.len = length, .opcode = operation, .unique = 1, .nodeid = node};
    while (one_in(5)) spoil(desk, length < 128 ? length : 128);
    long message[11] = {0, one_in(30) ? ONE_OF(edge(), below(length)) : length};
    if (one_in(50)) message[7 + below(4)] = KERNEL(MemoryCreate, grant("budget"), PAGE, SHARED_MEMORY);
    long given = message[7] | message[8] | message[9] | message[10];
    GRANTED(KERNEL(GateCall, gate, message));
    KERNEL(HandleClose, given);
    struct fuse_out_header *reply = (void *)desk;
    CHECK(message[1] || reply->error != -EIO);
    bool succeeded = !message[1] && !reply->error;
    if (succeeded) learn(operation, node, (long *)(reply + 1));
    return succeeded;
}

static long find_desk(void) {
    for (int generation = 1; generation < 64; generation++)
        for (long index = 0, info[2]; index < 64; index++)
            if (!KERNEL(MemoryInfo, HANDLE(generation, index), info) && info[0] == DESK_SIZE) return HANDLE(generation, index);
    FAIL("the personality has no desk");
}

HELPER(volume) {
    gate = await_session("volume").doorbell;
    desk = map_whole(find_desk()) + DESK_OFFSET;
    return repeat(argv[0], 1000, step), 0;
}
