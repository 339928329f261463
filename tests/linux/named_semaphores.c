/* sem_overview(7). The C library makes each from a file in /dev/shm, a shared mapping and a futex. */
#include "harness.h"
#include <semaphore.h>

static char *name_for(const char *use) { return format("/%s-%d", use, getpid()); }

static sem_t *opened(const char *name, int flags, int value) {
    sem_t *semaphore = sem_open(name, flags, 0600, value);
    if (semaphore == SEM_FAILED) FAIL("sem_open gave %s", strerrorname_np(errno));
    return semaphore;
}

/* As Python's multiprocessing makes them. */
static sem_t *unlinked(int value) {
    sem_t *semaphore = opened(name_for("unlinked"), O_CREAT | O_EXCL, value);
    OK(sem_unlink(name_for("unlinked")));
    return semaphore;
}

TEST(a_name_keeps_its_value_until_it_is_unlinked) {
    char *name = name_for("kept");
    OK(sem_close(opened(name, O_CREAT | O_EXCL, 1)));
    EQUAL(stat_of(format("/dev/shm/sem.%s", name + 1)).st_nlink, 1);
    CHECK(sem_open(name, O_CREAT | O_EXCL, 0600, 0) == SEM_FAILED && errno == EEXIST);
    sem_t *again = opened(name, 0, 0);
    OK(sem_trywait(again));
    FAILS(sem_trywait(again), EAGAIN);
    OK(sem_unlink(name));
    CHECK(sem_open(name, 0) == SEM_FAILED && errno == ENOENT);
}

TEST(forked_processes_take_turns_through_unlinked_semaphores) {
    sem_t *asked = unlinked(0), *answered = unlinked(0);
    pid_t child = CHILD(for (int i = 0; i < 20; i++) (OK(sem_wait(asked)), OK(sem_post(answered))));
    for (int i = 0; i < 20; i++) {
        FAILS(sem_trywait(answered), EAGAIN);
        OK(sem_post(asked));
        OK(sem_wait(answered));
    }
    SUCCEEDS(child);
}

HELPER(post_by_name) {
    nap();
    return sem_post(opened(getenv("SEMAPHORE"), 0, 0));
}

TEST(another_program_wakes_a_waiter_through_its_own_mapping) {
    char *name = name_for("shared");
    sem_t *semaphore = opened(name, O_CREAT | O_EXCL, 0);
    FAILS(sem_timedwait(semaphore, &(struct timespec){0, 1}), ETIMEDOUT);
    OK(setenv("SEMAPHORE", name, true));
    pid_t child = CHILD(EXEC_HELPER(post_by_name));
    OK(sem_timedwait(semaphore, &(struct timespec){time(NULL) + 1000, 0}));
    SUCCEEDS(child);
    OK(sem_unlink(name));
}
