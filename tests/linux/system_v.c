/* sysvipc(7): shared memory, semaphores and message queues. Each case removes what it makes. */
#include "proc.h"
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

static key_t new_key(void) { return 0x5eed0000 + getpid(); }

static struct shmid_ds segment_status(int id) {
    struct shmid_ds status;
    OK(shmctl(id, IPC_STAT, &status));
    return status;
}

TEST(a_key_finds_its_object_until_that_is_removed) {
    key_t key = new_key();
    FAILS(shmget(key, PAGE, 0600), ENOENT);
    FAILS(shmget(key, 0, IPC_CREAT | 0600), EINVAL);
    int id = OK(shmget(key, 100, IPC_CREAT | 0600));
    EQUAL(shmget(key, 0, 0), id);
    FAILS(shmget(key, 101, 0), EINVAL);
    FAILS(shmget(key, 100, IPC_CREAT | IPC_EXCL), EEXIST);
    CHECK(strstr(read_file("/proc/sysvipc/shm"), format("%10d %10d   600 ", key, id)));
    OK(shmctl(id, IPC_RMID, NULL));
    int next = OK(shmget(key, 100, IPC_CREAT | IPC_EXCL | 0600));
    FAILS(shmat(id, NULL, 0), EINVAL);
    OK(shmctl(next, IPC_RMID, NULL));
}

TEST(an_attachment_that_grows_in_place_is_still_one) {
    int id = OK(shmget(IPC_PRIVATE, 3 * PAGE, 0600));
    char *bytes = OK(shmat(id, NULL, 0));
    OK(shmctl(id, IPC_RMID, NULL));
    bytes[2 * PAGE] = 7;
    OK(mremap(bytes, 3 * PAGE, PAGE, 0));
    for (int pages = 1; pages < 3; pages++) OK(mremap(bytes, pages * PAGE, (pages + 1) * PAGE, 0));
    EQUAL(bytes[2 * PAGE], 7);
    EQUAL(segment_status(id).shm_nattch, 1);
    OK(shmdt(bytes));
    FAILS(shmat(id, NULL, 0), EINVAL);
}

TEST(a_segment_keeps_its_contents_with_nobody_attached) {
    int id = OK(shmget(IPC_PRIVATE, 2 * PAGE, 0600));
    pid_t child = CHILD(strcpy((char *)OK(shmat(id, NULL, 0)) + PAGE, "kept"));
    SUCCEEDS(child);
    struct shmid_ds status = segment_status(id);
    CHECK(status.shm_nattch == 0 && status.shm_cpid == getpid() && status.shm_lpid == child);
    CHECK(status.shm_segsz == 2 * PAGE && status.shm_atime >= status.shm_ctime);
    char *bytes = OK(shmat(id, NULL, SHM_RDONLY));
    SAME_TEXT(bytes + PAGE, "kept");
    DIES_OF(CHILD(PEEK(bytes) = 1), SIGSEGV);
    FAILS(mprotect(bytes, PAGE, READ_WRITE), EACCES);
    CHECK(strstr(smaps_of(bytes), " /SYSV00000000 (deleted)\n"));
    OK(shmctl(id, IPC_RMID, NULL));
}

TEST(attachments_follow_fork_and_exit_and_a_removed_segment_goes_with_the_last) {
    int id = OK(shmget(new_key(), PAGE, IPC_CREAT | 0600));
    char *first = OK(shmat(id, NULL, 0));
    pid_t child = CHILD(pause());
    EQUAL(segment_status(id).shm_nattch, 2);
    OK(shmctl(id, IPC_RMID, NULL));
    FAILS(shmget(new_key(), 0, 0), ENOENT);
    CHECK(segment_status(id).shm_perm.mode & SHM_DEST);
    char *second = OK(shmat(id, NULL, 0));
    OK(shmdt(first));
    OK(munmap(second, PAGE));
    EQUAL(segment_status(id).shm_nattch, 1);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
    FAILS(shmctl(id, IPC_STAT, &(struct shmid_ds){0}), EINVAL);
}

TEST(shmat_takes_an_address_and_shmdt_takes_every_piece) {
    int id = OK(shmget(IPC_PRIVATE, 3 * PAGE, 0600));
    char *place = private_pages(4);
    FAILS(shmat(id, place, 0), EINVAL);
    FAILS(shmat(id, place + 1, SHM_REMAP), EINVAL);
    EQUAL(shmat(id, place + 1, SHM_REMAP | SHM_RND), place);
    OK(shmctl(id, IPC_RMID, NULL));
    OK(mprotect(place + PAGE, PAGE, PROT_READ));
    FAILS(shmdt(place + PAGE), EINVAL);
    OK(shmdt(place));
    FAILS(msync(place + 2 * PAGE, PAGE, 0), ENOMEM);
    OK(msync(place + 3 * PAGE, PAGE, 0));
}

TEST(the_mode_binds_others_and_only_an_owner_may_change_it) {
    int id = OK(shmget(new_key(), PAGE, IPC_CREAT | 0604)), key = new_key();
    struct shmid_ds status = segment_status(id);
    SUCCEEDS(CHILD({
        become_nobody();
        OK(shmat(id, NULL, SHM_RDONLY));
        FAILS(shmat(id, NULL, 0), EACCES);
        FAILS(shmget(key, 0, 0600), EACCES);
        FAILS(shmctl(id, IPC_SET, &status), EPERM);
        FAILS(shmctl(id, IPC_RMID, NULL), EPERM);
    }));
    status.shm_perm.uid = NOBODY;
    OK(shmctl(id, IPC_SET, &status));
    become_nobody();
    OK(shmat(id, NULL, 0));
    OK(shmctl(id, IPC_RMID, NULL));
}

TEST(objects_can_be_listed_by_index) {
    int id = OK(semget(IPC_PRIVATE, 7, 0600)), found = 0;
    struct seminfo info;
    struct semid_ds status;
    for (int index = OK(semctl(0, 0, SEM_INFO, &info)); index >= 0; index--)
        found += semctl(index, 0, SEM_STAT, &status) == id && status.sem_nsems == 7;
    CHECK(found == 1 && info.semusz >= 1 && info.semaem >= 7 && info.semvmx == 32767);
    OK(semctl(id, 0, IPC_RMID));
}

#define OPERATE(id, ...) semop(id, (struct sembuf[]){__VA_ARGS__}, COUNT(((struct sembuf[]){__VA_ARGS__})))

TEST(operations_happen_all_together_or_not_at_all) {
    int id = OK(semget(IPC_PRIVATE, 2, 0600));
    unsigned short values[] = {2, 32767};
    OK(semctl(id, 0, SETALL, values));
    FAILS(OPERATE(id, {0, -1, 0}, {0, -2, IPC_NOWAIT}), EAGAIN);
    FAILS(OPERATE(id, {0, -1, 0}, {1, 1, 0}), ERANGE);
    FAILS(OPERATE(id, {0, -1, 0}, {2, 1, 0}), EFBIG);
    FAILS(semctl(id, 0, SETVAL, 32768), ERANGE);
    OK(OPERATE(id, {0, -2, 0}, {0, 0, 0}, {1, -7, 0}));
    OK(semctl(id, 0, GETALL, values));
    CHECK(values[0] == 0 && values[1] == 32760 && semctl(id, 1, GETPID) == getpid());
    OK(semctl(id, 0, IPC_RMID));
}

TEST(waiters_are_counted_and_none_misses_a_brief_value) {
    int id = OK(semget(IPC_PRIVATE, 2, 0600));
    OK(semctl(id, 0, SETVAL, 1));
    pid_t for_zero = CHILD(OK(OPERATE(id, {0, 0, 0}))), for_more = CHILD(OK(OPERATE(id, {1, -2, 0})));
    WAIT_UNTIL(semctl(id, 0, GETZCNT) == 1 && semctl(id, 1, GETNCNT) == 1);
    OK(OPERATE(id, {0, -1, 0}));
    OK(OPERATE(id, {0, 1, 0}, {1, 3, 0}));
    EQUAL(semctl(id, 1, GETVAL), 1);
    SUCCEEDS(for_zero);
    SUCCEEDS(for_more);
    OK(semctl(id, 0, IPC_RMID));
}

TEST(a_wait_for_a_semaphore_ends_with_time_a_signal_or_removal) {
    int id = OK(semget(IPC_PRIVATE, 1, 0600));
    long start = nanoseconds(CLOCK_MONOTONIC);
    FAILS(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){0, 5 * MILLISECOND}), EAGAIN);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 5 * MILLISECOND);
    SUCCEEDS(CHILD(keep_interrupting(SA_RESTART); FAILS(OPERATE(id, {0, -1, 0}), EINTR)));
    EQUAL(semctl(id, 0, GETNCNT), 0);
    pid_t child = CHILD(FAILS(OPERATE(id, {0, -1, 0}), EIDRM));
    WAIT_UNTIL(semctl(id, 0, GETNCNT) == 1);
    OK(semctl(id, 0, IPC_RMID));
    SUCCEEDS(child);
}

TEST(an_exit_undoes_operations_unless_the_value_was_set_since) {
    int id = OK(semget(IPC_PRIVATE, 3, 0600));
    OK(semctl(id, 0, SETVAL, 1));
    pid_t holder = CHILD({
        OK(OPERATE(id, {0, -1, SEM_UNDO}, {1, 5, SEM_UNDO}, {2, 5, SEM_UNDO}));
        pause();
    });
    WAIT_UNTIL(semctl(id, 0, GETVAL) == 0);
    pid_t next = CHILD(OK(OPERATE(id, {0, -1, 0})));
    OK(semctl(id, 1, SETVAL, 9));
    OK(OPERATE(id, {2, -3, 0}));
    OK(kill(holder, SIGKILL));
    SUCCEEDS(next);
    CHECK(semctl(id, 1, GETVAL) == 9 && semctl(id, 2, GETVAL) == 0);
    OK(semctl(id, 0, IPC_RMID));
}

static struct { long type; char text[8192]; } message;

static int send_text(int id, long type, const char *text, int flags) {
    message.type = type;
    return msgsnd(id, &message, strlen(strcpy(message.text, text)) + 1, flags);
}

static char *received(int id, long type, int flags) {
    OK(msgrcv(id, &message, sizeof message.text, type, flags));
    return message.text;
}

TEST(a_message_is_chosen_by_its_type) {
    int id = OK(msgget(IPC_PRIVATE, 0600));
    long types[] = {3, 2, 1, 2, 5};
    for (int i = 0; i < COUNT(types); i++) OK(send_text(id, types[i], format("%c", 'a' + i), 0));
    FAILS(send_text(id, 0, "", 0), EINVAL);
    FAILS(msgrcv(id, &message, 8, 4, IPC_NOWAIT), ENOMSG);
    SAME_TEXT(received(id, -2, 0), "c");
    SAME_TEXT(received(id, 3, MSG_EXCEPT), "b");
    SAME_TEXT(received(id, 5, 0), "e");
    SAME_TEXT(received(id, 0, 0), "a");
    struct msqid_ds status;
    OK(msgctl(id, IPC_STAT, &status));
    CHECK(status.msg_qnum == 1 && status.msg_cbytes == 2 && status.msg_lrpid == getpid());
    FAILS(msgrcv(id, &message, 1, 0, 0), E2BIG);
    EQUAL(msgrcv(id, &message, 1, 0, MSG_NOERROR), 1);
    OK(msgctl(id, IPC_RMID, NULL));
}

TEST(a_full_queue_holds_a_sender_until_there_is_room) {
    int id = OK(msgget(IPC_PRIVATE, 0600));
    struct msqid_ds status;
    OK(msgctl(id, IPC_STAT, &status));
    status.msg_qbytes = 6;
    OK(msgctl(id, IPC_SET, &status));
    OK(send_text(id, 1, "one", 0));
    FAILS(send_text(id, 1, "two", IPC_NOWAIT), EAGAIN);
    pid_t child = CHILD(OK(send_text(id, 2, "two", 0)));
    nap();
    SAME_TEXT(received(id, 1, 0), "one");
    SAME_TEXT(received(id, 2, 0), "two");
    SUCCEEDS(child);
    SUCCEEDS(CHILD(keep_interrupting(SA_RESTART); FAILS(msgrcv(id, &message, 8, 0, 0), EINTR)));
    child = CHILD(CHECK(msgrcv(id, &message, 8, 0, 0) == -1 && (errno == EIDRM || errno == EINVAL)));
    nap();
    OK(msgctl(id, IPC_RMID, NULL));
    SUCCEEDS(child);
}
