/* Steps that write more files than fit in memory, and check every byte. Sizes are in MiB. */
#include "harness.h"

#define MEBIBYTE (1L << 20)
/* A prime, so that a page in the wrong place never holds the right bytes. */
#define PERIOD 1048573L

/* Up to a MiB of an endless text, from this place in it. */
static const char *text_at(long place) {
    static uint64_t words[2 * MEBIBYTE / 8];
    if (!words[0]) {
        uint64_t state = 88172645463325252;
        for (int i = 0; i < COUNT(words) / 2; i++) state ^= state << 13, state ^= state >> 7, words[i] = state ^= state << 17;
        memcpy((char *)words + PERIOD, words, PERIOD);
        memcpy((char *)words + 2 * PERIOD, words, sizeof words - 2 * PERIOD);
    }
    return (char *)words + place % PERIOD;
}

static long least(long one, long other) { return one < other ? one : other; }

/* False if there was no more room. */
static bool write_text(const char *path, long place, long size) {
    int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
    long done = 0;
    for (long count; done < size; done += count)
        if ((count = write(fd, text_at(place + done), least(size - done, MEBIBYTE))) == -1) {
            EQUAL(errno, ENOSPC);
            break;
        }
    EQUAL(fstat_of(fd).st_size, done);
    OK(close(fd));
    return done == size;
}

static void check_text(const char *path, long place, long size) {
    static char bytes[MEBIBYTE];
    int fd = OK(open(path, O_RDONLY));
    long done = 0;
    for (long count; (count = OK(read(fd, bytes, sizeof bytes))); done += count)
        if (memcmp(bytes, text_at(place + done), count)) FAIL("%s is wrong in the MiB from %ld", path, done);
    EQUAL(done, size);
    OK(close(fd));
}

HELPER(write_large) {
    CHECK(write_text(argv[0], 0, atol(argv[1]) * MEBIBYTE));
    return 0;
}

HELPER(check_large) {
    check_text(argv[0], 0, atol(argv[1]) * MEBIBYTE);
    return 0;
}

/* Prints how many bytes there was room for. */
HELPER(fill) {
    CHECK(!write_text(argv[0], 0, 1024 * MEBIBYTE));
    check_text(argv[0], 0, stat_of(argv[0]).st_size);
    printf("%ld\n", stat_of(argv[0]).st_size);
    return 0;
}

HELPER(small_files) {
    long count = atol(argv[0]);
    for (long i = 0; i < count; i++) CHECK(write_text(format("%ld", i), i * 101, i * 7919 % 30000));
    for (long i = 0; i < count; i++) check_text(format("%ld", i), i * 101, i * 7919 % 30000);
    for (long i = 0; i < count; i++) OK(unlink(format("%ld", i)));
    return 0;
}

HELPER(take_memory) {
    long pages = atol(argv[0]) * MEBIBYTE / PAGE;
    volatile char *memory = private_pages(pages);
    for (long page = 0; page < pages; page++) memory[page * PAGE] = 1;
    return 0;
}

/* The model keeps each file's changes, since its bytes would not fit in memory either. */

enum { FILES = 16, FILE_SIZE = 4 * MEBIBYTE, STEPS = 400, ZEROS = -1 };

static struct model {
    int fd, count;
    long size;
    struct change { long start, end, place; } changes[STEPS + 8];
} models[FILES];

static void note(struct model *file, long start, long end, long place) {
    file->changes[file->count++] = (struct change){start, end, place};
}

static void expect(const struct model *file, long start, long length, const char *found) {
    static char expected[MEBIBYTE];
    memset(expected, 0, length);
    for (const struct change *change = file->changes; change < file->changes + file->count; change++) {
        long from = change->start > start ? change->start : start, to = least(change->end, start + length);
        if (from >= to) continue;
        if (change->place == ZEROS) memset(expected + from - start, 0, to - from);
        else memcpy(expected + from - start, text_at(change->place + from), to - from);
    }
    if (memcmp(found, expected, length)) FAIL("file %ld is wrong in %ld bytes from %ld", file - models, length, start);
}

static void read_back(const struct model *file, long start, long length) {
    static char bytes[MEBIBYTE];
    long count = OK(pread(file->fd, bytes, length, start));
    EQUAL(count, start < file->size ? least(length, file->size - start) : 0);
    expect(file, start, count, bytes);
    EQUAL(fstat_of(file->fd).st_size, file->size);
}

static void overwrite(struct model *file, long start, long length) {
    long place = random();
    EQUAL(pwrite(file->fd, text_at(place + start), length, start), length);
    note(file, start, start + length, place);
    if (start + length > file->size) file->size = start + length;
}

static void resize(struct model *file, long size) {
    OK(ftruncate(file->fd, file->size = size));
    note(file, size, LONG_MAX, ZEROS);
}

static void punch(struct model *file, long start, long length) {
    OK(fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, length));
    note(file, start, start + length, ZEROS);
}

static void store_through_a_mapping(struct model *file, long start, long length, int sharing) {
    if (start + length > file->size) return;
    long skipped = start % PAGE, place = random();
    char *mapped = OK(mmap(NULL, skipped + length, READ_WRITE, sharing, file->fd, start - skipped));
    expect(file, start, length, mapped + skipped);
    memcpy(mapped + skipped, text_at(place + start), length);
    if (sharing == MAP_SHARED) note(file, start, start + length, place);
    OK(munmap(mapped, skipped + length));
}

HELPER(against_a_model) {
    srandom(atol(argv[0]));
    char *lasting = NULL;
    for (struct model *file = models; file < models + FILES; file++) {
        file->fd = OK(open(format("%ld", file - models), O_RDWR | O_CREAT, 0600));
        for (long start = 0; start < FILE_SIZE; start += MEBIBYTE) overwrite(file, start, MEBIBYTE);
        /* The first is mapped throughout, and the second has no name. */
        if (file == models) lasting = OK(mmap(NULL, MEBIBYTE, PROT_READ, MAP_SHARED, file->fd, 0));
    }
    OK(unlink("1"));

    for (int step = 0; step < STEPS; step++) {
        struct model *file = &models[random() % FILES];
        long start = random() % FILE_SIZE, length = 1 + random() % (random() % 2 ? 3 * PAGE : MEBIBYTE);
        switch (random() % 8) {
        case 0: resize(file, FILE_SIZE - start / 2); break;
        case 1: punch(file, start, length); break;
        case 2: store_through_a_mapping(file, start, length, MAP_SHARED); break;
        case 3: store_through_a_mapping(file, start, length, MAP_PRIVATE); break;
        case 4: read_back(file, start, length); break;
        default: overwrite(file, start, length);
        }
    }

    expect(models, 0, MEBIBYTE, lasting);
    for (struct model *file = models; file < models + FILES; file++)
        for (long start = 0; start <= file->size; start += MEBIBYTE) read_back(file, start, MEBIBYTE);
    return 0;
}
