/* Short forms for ptrace(2). */
#pragma once
#include "harness.h"
#include <sys/ptrace.h>
#include <sys/user.h>

#define EVENT(name) (SIGTRAP | PTRACE_EVENT_##name << 8)
#define STOPS(id, code) EQUAL(next_status(id), W_STOPCODE(code))

/* A child that is traced, and stopped before these statements. */
#define TRACEE(options, ...) ({ \
    pid_t tracee_ = CHILD(OK(ptrace(PTRACE_TRACEME, 0, 0, 0)); raise(SIGSTOP); __VA_ARGS__); \
    STOPS(tracee_, SIGSTOP); \
    OK(ptrace(PTRACE_SETOPTIONS, tracee_, 0, options)); \
    tracee_; \
})

static inline int next_status(pid_t id) {
    int status;
    EQUAL(waitpid(id, &status, __WALL), id);
    return status;
}

static inline void resume(pid_t id, long signal) { OK(ptrace(PTRACE_CONT, id, 0, signal)); }

static inline struct user_regs_struct registers_of(pid_t id) {
    struct user_regs_struct registers;
    OK(ptrace(PTRACE_GETREGS, id, 0, &registers));
    return registers;
}

static inline long event_message(pid_t id) {
    long message;
    OK(ptrace(PTRACE_GETEVENTMSG, id, 0, &message));
    return message;
}
