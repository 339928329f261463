/* set_mempolicy(2), mbind(2) and move_pages(2), on a machine that has a node 0 and no node 60. */
#include "harness.h"
#include <linux/mempolicy.h>

#define BITS 1024
static const unsigned long first[BITS / 64] = {1}, absent[BITS / 64] = {1UL << 60};
static unsigned long nodes[BITS / 64];

static int policy(void *address, int flags) {
    int mode;
    OK(syscall(SYS_get_mempolicy, &mode, nodes, BITS, address, flags));
    return mode;
}

TEST(a_thread_s_policy_is_read_back_and_inherited) {
    CHECK(policy(NULL, 0) == MPOL_DEFAULT && nodes[0] == 0);
    OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, first, BITS));
    SUCCEEDS(CHILD(CHECK(policy(NULL, 0) == MPOL_INTERLEAVE && nodes[0] == 1)));
    policy(NULL, MPOL_F_MEMS_ALLOWED);
    CHECK(nodes[0] & 1);
}

TEST(a_policy_must_suit_its_nodes) {
    FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, NULL, 0), EINVAL);
    FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, absent, BITS), EINVAL);
    FAILS(syscall(SYS_set_mempolicy, MPOL_DEFAULT, first, BITS), EINVAL);
    FAILS(syscall(SYS_set_mempolicy, 99, first, BITS), EINVAL);
    FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, 8, BITS), EFAULT);
}

TEST(mbind_gives_a_range_its_own_policy) {
    char *pages = private_pages(3);
    OK(syscall(SYS_mbind, pages + PAGE, PAGE, MPOL_BIND, first, BITS, MPOL_MF_MOVE));
    EQUAL(policy(pages, MPOL_F_ADDR), MPOL_DEFAULT);
    EQUAL(policy(pages + PAGE, MPOL_F_ADDR), MPOL_BIND);
    EQUAL(policy(pages + PAGE, MPOL_F_ADDR | MPOL_F_NODE), 0);
    OK(munmap(pages + PAGE, PAGE));
    FAILS(syscall(SYS_mbind, pages, 3 * PAGE, MPOL_BIND, first, BITS, 0), EFAULT);
}

TEST(move_pages_says_where_each_page_is) {
    char *pages = private_pages(2);
    void *asked[] = {pages, pages + PAGE};
    int status[2];
    OK(syscall(SYS_set_mempolicy, MPOL_BIND, first, BITS));
    pages[0] = 1;
    OK(munmap(pages + PAGE, PAGE));
    OK(syscall(SYS_move_pages, 0, 2, asked, NULL, status, 0));
    CHECK(status[0] == 0 && status[1] == -EFAULT);
    FAILS(syscall(SYS_move_pages, 0, 1, asked, (int[]){60}, status, 0), ENODEV);
    EQUAL(syscall(SYS_migrate_pages, 0, BITS, first, first), 0);
}
