/* For tenants that have taken over their personality, and so call the kernel directly.
 * `abi.h` is generated from the kernel's own list of calls, errors and rights. */
#pragma once
#include "../linux/harness.h"
#include "abi.h"

#define COMMON 0x7f8000000000L
#define PERSONALITY_CODE (COMMON + 0x40000)
#define PERSONALITY_HEAP (COMMON + 0x380000)
#define KERNEL_CODE 0xffffffff80100000L
#define ALL_MEMORY 0xffff800000000000L

/* A call's result, or its negated error. */
long call_kernel(long number, long a, long b, long c, long d, long e);
#define PADDED_CALL(number, a, b, c, d, e, ...) \
    call_kernel(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
#define KERNEL(name, ...) PADDED_CALL(CALL_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0)
#define REFUSED(call, error) EQUAL(call, -ERROR_##error)
#define GRANTED(call) ({ \
    long granted_ = (call); \
    if (granted_ < 0) FAIL("%s gave error %ld", #call, -granted_); \
    granted_; \
})

/* Code in the personality that makes a kernel call and returns. */
char *borrowed_syscall(void);

/* What the supervisor granted under this name. */
long grant(const char *name);
#define HANDLE(generation, index) ((long)(generation) << 24 | (index))

enum { LOCAL = 1, SHARED_MEMORY };
enum { MAP_IS_SHARED = 1, MAP_IS_EXACT = 2 };
struct map_request { long address, size, memory, offset; int protection, flags; long tag; };
struct budget_usage { long memory, peak_memory, stored, limit, threads, thread_limit, cpu_time, quota; };

/* The registers that the program started with: the general ones but rsp, and an XSAVE area. */
extern uint64_t first_registers[15];
extern unsigned char first_vector_state[1024];
