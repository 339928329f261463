/* Recipes for terminals and job control. */
#include "fuzz.h"
#include <asm/termbits.h>

static long settings(void) {
    struct termios2 chosen = {any_word() & 0x7fff, any_word() & 0xffff, CS8 | CREAD | below(16), any_word() & 0xffff, .c_line = 0};
    for (int i = 0; i < NCCS; i++) chosen.c_cc[i] = below(24);
    return placed(&chosen, sizeof chosen);
}

static long keys(void) {
    char typed[200];
    for (int i = 0; i < COUNT(typed); i++) typed[i] = one_in(2) ? below(32) : ONE_OF('a', ' ', '\t', 0x7f, 0xc3, 0x80, 0xff);
    return placed(typed, below(sizeof typed));
}

MAKES(TERMINAL, open, text(ONE_TEXT("/dev/ptmx", "/dev/tty", "/dev/pts/0", "/dev/pts/1")), O_RDWR | some_of(O_NOCTTY))
MAKES(TERMINAL, ioctl, from(TERMINAL), TIOCGPTPEER, O_RDWR | O_NONBLOCK)
CALL(ioctl, from(TERMINAL), ONE_OF(TCSETS, TCSETSW, TCSETSF, TCSETS2, TCSETA), settings())
CALL(ioctl, from(TERMINAL), TCGETS + below(0x60), ONE_OF(below(4), output(), INTS(below(3), 0), INTS(process())))
CALL(ioctl, from(TERMINAL), ONE_OF(TIOCSPTLCK, TIOCPKT, TIOCGPTN, TIOCSWINSZ, TIOCSTI), INTS(below(2), 0))
CALL(ioctl, from(TERMINAL), ONE_OF(TCFLSH, TCXONC, TIOCSIG, TIOCSCTTY, TIOCNOTTY), below(4))
CALL(ioctl, from(TERMINAL), TIOCSPGRP, INTS(process()))
CALL(write, from(TERMINAL), keys(), last_size)
CALL(write, from(TERMINAL), keys(), last_size)
CALL(write, from(TERMINAL), buffer(), last_size)
CALL(read, from(TERMINAL), buffer(), last_size)
CALL(setpgid, process(), process())
CALL(getpgid, process())
CALL(getpgrp)
CALL(getsid, process())
IN_CHILD(setsid)
