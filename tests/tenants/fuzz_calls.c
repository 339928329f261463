/* Makes Linux calls at random. Process 1 makes none: it starts batches of workers, and ends them. */
#include "fuzz_calls/fuzz.h"
#include <sys/mount.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/shm.h>

enum { WORKERS = 2, MOST_IDLE_LOOKS = 5, PATIENCE_SECONDS = 15 };
/* No worker has this real user, so none may change the limits of process 1. */
enum { OVERSEER = 4242 };

_Thread_local uint64_t chance;
struct tally *tally;
static struct score totals[CALL_NUMBERS];

static _Noreturn void report_survivors(void) {
    for (struct activity *each = tally->activities; each < tally->activities + ACTIVITIES; each++) {
        if (!each->thread || kill(each->thread, 0)) continue;
        dprintf(STDERR_FILENO, "thread %d began call %d:", each->thread, each->number);
        for (int i = 0; i < 6; i++) dprintf(STDERR_FILENO, " %#lx", each->arguments[i]);
        dprintf(STDERR_FILENO, "\n%s", read_file(format("/proc/%d/stat", each->thread)));
    }
    FAIL("a process outlived SIGKILL");
}

/* Until they have finished, or all are blocked, stopped or dead. */
static void await_workers(long end) {
    for (unsigned idle = 0, before = 0; idle < MOST_IDLE_LOOKS && tally->finished < WORKERS; before = tally->calls) {
        if (nanoseconds(CLOCK_MONOTONIC) > end || waitpid(-1, NULL, WNOHANG) == -1) return;
        usleep(20000);
        idle = tally->calls == before ? idle + 1 : 0;
    }
}

static void end_workers(void) {
    long deadline = nanoseconds(CLOCK_MONOTONIC) + PATIENCE_SECONDS * SECOND;
    kill(-1, SIGKILL);
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) != -1;) {
        if (nanoseconds(CLOCK_MONOTONIC) > deadline) report_survivors();
        if (!ended) usleep(1000);
    }
}

/* What outlasts its process would soon use up the memory. */
static void tidy(void) {
    union { struct shmid_ds segment; struct semid_ds set; struct msqid_ds queue; char info[256]; } it;
    for (int i = shmctl(0, SHM_INFO, &it.segment); i >= 0; i--) shmctl(shmctl(i, SHM_STAT_ANY, &it.segment), IPC_RMID, NULL);
    for (int i = semctl(0, 0, SEM_INFO, &it); i >= 0; i--) semctl(semctl(i, 0, SEM_STAT_ANY, &it), 0, IPC_RMID);
    for (int i = msgctl(0, MSG_INFO, &it.queue); i >= 0; i--) msgctl(msgctl(i, MSG_STAT_ANY, &it.queue), IPC_RMID, NULL);
    while (!umount2(FUSE_FOLDER, MNT_DETACH)) {}
}

static void run_batch(int batch, long end) {
    const char *home = format("%s/%d", ONE_TEXT("/tmp", "/layer", "/volume", "/folder"), batch);
    mkdir(home, 0777);
    memset(tally, 0, sizeof *tally);
    for (int i = 0; i < WORKERS; i++) {
        uint64_t seed = any_word();
        if (!fork()) work(seed, home);
    }
    await_workers(end);
    end_workers();
    for (int number = 0; number < CALL_NUMBERS; number++) {
        struct score score = tally->scores[number];
        /* A worker may have written anything there. */
        if (score.made >= 1 << 16 || score.succeeded > score.made) continue;
        totals[number].made += score.made;
        totals[number].succeeded += score.succeeded;
    }
    tidy();
}

static void leave(int, siginfo_t *, void *) { _exit(0); }

/* fuzz SEED MILLISECONDS: prints "NUMBER MADE SUCCEEDED" for each call, and then waits for SIGTERM. */
HELPER(fuzz) {
    chance = strtoull(argv[0], NULL, 0);
    long end = nanoseconds(CLOCK_MONOTONIC) + atol(argv[1]) * MILLISECOND;
    tally = OK(mmap((void *)TALLY_ADDRESS, sizeof *tally, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    umask(0);
    OK(mkdir("/layer", 0777)), OK(mkdir(FUSE_FOLDER, 0777));
    OK(setresuid(OVERSEER, 0, 0));
    OK(prctl(PR_SET_DUMPABLE, 0));
    for (int batch = 0; nanoseconds(CLOCK_MONOTONIC) < end; batch++) run_batch(batch, end);
    handle(SIGTERM, leave, 0);
    for (int number = 0; number < CALL_NUMBERS; number++)
        printf("%d %u %u\n", number, totals[number].made, totals[number].succeeded);
    puts("done"), fflush(stdout);
    for (;;) pause();
}

/* What the workers execute. */
HELPER(nothing) { return 0; }
