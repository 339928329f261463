/* Files that came with the image behave as any others. Each case changes a different part of
 * /fixtures, which support/linux_programs.py fills. */
#include "harness.h"

#define ORIGINAL "from the image\n"

TEST(an_image_file_has_the_attributes_of_its_archive_entry) {
    struct stat status = stat_of("/fixtures/untouched");
    EQUAL(status.st_mode, S_IFREG | 0644);
    EQUAL(status.st_size, strlen(ORIGINAL));
    EQUAL(status.st_mtime, 1000000000);
    SAME_TEXT(link_target("/fixtures/link"), "untouched");
    SAME_TEXT(read_file("/fixtures/link"), ORIGINAL);
}

TEST(a_write_keeps_the_rest_and_reaches_earlier_readers) {
    int reader = OK(open("/fixtures/written", O_RDONLY));
    ino_t inode = fstat_of(reader).st_ino;
    put(OK(open("/fixtures/written", O_WRONLY)), "FROM");
    put(OK(open("/fixtures/written", O_WRONLY | O_APPEND)), "more");
    SAME_TEXT(read_to_end(reader), "FROM the image\nmore");
    EQUAL(stat_of("/fixtures/written").st_ino, inode);
}

TEST(truncation_does_not_uncover_the_original) {
    char bytes[8];
    OK(truncate("/fixtures/truncated", 4));
    OK(truncate("/fixtures/truncated", 8));
    EQUAL(read(OK(open("/fixtures/truncated", O_RDONLY)), bytes, 8), 8);
    EQUAL(memcmp(bytes, "from\0\0\0\0", 8), 0);
}

TEST(chmod_keeps_contents_and_modification_time) {
    OK(chmod("/fixtures/chmodded", 0600));
    EQUAL(stat_of("/fixtures/chmodded").st_mode, S_IFREG | 0600);
    EQUAL(stat_of("/fixtures/chmodded").st_mtime, 1000000000);
    SAME_TEXT(read_file("/fixtures/chmodded"), ORIGINAL);
}

TEST(only_a_shared_mapping_changes_the_file) {
    int fd = OK(open("/fixtures/mapped", O_RDWR));
    char *private = OK(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));
    private[0] = 'P';
    EQUAL(private[PAGE - 1], 0);
    char *shared = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    shared[1] = 'S';
    SAME_TEXT(read_file("/fixtures/mapped"), "fSom the image\n");
}

TEST(a_mapping_does_not_reach_past_the_file_into_the_image) {
    int fd = OK(open("/fixtures/untouched", O_RDONLY));
    char *bytes = OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
    for (int i = strlen(ORIGINAL); i < PAGE; i++) EQUAL(bytes[i], 0);
    DIES_OF(CHILD(PEEK(bytes + PAGE)), SIGBUS);
}

TEST(hard_links_stay_one_file_after_a_write) {
    EQUAL(stat_of("/fixtures/linked").st_nlink, 2);
    write_file("/fixtures/linked", "changed", 0);
    OK(unlink("/fixtures/linked"));
    SAME_TEXT(read_file("/fixtures/linked-too"), "changed");
    EQUAL(stat_of("/fixtures/linked-too").st_nlink, 1);
}

TEST(a_listing_merges_additions_and_removals) {
    OK(chdir("/fixtures/listed"));
    OK(unlink("a"));
    FAILS(open("a", O_RDONLY), ENOENT);
    write_file("b", "changed", 0);
    write_file("c", "new", 0644);
    SAME_TEXT(listing("."), "b c");
}

TEST(a_folder_made_again_is_empty) {
    OK(chdir("/fixtures"));
    FAILS(rmdir("removed"), ENOTEMPTY);
    OK(unlink("removed/a"));
    OK(unlink("removed/b"));
    OK(rmdir("removed"));
    OK(mkdir("removed", 0755));
    SAME_TEXT(listing("removed"), "");
}

TEST(a_renamed_folder_takes_its_files_along) {
    OK(chdir("/fixtures"));
    OK(rename("renamed", "elsewhere"));
    FAILS(access("renamed", F_OK), ENOENT);
    OK(rename("elsewhere/a", "elsewhere/b"));
    SAME_TEXT(listing("elsewhere"), "b");
    SAME_TEXT(read_file("elsewhere/b"), ORIGINAL);
}
