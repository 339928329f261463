/* credentials(7) and file permissions. */
#include "harness.h"
#include <grp.h>

TEST(setuid_gives_up_root_for_good) {
    become_nobody();
    CHECK(getuid() == NOBODY && geteuid() == NOBODY && getgid() == NOBODY && getegid() == NOBODY);
    FAILS(setuid(0), EPERM);
    FAILS(setgid(0), EPERM);
    FAILS(setgroups(1, (gid_t[]){0}), EPERM);
    FAILS(open("/etc/passwd", O_WRONLY), EACCES);
    FAILS(open("/etc/shadow", O_RDONLY), EACCES);
}

TEST(seteuid_can_be_undone_and_access_asks_for_the_real_user) {
    uid_t real, effective, saved;
    OK(seteuid(NOBODY));
    OK(getresuid(&real, &effective, &saved));
    CHECK(real == 0 && effective == NOBODY && saved == 0);
    FAILS(open("/etc/shadow", O_RDONLY), EACCES);
    OK(access("/etc/shadow", R_OK));
    OK(seteuid(0));
    OK(open("/etc/shadow", O_RDONLY));
}

FILE_TEST(root_may_read_and_write_anything_but_runs_only_executables) {
    write_file("file", "abc", 0);
    OK(open("file", O_RDWR));
    FAILS(access("file", X_OK), EACCES);
    OK(chmod("file", 0001));
    OK(access("file", X_OK));
}

FILE_TEST(the_first_class_that_matches_decides) {
    write_file("owned", "", 0066);
    write_file("group", "", 0046);
    write_file("other", "", 0662);
    OK(chown("owned", NOBODY, -1));
    OK(chown("group", -1, 100));
    OK(setgroups(1, (gid_t[]){100}));
    OK(setgid(NOBODY));
    OK(setuid(NOBODY));
    FAILS(open("owned", O_RDONLY), EACCES);
    OK(open("group", O_RDONLY));
    FAILS(open("group", O_WRONLY), EACCES);
    OK(open("other", O_WRONLY));
    FAILS(open("other", O_RDONLY), EACCES);
}

FILE_TEST(a_folder_needs_search_to_pass_read_to_list_and_write_to_change) {
    OK(mkdir("closed", 0766));
    OK(mkdir("blind", 0711));
    write_file("blind/file", "abc", 0666);
    become_nobody();
    FAILS(access("closed/missing", F_OK), EACCES);
    FAILS(chdir("closed"), EACCES);
    SAME_TEXT(read_file("blind/file"), "abc");
    FAILS(open("blind", O_RDONLY), EACCES);
    FAILS(unlink("blind/file"), EACCES);
    FAILS(mkdir("blind/new", 0700), EACCES);
}

FILE_TEST(only_the_owner_changes_attributes_or_leaves_a_sticky_folder) {
    OK(chmod(".", 01777));
    write_file("theirs", "", 0666);
    become_nobody();
    write_file("mine", "", 0600);
    CHECK(stat_of("mine").st_uid == NOBODY && stat_of("mine").st_gid == NOBODY);
    FAILS(chmod("theirs", 0600), EPERM);
    FAILS(chown("mine", 0, -1), EPERM);
    FAILS(unlink("theirs"), EPERM);
    FAILS(rename("mine", "theirs"), EPERM);
    OK(unlink("mine"));
}
