/* The contents and attributes of regular files. */
#include "harness.h"

static int create(void) { return OK(open("file", O_RDWR | O_CREAT, 0600)); }

FILE_TEST(open_creates_a_file_with_the_mode_less_the_umask) {
    FAILS(open("file", O_RDONLY), ENOENT);
    EQUAL(umask(027), 0);
    struct stat status = fstat_of(OK(open("file", O_WRONLY | O_CREAT | O_EXCL, 0666)));
    EQUAL(status.st_mode, S_IFREG | 0640);
    CHECK(status.st_size == 0 && status.st_nlink == 1 && status.st_uid == 0 && status.st_gid == 0);
    EQUAL(stat_of("file").st_ino, status.st_ino);
    FAILS(open("file", O_WRONLY | O_CREAT | O_EXCL, 0666), EEXIST);
}

FILE_TEST(a_descriptor_allows_only_its_access_mode) {
    char byte;
    write_file("file", "abc", 0600);
    int reader = OK(open("file", O_RDONLY)), path = OK(open("file", O_PATH));
    FAILS(write(reader, "x", 1), EBADF);
    FAILS(ftruncate(reader, 0), EINVAL);
    FAILS(read(OK(open("file", O_WRONLY)), &byte, 1), EBADF);
    FAILS(read(path, &byte, 1), EBADF);
    EQUAL(fstat_of(path).st_size, 3);
}

FILE_TEST(lseek_moves_the_offset_and_pread_and_pwrite_do_not) {
    char text[8] = {0};
    int fd = create();
    put(fd, "abcdef");
    EQUAL(lseek(fd, -4, SEEK_END), 2);
    EQUAL(pwrite(fd, "X", 1, 3), 1);
    EQUAL(pread(fd, text, 7, 4), 2);
    SAME_TEXT(read_to_end(fd), "cXef");
    FAILS(lseek(fd, -7, SEEK_CUR), EINVAL);
    FAILS(pread(fd, text, 1, -1), EINVAL);
    EQUAL(lseek(fd, 100, SEEK_SET), 100);
    EQUAL(read(fd, text, 1), 0);
    EQUAL(fstat_of(fd).st_size, 6);
}

FILE_TEST(readv_and_writev_fill_their_buffers_in_order) {
    char head[3] = {0}, tail[9] = {0};
    int fd = create();
    EQUAL(writev(fd, (struct iovec[]){{"abc", 3}, {NULL, 0}, {"de", 2}}, 3), 5);
    EQUAL(preadv(fd, (struct iovec[]){{head, 2}, {tail, 8}}, 2, 0), 5);
    SAME_TEXT(head, "ab");
    SAME_TEXT(tail, "cde");
    FAILS(readv(fd, private_pages(5), IOV_MAX + 1), EINVAL);
}

FILE_TEST(megabytes_written_in_odd_pieces_read_back) {
    enum { PIECE = 10007, PIECES = 400, SIZE = PIECE * PIECES };
    char *written = malloc(SIZE), *got = malloc(SIZE + 1);
    int fd = create();
    for (int i = 0; i < SIZE; i++) written[i] = i % 251;
    for (int i = 0; i < PIECES; i++) EQUAL(write(fd, written + i * PIECE, PIECE), PIECE);
    OK(fsync(fd));
    EQUAL(pread(fd, got, SIZE + 1, 0), SIZE);
    EQUAL(memcmp(written, got, SIZE), 0);
}

FILE_TEST(appends_from_several_processes_never_overwrite) {
    pid_t writers[4];
    for (int i = 0; i < COUNT(writers); i++)
        writers[i] = CHILD({
            int fd = OK(open("file", O_WRONLY | O_CREAT | O_APPEND, 0600));
            for (int line = 0; line < 200; line++) put(fd, "0123456789");
        });
    for (int i = 0; i < COUNT(writers); i++) SUCCEEDS(writers[i]);
    EQUAL(strlen(read_file("file")), 4 * 200 * 10);
}

FILE_TEST(truncated_bytes_come_back_as_zeros) {
    char bytes[6];
    int fd = create();
    put(fd, "abcdef");
    OK(ftruncate(fd, 2));
    OK(truncate("file", 6));
    EQUAL(pread(fd, bytes, 6, 0), 6);
    EQUAL(memcmp(bytes, "ab\0\0\0\0", 6), 0);
    FAILS(ftruncate(fd, -1), EINVAL);
    OK(open("file", O_WRONLY | O_TRUNC));
    EQUAL(fstat_of(fd).st_size, 0);
    EQUAL(lseek(fd, 0, SEEK_CUR), 6);
}

FILE_TEST(a_hole_reads_as_zeros_and_takes_no_room) {
    char bytes[3];
    long far = 8L << 30;
    int fd = create();
    EQUAL(pwrite(fd, "x", 1, far), 1);
    EQUAL(fstat_of(fd).st_size, far + 1);
    CHECK(fstat_of(fd).st_blocks < 100000);
    EQUAL(pread(fd, bytes, 3, far - 2), 3);
    EQUAL(memcmp(bytes, "\0\0x", 3), 0);
}

FILE_TEST(an_unlinked_file_lives_while_it_is_open) {
    int fd = create();
    OK(unlink("file"));
    EQUAL(fstat_of(fd).st_nlink, 0);
    put(fd, "old");
    write_file("file", "new", 0600);
    OK(lseek(fd, 0, SEEK_SET));
    SAME_TEXT(read_to_end(fd), "old");
}

FILE_TEST(utimensat_sets_times_and_a_write_advances_them) {
    int fd = create();
    OK(utimensat(AT_FDCWD, "file", (struct timespec[]){{1000, 0}, {2000, 0}}, 0));
    OK(futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {3000, 0}}));
    CHECK(fstat_of(fd).st_atime == 1000 && fstat_of(fd).st_mtime == 3000);
    FAILS(futimens(fd, (struct timespec[]){{0, SECOND}, {0, 0}}), EINVAL);
    put(fd, "x");
    CHECK(labs(fstat_of(fd).st_mtime - time(NULL)) < 60);
}

FILE_TEST(statx_agrees_with_stat) {
    struct statx extended;
    write_file("file", "abc", 0640);
    OK(syscall(SYS_statx, AT_FDCWD, "file", 0, STATX_BASIC_STATS, &extended));
    CHECK(extended.stx_size == 3 && extended.stx_mode == (S_IFREG | 0640));
    EQUAL(extended.stx_ino, stat_of("file").st_ino);
    EQUAL(extended.stx_mtime.tv_sec, stat_of("file").st_mtime);
}

FILE_TEST(seeking_finds_the_data_and_the_holes) {
    const off_t far = 1L << 36, piece = 1 << 16;
    int fd = OK(open("sparse", O_CREAT | O_RDWR, 0600));
    EQUAL(pwrite(fd, memset(malloc(piece), 1, piece), piece, far), piece);
    OK(ftruncate(fd, 2 * far));
    EQUAL(lseek(fd, 0, SEEK_HOLE), 0);
    EQUAL(lseek(fd, 0, SEEK_DATA), far);
    EQUAL(lseek(fd, far + 1, SEEK_DATA), far + 1);
    off_t hole = OK(lseek(fd, far, SEEK_HOLE));
    CHECK(hole >= far + piece && hole < 2 * far);
    FAILS(lseek(fd, far + far / 2, SEEK_DATA), ENXIO);
}
