/* xattr(7) and acl(5). */
#include "harness.h"
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <sys/xattr.h>

#define ACCESS "system.posix_acl_access"
#define DEFAULT "system.posix_acl_default"

struct acl { uint32_t version; struct { uint16_t tag, permissions; uint32_t id; } entries[5]; };

static struct acl naming(int tag, int permissions, int mask, int others) {
    struct acl acl = {2, {{ACL_USER_OBJ, 7, -1}, {ACL_GROUP_OBJ, 0, -1}, {ACL_GROUP_OBJ, 0, -1}, {ACL_MASK, mask, -1}, {ACL_OTHER, others, -1}}};
    acl.entries[tag == ACL_USER ? 1 : 2] = (typeof(*acl.entries)){tag, permissions, NOBODY};
    return acl;
}

static int set_acl(const char *path, const char *name, struct acl acl) { return setxattr(path, name, &acl, sizeof acl, 0); }

static bool has_acl(const char *path, const char *name, struct acl expected) {
    struct acl acl;
    return getxattr(path, name, &acl, sizeof acl) == sizeof acl && !memcmp(&acl, &expected, sizeof acl);
}

FILE_TEST(attributes_are_set_listed_and_removed) {
    char text[16] = "";
    write_file("f", "", 0600);
    FAILS(setxattr("f", "user.a", "one", 3, XATTR_REPLACE), ENODATA);
    OK(setxattr("f", "user.a", "one", 3, XATTR_CREATE));
    FAILS(setxattr("f", "user.a", "two", 3, XATTR_CREATE), EEXIST);
    FAILS(getxattr("f", "user.a", text, 2), ERANGE);
    EQUAL(getxattr("f", "user.a", text, sizeof text), 3);
    SAME_TEXT(text, "one");
    OK(removexattr("f", "user.a"));
    FAILS(getxattr("f", "user.a", NULL, 0), ENODATA);
    FAILS(setxattr("f", "unknown.a", "", 0, 0), EOPNOTSUPP);
}

FILE_TEST(attributes_set_in_any_order_are_each_found) {
    write_file("f", "", 0600);
    for (int i = 0; i < 31; i++) {
        int number = i * 7 % 31;
        OK(setxattr("f", format("user.%d", number), &number, sizeof number, XATTR_CREATE));
    }
    for (int number = 0, value; number < 31; number++) {
        OK(getxattr("f", format("user.%d", number), &value, sizeof value));
        EQUAL(value, number);
        OK(removexattr("f", format("user.%d", number)));
    }
}

FILE_TEST(a_named_entry_grants_no_more_than_the_mask) {
    OK(chmod(".", 0755));
    write_file("f", "", 0600);
    OK(set_acl("f", ACCESS, naming(ACL_USER, 6, 7, 0)));
    EQUAL(stat_of("f").st_mode, S_IFREG | 0770);
    SUCCEEDS(CHILD(become_nobody(); OK(access("f", R_OK | W_OK)); FAILS(access("f", X_OK), EACCES)));
    OK(chmod("f", 0740));
    CHECK(has_acl("f", ACCESS, naming(ACL_USER, 6, 4, 0)));
    SUCCEEDS(CHILD(become_nobody(); OK(access("f", R_OK)); FAILS(access("f", W_OK), EACCES); FAILS(removexattr("f", ACCESS), EPERM)));
    OK(removexattr("f", ACCESS));
    SUCCEEDS(CHILD(become_nobody(); FAILS(access("f", R_OK), EACCES)));
}

FILE_TEST(a_named_entry_can_deny_what_the_others_may_do) {
    OK(mkdir("d", 0777));
    OK(chmod(".", 0755));
    OK(set_acl("d", ACCESS, naming(ACL_GROUP, 0, 7, 7)));
    become_nobody();
    FAILS(access("d/f", F_OK), EACCES);
}

FILE_TEST(a_default_list_takes_the_place_of_the_umask) {
    umask(0777);
    OK(set_acl(".", DEFAULT, naming(ACL_USER, 7, 7, 4)));
    OK(mkdir("d", 0757));
    OK(creat("f", 0766));
    CHECK(stat_of("d").st_mode == (S_IFDIR | 0754) && stat_of("f").st_mode == (S_IFREG | 0764));
    CHECK(has_acl("d", DEFAULT, naming(ACL_USER, 7, 7, 4)) && has_acl("f", ACCESS, naming(ACL_USER, 7, 6, 4)));
    FAILS(set_acl("f", DEFAULT, naming(ACL_USER, 7, 7, 4)), EACCES);
}

FILE_TEST(a_list_must_be_well_formed_and_a_plain_one_becomes_the_mode) {
    write_file("f", "", 0600);
    struct acl plain = {2, {{ACL_USER_OBJ, 4, -1}, {ACL_GROUP_OBJ, 2, -1}, {ACL_OTHER, 1, -1}}};
    OK(setxattr("f", ACCESS, &plain, 28, 0));
    EQUAL(stat_of("f").st_mode, S_IFREG | 0421);
    FAILS(getxattr("f", ACCESS, NULL, 0), ENODATA);
    FAILS(setxattr("f", ACCESS, &plain, 20, 0), EINVAL);
    FAILS(set_acl("f", ACCESS, naming(ACL_USER, 8, 7, 0)), EINVAL);
    FAILS(set_acl("f", ACCESS, naming(ACL_OTHER, 7, 7, 0)), EINVAL);
}

FILE_TEST(a_write_or_a_new_owner_takes_a_files_capabilities) {
    struct vfs_cap_data capabilities = {VFS_CAP_REVISION_2, {{1 << CAP_NET_RAW, 0}}};
    int fd = OK(creat("f", 0755));
    OK(fsetxattr(fd, "security.capability", &capabilities, sizeof capabilities, 0));
    put(fd, "x");
    FAILS(fgetxattr(fd, "security.capability", NULL, 0), ENODATA);
    OK(fsetxattr(fd, "security.capability", &capabilities, sizeof capabilities, 0));
    OK(fchown(fd, 1, 1));
    FAILS(fgetxattr(fd, "security.capability", NULL, 0), ENODATA);
}
