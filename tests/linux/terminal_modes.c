/* The less common commands of ioctl_tty(2). */
#include "terminal.h"

static int next_notice(struct pty pty) {
    char packet[8];
    /* When output stops or starts, Linux wakes only those who wait for POLLIN. */
    struct pollfd master = {pty.master, POLLIN | POLLPRI, 0};
    EQUAL(poll(&master, 1, -1), 1);
    CHECK(master.revents & POLLPRI);
    EQUAL(read(pty.master, packet, sizeof packet), 1);
    return packet[0];
}

TEST(packet_mode_tells_data_from_what_happens_to_the_queues) {
    struct pty pty = new_pty();
    char packet[8];
    OK(tcflush(pty.slave, TCIFLUSH));
    OK(ioctl(pty.master, TIOCPKT, &(int){1}));
    EQUAL(asked(pty.master, TIOCGPKT), 1);
    FAILS(ioctl(pty.slave, TIOCPKT, &(int){1}), ENOTTY);
    put(pty.slave, "x");
    EQUAL(read(pty.master, packet, sizeof packet), 2);
    CHECK(packet[0] == TIOCPKT_DATA && packet[1] == 'x');
    OK(tcflush(pty.slave, TCIOFLUSH));
    EQUAL(next_notice(pty), TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);
    put(pty.master, "\x13");
    EQUAL(next_notice(pty), TIOCPKT_STOP);
    put(pty.master, "\x11");
    EQUAL(next_notice(pty), TIOCPKT_START);
    CHANGE(pty, modes.c_iflag &= ~IXON);
    EQUAL(next_notice(pty), TIOCPKT_NOSTOP);
}

TEST(an_exclusive_terminal_cannot_be_opened_again) {
    struct pty pty = new_pty();
    char *name = ptsname(pty.master);
    OK(chmod(name, 0666));
    become_nobody();
    OK(ioctl(pty.slave, TIOCEXCL));
    EQUAL(asked(pty.slave, TIOCGEXCL), 1);
    FAILS(open(name, O_RDWR | O_NOCTTY), EBUSY);
    OK(ioctl(pty.slave, TIOCNXCL));
    OK(open(name, O_RDWR | O_NOCTTY));
}

TEST(input_signals_whoever_asked_for_that) {
    struct pty pty = new_pty();
    sigset_t wanted = only(SIGIO);
    block(SIGIO);
    OK(fcntl(pty.slave, F_SETFL, O_ASYNC));
    put(pty.master, "line\n");
    EQUAL(sigwaitinfo(&wanted, NULL), SIGIO);
    READS(pty.slave, "line\n");
    OK(fcntl(pty.slave, F_SETFL, 0));
    OK(ioctl(pty.master, FIOASYNC, &(int){1}));
    put(pty.slave, "x");
    EQUAL(sigwaitinfo(&wanted, NULL), SIGIO);
}

TEST(the_old_termio_changes_only_the_low_half_of_each_mode) {
    struct pty pty = new_pty();
    struct { uint16_t input, output, control, local; uint8_t line, characters[8]; } old;
    CHANGE(pty, modes.c_cflag |= CRTSCTS);
    OK(ioctl(pty.slave, TCGETA, &old));
    CHECK(old.local & ECHO && old.characters[VINTR] == 3);
    old.local &= ~ECHO;
    old.characters[VINTR] = 'q';
    OK(ioctl(pty.slave, TCSETAF, &old));
    struct termios modes = modes_of(pty.slave);
    CHECK(!(modes.c_lflag & ECHO) && modes.c_cc[VINTR] == 'q' && modes.c_cflag & CRTSCTS && modes.c_cc[VSUSP] == 26);
}

TEST(a_pseudoterminal_has_no_modem_but_takes_the_commands_of_a_line) {
    struct pty pty = new_pty();
    EQUAL(asked(pty.master, TIOCGDEV), fstat_of(pty.slave).st_rdev);
    OK(ioctl(pty.slave, TIOCSSOFTCAR, &(int){1}));
    CHECK(asked(pty.slave, TIOCGSOFTCAR) && modes_of(pty.slave).c_cflag & CLOCAL);
    OK(ioctl(pty.slave, TIOCSETD, &(int){N_TTY}));
    OK(ioctl(pty.slave, TIOCSBRK));
    FAILS(ioctl(pty.slave, TIOCMGET, &(int){0}), ENOTTY);
}
