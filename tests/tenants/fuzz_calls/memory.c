/* Recipes for mappings, futexes and the objects that processes share. */
#include "fuzz.h"
#include <linux/futex.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

static long protection(void) { return one_in(2) ? READ_WRITE : below(8); }
static long nodes(void) { return MAYBE(LONGS(1)); }
static long ranges(void) { return SEVERAL(struct iovec, (void *)page(), span()); }

static long map_flags(void) {
    long extras = some_of(MAP_POPULATE | MAP_NORESERVE | MAP_LOCKED | MAP_GROWSDOWN | MAP_32BIT | MAP_FIXED_NOREPLACE);
    return ONE_OF(MAP_PRIVATE, MAP_SHARED) | MAYBE(MAP_FIXED) | MAYBE(extras);
}

CALL(mmap, page(), span(), protection(), map_flags() | MAP_ANONYMOUS, -1)
CALL(mmap, page(), span(), protection(), map_flags(), file(), offset() & -PAGE)
CALL(munmap, page(), span())
CALL(mprotect, page(), span(), protection() | some_of(some_of(PROT_GROWSDOWN)))
CALL(pkey_mprotect, page(), span(), protection(), -1)
CALL(pkey_alloc)
CALL(pkey_free, below(3))
CALL(mremap, page(), one_in(8) ? 0 : span(), span(), ONE_OF(0, MREMAP_MAYMOVE, MREMAP_MAYMOVE | MREMAP_FIXED), page())
RECIPE { long length = span(); TRY(mremap, page(), length, length, MREMAP_MAYMOVE | MREMAP_DONTUNMAP | MAYBE(MREMAP_FIXED), page()); }
CALL(remap_file_pages, page(), span(), 0, below(8))
CALL(madvise, page(), span(), below(26))
CALL(process_madvise, from(PIDFD), ranges(), last_count, ONE_OF(MADV_COLD, MADV_PAGEOUT, MADV_WILLNEED))
CALL(msync, page(), span(), some_of(7))
CALL(mincore, page(), span(), output())
CALL(mlock, page(), span())
CALL(mlock2, page(), span(), below(2))
CALL(munlock, page(), span())
IN_CHILD(mlockall, below(8))
CALL(munlockall)
CALL(brk, MAYBE((long)sbrk(0) + span()))
CALL(mbind, page(), span(), below(6), nodes(), 64, some_of(3))
CALL(set_mempolicy, below(6), nodes(), 64)
CALL(get_mempolicy, output(), output(), 64, MAYBE(page()), below(5))
CALL(set_mempolicy_home_node, page(), span())
CALL(migrate_pages, process(), 64, nodes(), nodes())
CALL(move_pages, process(), 2, LONGS(page(), page()), MAYBE(INTS(0, 0)), output())
CALL(membarrier, MAYBE(1 << below(10)))
CALL(process_vm_readv, from(PROCESS), vectors(), last_count, ranges(), last_count)
CALL(process_vm_writev, from(PROCESS), vectors(), last_count, ranges(), last_count)
/* Calls must also cope when there is little memory left. */
RECIPE {
    long room = one_in(8) ? below(16 << 20) : 0;
    if (room) TRY(mmap, 0, room, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
}
RECIPE { PEEK(page()); }
RECIPE { PEEK(page() + 64) = 1; }

RECIPE { *(volatile int *)word() = ONE_OF(0, 0, gettid(), process() | some_of(FUTEX_WAITERS | FUTEX_OWNER_DIED)); }
CALL(futex, word(), below(14) | some_of(FUTEX_PRIVATE_FLAG), below(2), MAYBE(duration()), word(), ONE_OF(0, -1, any_word()))
CALL(futex, word(), ONE_OF(FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_CMP_REQUEUE_PI, FUTEX_WAKE_OP), 1, below(3), word(), MAYBE(any_word()))
CALL(futex_waitv, SEVERAL(struct futex_waitv, 0, word(), FUTEX_32 | some_of(FUTEX_PRIVATE_FLAG), 0), last_count, 0, MAYBE(duration()), 1)
CALL(futex, word(), FUTEX_WAKE, below(3))
CALL(set_robust_list, LONGS(ONE_OF(word(), output()), below(3) * 4, MAYBE(word())), 24)
CALL(get_robust_list, process(), output(), output())
CALL(set_tid_address, word())

static long creation(void) { return MAYBE(IPC_CREAT) | some_of(IPC_EXCL) | 0666; }
static long command(void) { return ONE_OF(IPC_SET, IPC_STAT, IPC_INFO, below(21), 11 + below(10)); }
static long terms(void) { return ARRAY(int, 0, user(), user(), 0, 0, 0666, [22] = size(), [31] = 0); }
static long operations(void) { return SEVERAL(struct sembuf, below(4), below(4) - 1, some_of(SEM_UNDO | IPC_NOWAIT)); }

MAKES(SEGMENT, shmget, below(4), span(), creation())
MAKES(ATTACHED, shmat, from(SEGMENT), MAYBE(page()), some_of(SHM_RDONLY | SHM_RND | SHM_EXEC) | MAYBE(SHM_REMAP))
CALL(shmdt, from(ATTACHED))
CALL(shmctl, from(SEGMENT), command(), terms())
MAKES(SEMAPHORES, semget, below(4), below(6), creation())
CALL(semop, from(SEMAPHORES), operations(), last_count)
CALL(semtimedop, from(SEMAPHORES), operations(), last_count, duration())
CALL(semctl, from(SEMAPHORES), below(4), command(), ONE_OF(terms(), below(4), 32767))
MAKES(MESSAGES, msgget, below(4), creation())
CALL(msgsnd, from(MESSAGES), ARRAY(long, 1 + below(3), [16] = 0), below(129), some_of(IPC_NOWAIT))
CALL(msgrcv, from(MESSAGES), output(), below(200), below(7) - 3, MAYBE(IPC_NOWAIT) | some_of(MSG_NOERROR | MSG_EXCEPT | MSG_COPY))
CALL(msgctl, from(MESSAGES), command(), terms())
MAKES(QUEUE, mq_open, text(ONE_TEXT("a", "b", "", "a/b")), below(3) | MAYBE(O_CREAT), 0666, MAYBE(ARRAY(long, 0, below(11), size(), [7] = 0)))
CALL(mq_unlink, text(ONE_TEXT("a", "b")))
CALL(mq_timedsend, from(QUEUE), output(), below(130), below(4), duration())
CALL(mq_timedreceive, from(QUEUE), buffer(), last_size, MAYBE(output()), duration())
CALL(mq_notify, from(QUEUE), MAYBE(signal_event()))
CALL(mq_notify, from(QUEUE), ARRAY(long, output(), PAIR(from(SOCKET), SIGEV_THREAD), [7] = 0))
CALL(mq_getsetattr, from(QUEUE), MAYBE(ARRAY(long, some_of(O_NONBLOCK), [7] = 0)), MAYBE(output()))
