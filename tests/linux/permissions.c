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

#define MODE_OF(path) (stat_of(path).st_mode & 07777)

static void give_file(const char *path, uid_t owner, gid_t group, mode_t mode) {
    write_file(path, "abc", 0);
    OK(chown(path, owner, group));
    OK(chmod(path, mode));
}

FILE_TEST(the_owner_of_a_sticky_folder_may_remove_anything_from_it) {
    OK(mkdir("shared", 0));
    OK(mkdir("shared/folder", 0777));
    write_file("shared/file", "", 0);
    OK(chown("shared", NOBODY, -1));
    OK(chmod("shared", 01700));
    become_nobody();
    OK(rename("shared/file", "shared/renamed"));
    OK(unlink("shared/renamed"));
    OK(rmdir("shared/folder"));
}

FILE_TEST(a_setgid_folder_hands_down_its_group_and_to_folders_its_bit) {
    OK(chown(".", 0, 100));
    OK(chmod(".", 02777));
    become_nobody();
    umask(0);
    OK(mkdir("folder", 0755));
    OK(open("program", O_CREAT | O_WRONLY, 02755));
    OK(symlink("program", "link"));
    CHECK(stat_of("folder").st_gid == 100 && stat_of("link").st_gid == 100);
    EQUAL(stat_of("program").st_gid, 100);
    EQUAL(MODE_OF("folder"), 02755);
    EQUAL(MODE_OF("program"), 0755);
}

FILE_TEST(an_owner_gives_a_file_only_to_their_own_groups) {
    give_file("mine", NOBODY, 0, 0644);
    give_file("theirs", 0, 0, 0666);
    OK(setgroups(1, (gid_t[]){100}));
    OK(setgid(NOBODY));
    OK(setuid(NOBODY));
    OK(chmod("mine", 02644));
    EQUAL(MODE_OF("mine"), 0644);
    OK(chown("mine", NOBODY, 0));
    OK(chown("mine", -1, 100));
    FAILS(chown("mine", -1, 0), EPERM);
    FAILS(chown("theirs", -1, 100), EPERM);
    OK(chmod("mine", 02644));
    EQUAL(MODE_OF("mine"), 02644);
}

FILE_TEST(chown_clears_the_set_id_bits_of_programs_even_for_root) {
    give_file("program", 0, 0, 06755);
    give_file("not_for_the_group", 0, 0, 02745);
    OK(mkdir("folder", 0));
    OK(chmod("folder", 06755));
    OK(chown("program", 0, 0));
    OK(chown("not_for_the_group", 0, 0));
    OK(chown("folder", 1, 1));
    EQUAL(MODE_OF("program"), 0755);
    EQUAL(MODE_OF("not_for_the_group"), 02745);
    EQUAL(MODE_OF("folder"), 06755);
}

FILE_TEST(changing_contents_clears_the_set_id_bits_unless_root_does_it) {
    const char *names[] = {"written", "truncated", "emptied"};
    for (int i = 0; i < COUNT(names); i++) give_file(names[i], 0, 0, 06777);
    put(OK(open("written", O_WRONLY)), "x");
    EQUAL(MODE_OF("written"), 06777);
    become_nobody();
    put(OK(open("written", O_WRONLY)), "x");
    OK(truncate("truncated", 1));
    OK(open("emptied", O_WRONLY | O_TRUNC));
    for (int i = 0; i < COUNT(names); i++) EQUAL(MODE_OF(names[i]), 0777);
}

FILE_TEST(a_writer_may_touch_a_file_but_only_its_owner_picks_the_time) {
    give_file("writable", 0, 0, 0666);
    give_file("readable", 0, 0, 0644);
    become_nobody();
    OK(utimes("writable", NULL));
    FAILS(utimes("writable", (struct timeval[2]){0}), EPERM);
    FAILS(utimes("readable", NULL), EACCES);
    FAILS(truncate("readable", 0), EACCES);
    FAILS(open("readable", O_RDONLY | O_TRUNC), EACCES);
    FAILS(open("readable", O_RDONLY | O_NOATIME), EPERM);
}

FILE_TEST(moving_a_folder_to_another_parent_needs_the_right_to_write_it) {
    OK(chmod(".", 0777));
    OK(mkdir("theirs", 0755));
    become_nobody();
    OK(mkdir("mine", 0755));
    FAILS(rename("theirs", "mine/theirs"), EACCES);
    OK(rename("theirs", "renamed"));
    FAILS(mknod("mine/null", S_IFCHR | 0666, 0x103), EPERM);
}

/* Distributions turn fs.protected_hardlinks on, and Bulkhead has no other setting. */
FILE_TEST(only_a_file_that_one_could_change_anyway_can_be_linked) {
    int setting = open("/proc/sys/fs/protected_hardlinks", O_RDONLY);
    if (setting != -1 && *read_to_end(setting) == '0') return;
    OK(chmod(".", 0777));
    give_file("open", 0, 0, 0666);
    give_file("mine", NOBODY, 0, 04000);
    give_file("readable", 0, 0, 0644);
    give_file("privileged", 0, 0, 04666);
    OK(symlink("open", "symbolic"));
    become_nobody();
    OK(link("open", "first"));
    OK(link("mine", "second"));
    FAILS(link("readable", "third"), EPERM);
    FAILS(link("privileged", "third"), EPERM);
    FAILS(link("symbolic", "third"), EPERM);
}
