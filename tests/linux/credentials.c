/* Changing ids and dropping capabilities, as daemons do. See credentials(7) and capabilities(7).
 * Root may hold more than Docker's set on Linux, so each case starts by keeping only a few. */
#include "harness.h"
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/xattr.h>

#define BIT(name) (1u << CAP_##name)
#define FOR_FILES (BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FOWNER))
#define KEPT (FOR_FILES | BIT(KILL) | BIT(SETUID) | BIT(SETGID) | BIT(SETPCAP))

static int set_capabilities(uint32_t effective, uint32_t permitted, uint32_t inheritable) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{effective, permitted, inheritable}};
    return syscall(SYS_capset, &header, sets);
}

static struct __user_cap_data_struct held(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    OK(syscall(SYS_capget, &header, sets));
    return sets[0];
}

#define HOLDS(expected_effective, expected_permitted) ({ \
    EQUAL(held().effective, expected_effective); \
    EQUAL(held().permitted, expected_permitted); \
})

static void keep_few(void) {
    for (int number = 0; prctl(PR_CAPBSET_READ, number) != -1; number++)
        if (number > 31 || !(KEPT >> number & 1)) OK(prctl(PR_CAPBSET_DROP, number));
    OK(set_capabilities(KEPT, KEPT, 0));
}

static char *users(void) {
    uid_t real, effective, saved;
    OK(getresuid(&real, &effective, &saved));
    return format("%d %d %d %d", real, effective, saved, setfsuid(-1));
}

HELPER(expect) {
    SAME_TEXT(users(), argv[0]);
    HOLDS(atoi(argv[1]), atoi(argv[1]));
    EQUAL(getauxval(AT_SECURE), getuid() != geteuid() || getgid() != getegid());
    return 0;
}

#define EXECUTES_AS(ids, capabilities) \
    SUCCEEDS(CHILD(EXEC_HELPER(expect, ids, format("%d", capabilities))))

/* The harness runs a copy of this program from now on. */
static void use_copy(uid_t owner, mode_t mode) {
    static char buffer[1 << 16];
    int from = OK(open(program_path, O_RDONLY));
    program_path = format("%s/copy", getcwd(NULL, 0));
    int to = OK(open(program_path, O_WRONLY | O_CREAT, 0700));
    for (long count; (count = OK(read(from, buffer, sizeof buffer)));)
        EQUAL(write(to, buffer, count), count);
    OK(fchown(to, owner, 0));
    OK(fchmod(to, mode));
    OK(close(to));
    OK(chmod(".", 0755));
}

TEST(without_privilege_ids_can_only_be_swapped) {
    OK(setresuid(1, 2, 3));
    SAME_TEXT(users(), "1 2 3 2");
    FAILS(setresuid(-1, 4, -1), EPERM);
    OK(setresuid(3, 1, 2));
    FAILS(setuid(1), EPERM);
    OK(setuid(2));
    SAME_TEXT(users(), "3 2 2 2");
    OK(setreuid(2, 3));
    SAME_TEXT(users(), "2 3 3 3");
    FAILS(setuid(-1), EINVAL);
}

TEST(capabilities_follow_the_user_ids) {
    keep_few();
    OK(seteuid(1));
    HOLDS(0, KEPT);
    OK(seteuid(0));
    HOLDS(KEPT, KEPT);
    OK(setgid(1));
    HOLDS(KEPT, KEPT);
    OK(setuid(1));
    HOLDS(0, 0);
    EQUAL(prctl(PR_GET_DUMPABLE), 0);
    EXECUTES_AS("1 1 1 1", 0);
}

FILE_TEST(the_file_system_ids_alone_decide_on_files) {
    keep_few();
    OK(chmod(".", 0777));
    write_file("secret", "", 0600);
    EQUAL(setfsuid(7), 0);
    EQUAL(setfsgid(8), 0);
    HOLDS(KEPT & ~FOR_FILES, KEPT);
    FAILS(open("secret", O_RDONLY), EACCES);
    write_file("new", "", 0600);
    CHECK(stat_of("new").st_uid == 7 && stat_of("new").st_gid == 8);
    EQUAL(setfsuid(0), 7);
    HOLDS(KEPT, KEPT);
    OK(setuid(1));
    setfsuid(7);
    SAME_TEXT(users(), "1 1 1 1");
}

FILE_TEST(supplementary_groups_are_sorted_and_grant_access) {
    gid_t groups[3];
    write_file("shared", "", 0640);
    OK(chown("shared", 0, 30));
    OK(chmod(".", 0755));
    OK(setgroups(3, (gid_t[]){30, 10, 20}));
    OK(setgid(1));
    OK(setuid(1));
    EQUAL(getgroups(0, NULL), 3);
    FAILS(getgroups(2, groups), EINVAL);
    EQUAL(getgroups(3, groups), 3);
    CHECK(groups[0] == 10 && groups[1] == 20 && groups[2] == 30);
    OK(open("shared", O_RDONLY));
    FAILS(open("shared", O_WRONLY), EACCES);
    FAILS(setgid(30), EPERM);
}

static void *await_change_of_user(void *pipe) {
    OK(TEMP_FAILURE_RETRY(read(((struct pipe *)pipe)->reader, (char[1]){0}, 1)));
    return users();
}

TEST(the_call_changes_one_thread_and_the_library_changes_all) {
    struct pipe pipe = new_pipe(0);
    pthread_t thread = start_thread(await_change_of_user, &pipe);
    OK(syscall(SYS_setresuid, -1, 1, -1));
    put(pipe.writer, "x");
    SAME_TEXT(join_thread(thread), "0 0 0 0");
    OK(seteuid(0));
    thread = start_thread(await_change_of_user, &pipe);
    OK(setuid(2));
    put(pipe.writer, "x");
    SAME_TEXT(join_thread(thread), "2 2 2 2");
}

TEST(keepcaps_carries_a_capability_to_another_user_but_not_through_exec) {
    keep_few();
    OK(prctl(PR_SET_KEEPCAPS, 1));
    become_nobody();
    HOLDS(0, KEPT);
    FAILS(open("/etc/shadow", O_RDONLY), EACCES);
    OK(set_capabilities(BIT(DAC_OVERRIDE), BIT(DAC_OVERRIDE), 0));
    OK(open("/etc/shadow", O_RDONLY));
    FAILS(setuid(0), EPERM);
    EXECUTES_AS("65534 65534 65534 65534", 0);
}

TEST(an_ambient_capability_survives_exec) {
    keep_few();
    OK(prctl(PR_SET_KEEPCAPS, 1));
    OK(setuid(1));
    FAILS(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
    OK(set_capabilities(0, KEPT, BIT(KILL)));
    OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
    EXECUTES_AS("1 1 1 1", BIT(KILL));
    OK(set_capabilities(0, KEPT, 0));
    EQUAL(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 0);
}

FILE_TEST(root_cannot_do_what_it_has_dropped_until_it_executes) {
    keep_few();
    write_file("file", "", 0);
    OK(set_capabilities(0, BIT(KILL), 0));
    FAILS(open("file", O_RDONLY), EACCES);
    FAILS(chown("file", 1, 1), EPERM);
    FAILS(setuid(1), EPERM);
    FAILS(setgroups(0, NULL), EPERM);
    FAILS(prctl(PR_CAPBSET_DROP, CAP_KILL), EPERM);
    FAILS(set_capabilities(BIT(CHOWN), BIT(KILL), 0), EPERM);
    FAILS(set_capabilities(0, KEPT, 0), EPERM);
    FAILS(set_capabilities(0, BIT(KILL), BIT(CHOWN)), EPERM);
    EXECUTES_AS("0 0 0 0", KEPT);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXECUTES_AS("0 0 0 0", BIT(KILL));
}

TEST(the_bounding_set_limits_what_exec_gives) {
    keep_few();
    OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
    EQUAL(prctl(PR_CAPBSET_READ, CAP_KILL), 0);
    HOLDS(KEPT, KEPT);
    FAILS(set_capabilities(KEPT, KEPT, BIT(KILL)), EPERM);
    FAILS(prctl(PR_CAPBSET_DROP, 63), EINVAL);
    EXECUTES_AS("0 0 0 0", KEPT & ~BIT(KILL));
}

TEST(secure_bits_make_root_an_ordinary_user) {
    int bits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_SETUID_FIXUP;
    keep_few();
    OK(prctl(PR_SET_KEEPCAPS, 1));
    EQUAL(prctl(PR_GET_SECUREBITS), SECBIT_KEEP_CAPS);
    OK(prctl(PR_SET_SECUREBITS, bits));
    EQUAL(prctl(PR_GET_KEEPCAPS), 0);
    FAILS(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT_LOCKED), EPERM);
    FAILS(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT), EPERM);
    EXECUTES_AS("0 0 0 0", 0);
    OK(setuid(1));
    HOLDS(KEPT, KEPT);
    OK(prctl(PR_SET_SECUREBITS, bits | SECBIT_KEEP_CAPS_LOCKED));
    FAILS(prctl(PR_SET_KEEPCAPS, 1), EPERM);
}

FILE_TEST(a_set_user_id_program_runs_as_its_owner_unless_no_new_privs_is_set) {
    keep_few();
    use_copy(0, 04755);
    OK(setuid(1));
    EXECUTES_AS("1 0 0 0", KEPT);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    FAILS(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
    EXECUTES_AS("1 1 1 1", 0);
}

FILE_TEST(a_set_user_id_program_of_another_user_gets_no_capabilities) {
    use_copy(2, 04755);
    OK(setuid(1));
    EXECUTES_AS("1 2 2 2", 0);
}

TEST(a_change_of_user_clears_the_parent_death_signal) {
    int signal;
    OK(prctl(PR_SET_PDEATHSIG, SIGTERM));
    OK(setuid(1));
    OK(prctl(PR_GET_PDEATHSIG, &signal));
    EQUAL(signal, 0);
}

TEST(a_fork_of_a_process_that_is_not_dumpable_is_not_either) {
    OK(prctl(PR_SET_DUMPABLE, 0));
    EXITS(CHILD(_exit(prctl(PR_GET_DUMPABLE))), 0);
}

HELPER(exit_with_dumpable) { return prctl(PR_GET_DUMPABLE); }

FILE_TEST(a_new_program_is_dumpable_only_if_its_user_can_read_it) {
    use_copy(0, 0755);
    EXITS(CHILD(become_nobody(); EXEC_HELPER(exit_with_dumpable)), 1);
    OK(chmod(program_path, 0711));
    EXITS(CHILD(become_nobody(); EXEC_HELPER(exit_with_dumpable)), 0);
}

HELPER(outlive_child) {
    close(atoi(argv[0]));
    OK(waitpid(-1, NULL, __WALL));
    return 0;
}

TEST(a_childs_chosen_exit_signal_does_not_reach_its_parents_next_program) {
    struct pipe pipe = new_pipe(0);
    if (OK(syscall(SYS_clone, SIGKILL, 0, 0, 0, 0)) == 0) {
        close(pipe.writer);
        _exit(*read_to_end(pipe.reader));
    }
    EXEC_HELPER(outlive_child, format("%d", pipe.writer));
}

HELPER(change_folder) { return chdir("/") != 0 || geteuid() != 0; }

/* Linux withholds the privilege, and Bulkhead stops sharing. */
FILE_TEST(a_privileged_program_never_shares_its_working_folder) {
    use_copy(0, 04755);
    become_nobody();
    OK(chdir("/usr"));
    pid_t child = OK(syscall(SYS_clone, CLONE_FS | SIGCHLD, 0, 0, 0, 0));
    if (child == 0) EXEC_HELPER(change_folder);
    CHECK(wait_status(child) != 0 || !strcmp(getcwd(NULL, 0), "/usr"));
}

HELPER(exit_with_net_bind_service) {
    char *status = read_file("/proc/self/status");
    bool is_effective = strstr(status, "CapEff:\t0000000000000400");
    EQUAL(getauxval(AT_SECURE), is_effective);
    return is_effective;
}

HELPER(exit_with_permitted_set) {
    return !strstr(read_file("/proc/self/status"), "CapPrm:\t0000000000000000");
}

TEST(a_file_grants_its_capabilities_unless_the_caller_may_gain_nothing) {
    enter_scratch_folder("/var/tmp");
    EQUAL(system(format("cp %s server", program_path)), 0);
    uint32_t grant[5] = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, 1 << CAP_NET_BIND_SERVICE};
    OK(setxattr("server", "security.capability", grant, sizeof grant, 0));
    char **arguments = HELPER_ARGV(exit_with_net_bind_service);
    EXITS(CHILD(become_nobody(); execv("server", arguments)), 1);
    SUCCEEDS(CHILD({
        OK(prctl(PR_CAPBSET_DROP, CAP_NET_BIND_SERVICE));
        FAILS(execv("server", arguments), EPERM);
    }));
    become_nobody();
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXITS(CHILD(execv("server", HELPER_ARGV(exit_with_permitted_set))), 0);
}

TEST(only_the_privileged_name_the_host) {
    become_nobody();
    FAILS(sethostname("x", 1), EPERM);
    FAILS(setdomainname("x", 1), EPERM);
}
