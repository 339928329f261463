/* The seals of fcntl(2), and the files that cannot be written because they run. */
#include "harness.h"

static int sealed(int seals) {
    int fd = OK(memfd_create("f", MFD_ALLOW_SEALING));
    put(fd, "text");
    OK(fcntl(fd, F_ADD_SEALS, seals));
    return fd;
}

TEST(each_seal_refuses_its_own_kind_of_change) {
    int fd = sealed(F_SEAL_SHRINK);
    FAILS(ftruncate(fd, 1), EPERM);
    OK(ftruncate(fd, 5));
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
    FAILS(fallocate(fd, 0, 0, 6), EPERM);
    FAILS(pwrite(fd, "x", 1, 5), EPERM);
    OK(pwrite(fd, "x", 1, 4));
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL));
    FAILS(pwrite(fd, "x", 1, 0), EPERM);
    FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1), EPERM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0), EPERM);
    FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), EPERM);
    EQUAL(fcntl(fd, F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL);
    EQUAL(fcntl(OK(memfd_create("f", 0)), F_GET_SEALS), F_SEAL_SEAL);
}

TEST(only_a_writable_mapping_stands_in_the_way_of_the_write_seal) {
    int fd = sealed(0);
    char *writable = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    *writable = 'n';
    OK(munmap(writable, PAGE));
    char *readable = OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
    FAILS(mprotect(readable, PAGE, READ_WRITE), EACCES);
    OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    SAME_TEXT(readable, "next");
}

FILE_TEST(a_program_is_never_written_and_run_at_once) {
    int writer = OK(open("sleep", O_WRONLY | O_CREAT, 0755)), original = OK(open("/bin/sleep", O_RDONLY));
    char bytes[PAGE];
    for (long count; (count = OK(read(original, bytes, PAGE)));) EQUAL(write(writer, bytes, count), count);
    FAILS(execl("sleep", "sleep", "0", NULL), ETXTBSY);
    close(writer);
    struct pipe started = new_pipe(O_CLOEXEC);
    pid_t child = CHILD(OK(execl("sleep", "sleep", "100", NULL)));
    close(started.writer);
    read_to_end(started.reader);
    FAILS(open("sleep", O_WRONLY), ETXTBSY);
    FAILS(open("sleep", O_RDONLY | O_TRUNC), ETXTBSY);
    FAILS(truncate("sleep", 0), ETXTBSY);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
    OK(open("sleep", O_WRONLY));
}
