/* A recipe gives one way to make a call with arguments that are likely to be valid. Now and then an
 * argument, or a field of a structure, is then replaced with something wild. */
#pragma once
#include "../chance.h"
#include <sys/ioctl.h>
#include <sys/socket.h>

#define FUSE_FOLDER "/tmp/fuse"
#define TALLY_ADDRESS 0x10000000L
/* The calls on mappings aim here, so that a worker seldom unmaps itself. */
#define PLAYGROUND (1L << 40)
enum { PLAYGROUND_PAGES = 64, CALL_NUMBERS = 480, ACTIVITIES = 64 };

/* What the workers tell process 1. */
extern struct tally {
    atomic_uint calls, finished, threads;
    struct score { atomic_uint made, succeeded; } scores[CALL_NUMBERS];
    struct activity { int thread, number; long arguments[6]; } activities[ACTIVITIES];
} *tally;

_Noreturn void work(uint64_t seed, const char *home);
void furnish(void);
void serve_lies(void);
/* Returns whether this is the child, which must end in `carry_on`. */
bool branch(void);
_Noreturn void carry_on(int calls);

/* One in this many arguments and structures is spoilt. Workers differ in it. */
extern int tameness;

/* Pools hold the last few results of each kind, closed or not. Descriptors come first. */
enum pool {
    REGULAR, FOLDER, SPECIAL, READER, WRITER, SOCKET, LISTENER, EPOLL, TIMER, SIGNALS, INOTIFY, TERMINAL, QUEUE, PIDFD,
    DESCRIPTOR_POOLS, PROCESS = DESCRIPTOR_POOLS, TRACEE, SEGMENT, ATTACHED, SEMAPHORES, MESSAGES, POSIX_TIMER, CONTEXT,
    POOLS,
};
long keep(enum pool pool, long result);
long from(enum pool pool);
long descriptor(void), file(void), at(void), process(void), user(void), signal_number(void), clock_id(void);

/* Pointers. `last_size` is that of the latest structure, text or buffer, and `last_count` of the latest array. */
extern _Thread_local long last_size, last_count;
void map_scratch(void);
long placed(const void *bytes, long size);
long text(const char *text), buffer(void), output(void), vectors(void), page(void), word(void);
long path(void), duration(void), signal_set(void), signal_info(void), signal_event(void);
long size(void), span(void), offset(void), anything(void);

#define STRUCT(type, ...) placed(&(type){__VA_ARGS__}, sizeof(type))
#define ARRAY(type, ...) ({ \
    type items_[] = {__VA_ARGS__}; \
    placed(items_, sizeof items_); \
})
#define LONGS(...) ARRAY(long, __VA_ARGS__)
#define INTS(...) ARRAY(int, __VA_ARGS__)
#define SEVERAL(type, ...) ({ \
    type several_[4]; \
    int count_ = 1 + below(4); \
    for (int i_ = 0; i_ < count_; i_++) several_[i_] = (type){__VA_ARGS__}; \
    last_count = count_; \
    placed(several_, count_ * sizeof *several_); \
})
#define MAYBE(value) (one_in(3) ? 0 : (value))
#define PAIR(low, high) ((long)(uint32_t)(low) | (long)(high) << 32)

/* Returns a negated errno for a failure. */
long attempt(int number, long arguments[6]);
/* GCC and Clang evaluate these from left to right, on which `last_size` relies. */
#define TRY(name, ...) attempt(SYS_##name, (long[6]){__VA_ARGS__})

void add_recipe(void (*recipe)(void));
#define NUMBERED_RECIPE(line) \
    static void recipe_##line(void); \
    __attribute__((constructor)) static void add_##line(void) { add_recipe(recipe_##line); } \
    static void recipe_##line(void)
#define RECIPE_AT(line) NUMBERED_RECIPE(line)
#define RECIPE RECIPE_AT(__COUNTER__)
#define CALL(...) RECIPE { TRY(__VA_ARGS__); }
#define MAKES(pool, ...) RECIPE { keep(pool, TRY(__VA_ARGS__)); }
/* For a call that is likely to end or cripple its process. */
#define IN_CHILD(...) RECIPE { if (one_in(3) && branch()) TRY(__VA_ARGS__), carry_on(10); }

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
