/* What a worker starts with: something in each pool. Any of it may fail, after what others have done. */
#include "fuzz.h"
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static void furnish_files(void) {
    int ends[2] = {-1, -1};
    mkdir("d", 0777), mkfifo("fifo", 0666), (void)!symlink("a", "link");
    (void)!write(keep(REGULAR, open("a", O_RDWR | O_CREAT | O_NONBLOCK, 0777)), (void *)PLAYGROUND, 3 * PAGE);
    (void)!ftruncate(keep(REGULAR, memfd_create("", MFD_ALLOW_SEALING)), 8 * PAGE);
    keep(FOLDER, open(".", O_DIRECTORY)), keep(FOLDER, open("d", O_DIRECTORY));
    keep(SPECIAL, eventfd(1, EFD_NONBLOCK)), keep(SPECIAL, open((char *)path(), O_NONBLOCK));
    (void)!pipe2(ends, some_of(O_DIRECT) | O_NONBLOCK);
    keep(READER, ends[0]), keep(WRITER, ends[1]);
    int master = keep(TERMINAL, open("/dev/ptmx", O_RDWR | O_NONBLOCK));
    ioctl(master, TIOCSPTLCK, &(int){0});
    ioctl(keep(TERMINAL, ioctl(master, TIOCGPTPEER, O_RDWR | O_NONBLOCK)), TIOCSCTTY, 0);
    inotify_add_watch(keep(INOTIFY, inotify_init1(IN_NONBLOCK)), ".", IN_ALL_EVENTS);
}

static void furnish_sockets(void) {
    int ends[2] = {-1, -1}, family = ONE_OF(AF_INET, AF_INET6, AF_UNIX);
    struct sockaddr_storage address = {.ss_family = family};
    socklen_t length = sizeof address;
    int listener = keep(LISTENER, socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0));
    (void)!bind(listener, (void *)&address, family == AF_UNIX ? sizeof(short) : length);
    listen(listener, 4), getsockname(listener, (void *)&address, &length);
    for (int i = 0; i < 2; i++) (void)!connect(keep(SOCKET, socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0)), (void *)&address, length);
    keep(SOCKET, accept(listener, NULL, NULL));
    keep(SOCKET, socket(ONE_OF(AF_INET, AF_INET6, AF_NETLINK), SOCK_DGRAM, 0));
    if (one_in(2) && !socketpair(AF_UNIX, ONE_OF(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET), 0, ends))
        keep(SOCKET, ends[0]), keep(SOCKET, ends[1]);
}

void furnish(void) {
    long context = 0;
    mmap((void *)PLAYGROUND, PLAYGROUND_PAGES * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    furnish_files(), furnish_sockets();
    mmap((void *)PLAYGROUND + 16 * PAGE, 8 * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, from(REGULAR), 0);
    keep(EPOLL, epoll_create1(0)), keep(EPOLL, epoll_create1(0));
    keep(TIMER, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
    keep(SIGNALS, signalfd(-1, (sigset_t *)output(), SFD_NONBLOCK));
    keep(QUEUE, syscall(SYS_mq_open, "a", O_RDWR | O_CREAT, 0666, (long[8]){0, 4, 128}));
    keep(PIDFD, syscall(SYS_pidfd_open, getpid(), 0));
    keep(SEGMENT, shmget(1, 4 * PAGE, IPC_CREAT | 0666));
    keep(SEMAPHORES, semget(1, 4, IPC_CREAT | 0666));
    keep(MESSAGES, msgget(1, IPC_CREAT | 0666));
    if (!syscall(SYS_io_setup, 8, &context)) keep(CONTEXT, context);
}
