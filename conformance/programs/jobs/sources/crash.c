/* Crashes four calls deep in its second thread. */
#include <pthread.h>
#include <stddef.h>

static int *volatile nowhere;

static int descend(int depth) {
    if (depth == 0) return *nowhere;
    return descend(depth - 1) + 1;
}

static void *worker(void *unused) {
    descend(3);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}
