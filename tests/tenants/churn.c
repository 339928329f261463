/* Work for the soak test to kill. Each helper but the first keeps one part of the kernel busy. */
#include "../linux/harness.h"

HELPER(end_at_once) { return 0; }

HELPER(fork_and_exec) {
    for (;;) {
        pid_t children[] = {CHILD(), CHILD(EXEC_HELPER(end_at_once)), CHILD(CHILD())};
        for (int i = 0; i < COUNT(children); i++) SUCCEEDS(children[i]);
        while (waitpid(-1, NULL, WNOHANG) > 0) {}
    }
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long counter;

static void *count(void *) {
    for (int i = 0; i < 4; i++) {
        pthread_mutex_lock(&mutex);
        counter++, usleep(i * 50);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

HELPER(start_threads) {
    for (long round = 1;; round++) {
        pthread_t threads[] = {start_thread(count, NULL), start_thread(count, NULL), start_thread(count, NULL)};
        for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
        EQUAL(counter, 12 * round);
    }
}

/* It keeps some of each round, and so runs out of memory in the end. */
static void *map_and_unmap(void *) {
    for (;;) {
        char *pages = mmap(NULL, 128 * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) continue;
        for (int page = 0; page < 128; page++) EQUAL(pages[page * PAGE]++, 0);
        mprotect(pages, 16 * PAGE, PROT_READ);
        madvise(pages + 16 * PAGE, 16 * PAGE, MADV_DONTNEED);
        munmap(pages + 96 * PAGE, 32 * PAGE);
    }
    return NULL;
}

HELPER(change_mappings) {
    start_thread(map_and_unmap, NULL);
    return map_and_unmap(NULL) != NULL;
}

HELPER(change_files) {
    int file = OK(open("/dev/shm/file", O_RDWR | O_CREAT, 0600));
    OK(ftruncate(file, 8 * PAGE));
    char *shared = (char *)OK(mmap(NULL, 8 * PAGE, READ_WRITE, MAP_SHARED, file, 0));
    CHILD(for (;;) shared[PAGE]++);
    for (char byte = 0;; byte++) {
        OK(ftruncate(file, 2 * PAGE));
        EQUAL(pwrite(file, &byte, 1, 7 * PAGE), 1);
        EQUAL(shared[7 * PAGE], byte);
        write_file("/tmp/new", "text", 0600);
        OK(rename("/tmp/new", "/tmp/old"));
    }
}

HELPER(pass_signals) {
    struct pipe pipe = new_pipe(0);
    pid_t child = CHILD(for (;;) put(pipe.writer, "x"));
    keep_interrupting(SA_RESTART);
    for (;;) {
        OK(kill(child, SIGSTOP) | kill(child, SIGCONT));
        EQUAL(read(pipe.reader, &(char){0}, 1), 1);
    }
}

HELPER(flood_output) {
    for (char *page = private_pages(1);;) OK(write(STDOUT_FILENO, page, PAGE));
}
