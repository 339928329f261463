/* io_setup(2), io_submit(2), io_getevents(2) and io_cancel(2). */
#include "harness.h"
#include <linux/aio_abi.h>
#include <sys/eventfd.h>

/* Linux takes tens of milliseconds to tear a context down, so the cases are few. */
static aio_context_t new_context(void) {
    aio_context_t context = 0;
    OK(syscall(SYS_io_setup, 8, &context));
    return context;
}

static long submit(aio_context_t context, struct iocb *request) { return syscall(SYS_io_submit, context, 1, &request); }

static struct io_event next_event(aio_context_t context) {
    struct io_event event;
    EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
    return event;
}

#define REQUEST(operation, fd, ...) (&(struct iocb){.aio_lio_opcode = IOCB_CMD_##operation, .aio_fildes = fd, __VA_ARGS__})

TEST(transfers_complete_with_their_results_and_count_on_an_eventfd) {
    aio_context_t context = new_context();
    int fd = OK(memfd_create("f", 0)), counter = OK(eventfd(0, 0));
    char first[2] = "", second[8] = "";
    struct iocb *writing = REQUEST(PWRITE, fd, .aio_buf = (long)"abcd", .aio_nbytes = 4, .aio_offset = 2,
                                   .aio_data = 7, .aio_flags = IOCB_FLAG_RESFD, .aio_resfd = counter);
    EQUAL(submit(context, writing), 1);
    struct io_event event = next_event(context);
    CHECK(event.data == 7 && event.obj == (uintptr_t)writing && event.res == 4 && lseek(fd, 0, SEEK_CUR) == 0);
    eventfd_t count;
    OK(eventfd_read(counter, &count));
    EQUAL(count, 1);
    struct iovec parts[] = {{first, 1}, {second, 7}};
    OK(submit(context, REQUEST(PREADV, fd, .aio_buf = (long)parts, .aio_nbytes = 2, .aio_offset = 3)));
    EQUAL(next_event(context).res, 3);
    SAME_TEXT(format("%s %s", first, second), "b cd");
    OK(submit(context, REQUEST(PREAD, fd, .aio_buf = PAGE, .aio_nbytes = 1)));
    EQUAL(next_event(context).res, -EFAULT);
    OK(submit(context, REQUEST(FSYNC, fd)));
    EQUAL(next_event(context).res, 0);
}

TEST(a_poll_stays_in_flight_until_it_is_ready_or_cancelled) {
    aio_context_t context = new_context();
    struct pipe pipe = new_pipe(0);
    struct io_event event;
    struct iocb *request = REQUEST(POLL, pipe.reader, .aio_buf = POLLIN);
    OK(submit(context, request));
    EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){0, MILLISECOND}), 0);
    FAILS(syscall(SYS_io_cancel, context, request, &event), EINPROGRESS);
    EQUAL(next_event(context).res, 0);
    FAILS(syscall(SYS_io_cancel, context, request, &event), EINVAL);
    OK(submit(context, request));
    CHILD(nap(); put(pipe.writer, "x"));
    CHECK(next_event(context).res & POLLIN);
    keep_interrupting(SA_RESTART);
    FAILS(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), EINTR);
    block(SIGALRM);
    struct { uint64_t *mask; size_t size; } none = {&(uint64_t){0}, 8};
    FAILS(syscall(SYS_io_pgetevents, context, 1, 1, &event, NULL, &none), EINTR);
}

TEST(a_program_can_empty_a_full_ring_itself) {
    aio_context_t context = new_context();
    volatile struct { unsigned id, slots, head, tail, magic, features[2], header; struct io_event events[]; } *ring = (void *)context;
    struct iocb *request = REQUEST(PWRITE, OK(open("/dev/null", O_WRONLY)), .aio_buf = (long)"x", .aio_nbytes = 1);
    unsigned accepted = 0;
    while (submit(context, request) == 1) accepted++;
    CHECK(errno == EAGAIN && accepted >= 8 && accepted < ring->slots);
    CHECK(ring->magic == 0xa10a10a1 && ring->tail == accepted && ring->events[0].res == 1);
    ring->head = ring->tail;
    EQUAL(submit(context, request), 1);
}

TEST(bad_contexts_and_requests_are_refused) {
    aio_context_t context = new_context();
    int fd = OK(open("/etc/passwd", O_RDONLY));
    FAILS(syscall(SYS_io_setup, 1, &context), EINVAL);
    FAILS(syscall(SYS_io_setup, 0, &(aio_context_t){0}), EINVAL);
    FAILS(syscall(SYS_io_setup, 1 << 21, &(aio_context_t){0}), EAGAIN);
    FAILS(submit(context, REQUEST(PWRITE, fd)), EBADF);
    FAILS(submit(context, REQUEST(NOOP, fd)), EINVAL);
    FAILS(submit(context, REQUEST(PREAD, fd, .aio_offset = -1)), EINVAL);
    FAILS(submit(context, REQUEST(PREAD, fd, .aio_flags = IOCB_FLAG_RESFD, .aio_resfd = fd)), EINVAL);
    EQUAL(syscall(SYS_io_submit, context, 2, (struct iocb *[]){REQUEST(PREAD, fd), NULL}), 1);
    FAILS(syscall(SYS_io_getevents, context, 2, 1, NULL, NULL), EINVAL);
    SUCCEEDS(CHILD(FAILS(syscall(SYS_io_destroy, context), EINVAL)));
    OK(syscall(SYS_io_destroy, context));
    FAILS(submit(context, REQUEST(PREAD, fd)), EINVAL);
}
