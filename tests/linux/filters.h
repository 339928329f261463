/* Short forms for seccomp filters. */
#pragma once
#include "harness.h"
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ONLY_FOR(call) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, call, 1, 0), RETURN(SECCOMP_RET_ALLOW)

#define ADD_FILTER(flags, ...) ({ \
    struct sock_filter code_[] = {__VA_ARGS__}; \
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); \
    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){COUNT(code_), code_}); \
})

static inline void answer(int call, unsigned action) {
    OK(ADD_FILTER(0, ONLY_FOR(call), RETURN(action)));
}
