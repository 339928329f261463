/* The parts of musl that use Linux otherwise than glibc does. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turn;

static pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, body, argument));
    return thread;
}

static void *join(pthread_t thread) {
    void *result;
    assert(!pthread_join(thread, &result));
    return result;
}

static void *take_turns(void *seat) {
    static _Thread_local long taken;
    for (; taken < ROUNDS; taken++) {
        pthread_mutex_lock(&lock);
        while (turn % THREADS != (long)seat) pthread_cond_wait(&changed, &lock);
        turn++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void a_broadcast_requeues_waiters(void) {
    pthread_t threads[THREADS];
    for (long seat = 0; seat < THREADS; seat++) threads[seat] = start(take_turns, (void *)seat);
    for (long seat = 0; seat < THREADS; seat++) join(threads[seat]);
    assert(turn == THREADS * ROUNDS);
}

static void *wait_forever(void *unused) {
    for (;;) pause();
    return unused;
}

static void signals_carry_ids_and_cancellation(void) {
    pthread_t thread = start(wait_forever, NULL);
    assert(!setgid(getgid()));
    assert(!pthread_cancel(thread));
    assert(join(thread) == PTHREAD_CANCELED);
}

static void *die_holding(void *mutex) {
    assert(!pthread_mutex_lock(mutex));
    return NULL;
}

static void a_robust_lock_outlives_its_owner(void) {
    pthread_mutexattr_t kind;
    static pthread_mutex_t mutex;
    pthread_mutexattr_init(&kind);
    assert(!pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST));
    assert(!pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT));
    pthread_mutex_init(&mutex, &kind);
    join(start(die_holding, &mutex));
    assert(pthread_mutex_lock(&mutex) == EOWNERDEAD);
}

static void ring(union sigval bell) {
    sem_post(bell.sival_ptr);
}

static void a_timer_runs_a_thread(void) {
    static sem_t bell;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD, .sigev_notify_function = ring, .sigev_value.sival_ptr = &bell};
    timer_t timer;
    sem_init(&bell, 0, 0);
    assert(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    assert(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL));
    assert(!sem_wait(&bell));
}

static void realloc_moves_pages(void) {
    char *text = strdup("kept");
    for (size_t size = 1 << 10; size <= 1 << 26; size *= 4) assert((text = realloc(text, size)));
    assert(!strcmp(text, "kept"));
    free(text);
}

static void a_child_answers(void) {
    int parent;
    FILE *child = popen("echo $PPID", "r");
    assert(child && fscanf(child, "%d", &parent) == 1 && parent == getpid() && !pclose(child));
}

int main(void) {
    a_broadcast_requeues_waiters();
    signals_carry_ids_and_cancellation();
    a_robust_lock_outlives_its_owner();
    a_timer_runs_a_thread();
    realloc_moves_pages();
    a_child_answers();
    puts("finished");
}
