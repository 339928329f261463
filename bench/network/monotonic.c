/* Preloaded into clients that time themselves by the time of day. A node sets that by the host's, which
 * runs far ahead of a guest that counts instructions. */
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *time, void *) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}
