/* Reading what /proc says of memory. */
#pragma once
#include "harness.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MEBIBYTE (1L << 20)

/* The number after "name:" at the start of a line. */
static inline long field_in(const char *text, const char *name) {
    char *line = strstr(format("\n%s", text), format("\n%s:", name));
    if (!line) FAIL("there is no %s", name);
    return atol(line + strlen(name) + 2);
}

static inline long field(const char *path, const char *name) { return field_in(read_file(path), name); }

/* Pages that are a mapping of their own, whatever lies near. */
static inline char *fenced_pages(long count) {
    char *pages = (char *)OK(mmap(NULL, (count + 2) * PAGE, PROT_NONE, ANONYMOUS, -1, 0)) + PAGE;
    OK(mprotect(pages, count * PAGE, READ_WRITE));
    return pages;
}

/* The lines about the mapping that starts there, without the last newline. */
static inline char *smaps_of(void *start) {
    char *lines = strstr(format("\n%s", read_file("/proc/self/smaps")), format("\n%08lx-", (long)start));
    if (!lines) FAIL("no mapping starts at %p", start);
    *strchr(strstr(lines, "VmFlags:"), '\n') = 0;
    return lines + 1;
}
