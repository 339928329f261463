/* What the loader sets up. This subject is linked in four ways, and the dynamic ones meet the
 * image's glibc, so it and the harness avoid calls that newer ones renamed (strtol, sscanf). */
#include "harness.h"
#include <link.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;
extern void _start(void);

TEST(data_is_loaded_and_bss_is_zero) {
    static volatile int data[2000] = {[0] = 1, [1999] = 2};
    static volatile char bss[3 * PAGE + 5];
    CHECK(data[0] == 1 && data[1999] == 2);
    for (int i = 0; i < COUNT(bss); i++) EQUAL(bss[i]++, 0);
}

TEST(code_and_constants_are_read_only) {
    DIES_OF(CHILD(PEEK(nap) = 0), SIGSEGV);
    DIES_OF(CHILD(PEEK(&__ehdr_start) = 0), SIGSEGV);
}

TEST(the_auxiliary_vector_describes_the_program) {
    EQUAL(getauxval(AT_PAGESZ), PAGE);
    EQUAL(getauxval(AT_ENTRY), _start);
    EQUAL(getauxval(AT_PHDR), (char *)&__ehdr_start + __ehdr_start.e_phoff);
    EQUAL(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
    EQUAL(getauxval(AT_CLKTCK), 100);
    EQUAL(getauxval(AT_SECURE), 0);
    SAME_TEXT((char *)getauxval(AT_EXECFN), program_path);
    SAME_TEXT((char *)getauxval(AT_PLATFORM), "x86_64");

    bool has_interpreter = false;
    for (int i = 0; i < __ehdr_start.e_phnum; i++)
        has_interpreter |= ((Elf64_Phdr *)getauxval(AT_PHDR))[i].p_type == PT_INTERP;
    EQUAL(getauxval(AT_BASE) != 0, has_interpreter);
}

static char *vdso_table(long tag) {
    char *base = (char *)getauxval(AT_SYSINFO_EHDR);
    Elf64_Phdr *segment = (Elf64_Phdr *)(base + ((Elf64_Ehdr *)base)->e_phoff);
    while (segment->p_type != PT_DYNAMIC) segment++;
    for (Elf64_Dyn *entry = (Elf64_Dyn *)(base + segment->p_offset); entry->d_tag; entry++)
        if (entry->d_tag == tag) return base + entry->d_un.d_ptr;
    FAIL("the vDSO has no table %#lx", tag);
}

/* Go's runtime looks for it before anything else. */
TEST(the_vdso_defines_its_version) {
    char *first = vdso_table(DT_VERDEF);
    Elf64_Verdef *version = (Elf64_Verdef *)(first + ((Elf64_Verdef *)first)->vd_next);
    Elf64_Verdaux *name = (Elf64_Verdaux *)((char *)version + version->vd_aux);
    SAME_TEXT(vdso_table(DT_STRTAB) + name->vda_name, "LINUX_2.6");
    EQUAL(version->vd_hash, 0x3ae75f6);
    EQUAL(((Elf64_Versym *)vdso_table(DT_VERSYM))[1], version->vd_ndx);
}

enum { STACK, MAPPING, HEAP, VDSO, RANDOM, CODE, PLACES };

HELPER(report_layout) {
    long places[PLACES] = {
        [STACK] = (long)&places, [MAPPING] = (long)private_pages(1), [HEAP] = (long)sbrk(0),
        [VDSO] = getauxval(AT_SYSINFO_EHDR), [RANDOM] = *(long *)getauxval(AT_RANDOM),
        [CODE] = (long)_start,
    };
    return write(STDOUT_FILENO, places, sizeof places) != sizeof places;
}

TEST(each_exec_has_a_new_layout) {
    long runs[5][PLACES];
    struct pipe reports = new_pipe(0);
    for (int i = 0; i < COUNT(runs); i++) {
        SUCCEEDS(CHILD(dup2(reports.writer, STDOUT_FILENO); EXEC_HELPER(report_layout)));
        EQUAL(read(reports.reader, runs[i], sizeof runs[i]), sizeof runs[i]);
    }
    for (int place = 0; place < PLACES; place++) {
        bool moved = false, should_move = place != CODE || __ehdr_start.e_type == ET_DYN;
        for (int i = 1; i < COUNT(runs); i++) moved |= runs[i][place] != runs[0][place];
        if (moved != should_move) FAIL("place %d %s", place, moved ? "moved" : "stayed");
    }
}

TEST(the_stack_is_not_executable) {
    volatile unsigned char ret[] = {0xc3};
    DIES_OF(CHILD(((void (*)(void))ret)()), SIGSEGV);
}
