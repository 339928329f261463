/* Recipes for the calls on open files. */
#include "fuzz.h"
#include <linux/aio_abi.h>
#include <sys/epoll.h>

static long source(void) { return ONE_OF(file(), from(READER), descriptor()); }
static long sink(void) { return ONE_OF(file(), from(WRITER), descriptor()); }
static long position(void) { return one_in(2) ? 0 : LONGS(offset()); }
static long polled(void) { return SEVERAL(struct pollfd, descriptor(), some_of(0x23ff), 0); }
static long set(void) { return MAYBE(LONGS(some_of(some_of(0xffffff)), 0)); }
static long event(void) { return INTS(some_of(0xf0002007), below(9), 0); }

static void keep_ends(long result, const int *ends) {
    if (!result) keep(READER, ends[0]), keep(WRITER, ends[1]);
}

RECIPE { long ends = output(); keep_ends(TRY(pipe, ends), (int *)ends); }
RECIPE { long ends = output(); keep_ends(TRY(pipe2, ends, some_of(O_DIRECT | O_CLOEXEC) | O_NONBLOCK), (int *)ends); }
MAKES(REGULAR, memfd_create, path(), below(4))
MAKES(SPECIAL, eventfd, below(3))
MAKES(SPECIAL, eventfd2, below(3), some_of(1 | O_NONBLOCK | O_CLOEXEC))
CALL(read, source(), buffer(), last_size)
CALL(write, sink(), buffer(), last_size)
CALL(write, from(SPECIAL), LONGS(edge()), 8)
CALL(pread64, file(), buffer(), last_size, offset())
CALL(pwrite64, file(), buffer(), last_size, offset())
CALL(readv, source(), vectors(), last_count)
CALL(writev, sink(), vectors(), last_count)
CALL(preadv, file(), vectors(), last_count, offset())
CALL(pwritev, file(), vectors(), last_count, offset())
CALL(preadv2, source(), vectors(), last_count, ONE_OF(-1, offset()), 0, some_of(31))
CALL(pwritev2, sink(), vectors(), last_count, ONE_OF(-1, offset()), 0, some_of(31))
CALL(lseek, file(), offset(), below(5))
CALL(ftruncate, file(), offset())
CALL(fallocate, file(), ONE_OF(0, 1, 3, 16, 17), offset(), offset())
CALL(sendfile, sink(), file(), position(), size())
CALL(splice, source(), MAYBE(position()), from(WRITER), 0, size(), some_of(15))
CALL(splice, from(READER), 0, sink(), MAYBE(position()), size(), some_of(15))
CALL(tee, from(READER), from(WRITER), size(), some_of(15))
CALL(vmsplice, from(ONE_OF(READER, WRITER)), vectors(), last_count, some_of(15))
CALL(copy_file_range, file(), position(), file(), position(), ONE_OF(size(), offset()))
CALL(fsync, file())
CALL(fdatasync, file())
CALL(syncfs, file())
CALL(sync)
CALL(sync_file_range, file(), offset(), offset(), below(8))
CALL(readahead, file(), offset(), size())
CALL(fadvise64, file(), offset(), offset(), below(6))
CALL(flock, file(), ONE_OF(LOCK_SH, LOCK_EX, LOCK_UN) | some_of(LOCK_NB))
CALL(fcntl, file(), ONE_OF(F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW),
     STRUCT(struct flock, below(3), below(3), offset(), ONE_OF(offset(), -size()), 0))
CALL(fcntl, descriptor(), F_SETFL, some_of(O_APPEND | O_ASYNC | O_DIRECT) | MAYBE(O_NONBLOCK))
CALL(fcntl, descriptor(), ONE_OF(below(12), 1024 + below(15)), ONE_OF(below(32), process(), output()))
CALL(fcntl, descriptor(), ONE_OF(F_SETOWN_EX, F_GETOWN_EX), INTS(below(3), process()))
CALL(fcntl, file(), ONE_OF(F_SETLEASE, F_ADD_SEALS), below(3) << below(4))
CALL(fcntl, from(FOLDER), F_NOTIFY, some_of(0x8000003f))
CALL(fcntl, from(WRITER), F_SETPIPE_SZ, offset())
CALL(ioctl, descriptor(), ONE_OF(FIONREAD, FIONBIO, FIOASYNC, FIOCLEX, FIOQSIZE, 2, 0x80086601, 0x40086602), LONGS(some_of(255)))
CALL(close, descriptor())
IN_CHILD(close_range, descriptor(), ONE_OF(descriptor(), -1), some_of(6))
MAKES(SPECIAL, dup, descriptor())
CALL(dup2, descriptor(), one_in(2) ? descriptor() : below(2000))
CALL(dup3, descriptor(), below(200), some_of(O_CLOEXEC))
CALL(poll, polled(), last_count, below(2))
CALL(ppoll, polled(), last_count, duration(), MAYBE(signal_set()), 8)
CALL(select, below(65), set(), set(), set(), LONGS(0, below(100)))
CALL(pselect6, below(65), set(), set(), set(), duration(), MAYBE(LONGS(signal_set(), 8)))
MAKES(EPOLL, epoll_create, 1)
MAKES(EPOLL, epoll_create1, some_of(O_CLOEXEC))
CALL(epoll_ctl, from(EPOLL), EPOLL_CTL_ADD, ONE_OF(descriptor(), from(EPOLL)), event())
CALL(epoll_ctl, from(EPOLL), 1 + below(3), descriptor(), event())
CALL(epoll_wait, from(EPOLL), output(), below(9), below(2))
CALL(epoll_pwait, from(EPOLL), output(), below(9), below(2), MAYBE(signal_set()), 8)
CALL(epoll_pwait2, from(EPOLL), output(), below(9), duration(), MAYBE(signal_set()), 8)

static long request(int operation) {
    bool is_vectored = operation >= IOCB_CMD_PREADV, moves_data = is_vectored || operation <= IOCB_CMD_PWRITE;
    long data = is_vectored ? vectors() : moves_data ? buffer() : operation == IOCB_CMD_POLL ? some_of(7) : 0;
    long count = is_vectored ? last_count : moves_data ? last_size : 0;
    return STRUCT(struct iocb, .aio_lio_opcode = operation, .aio_fildes = file(), .aio_buf = data, .aio_nbytes = count,
                  .aio_offset = moves_data ? offset() : 0, .aio_flags = some_of(1), .aio_resfd = from(SPECIAL));
}

RECIPE { long context = LONGS(0); if (!TRY(io_setup, 1 + below(200), context)) keep(CONTEXT, *(long *)context); }
CALL(io_submit, from(CONTEXT), 2, LONGS(request(ONE_OF(0, 1, 2, 3, 7, 8)), request(below(9))))
RECIPE {
    long context = from(CONTEXT), poll = request(IOCB_CMD_POLL);
    TRY(io_submit, context, 1, LONGS(poll));
    if (one_in(2)) TRY(io_cancel, context, poll, output());
}
CALL(io_getevents, from(CONTEXT), below(2), below(9), output(), duration())
CALL(io_pgetevents, from(CONTEXT), below(2), below(9), output(), duration(), MAYBE(LONGS(signal_set(), 8)))
RECIPE {
    long context = 0;
    TRY(io_destroy, from(CONTEXT));
    if (!syscall(SYS_io_setup, 8, &context)) keep(CONTEXT, context);
}
/* The program may write the ring's head, and so anything else there. */
RECIPE { long context = from(CONTEXT); if (context > 0) spoil((void *)context, 32); }
