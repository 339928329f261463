/* pty(7), termios(3) and ioctl_tty(2), apart from job control. */
#include "terminal.h"
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

static short events_of(int fd) {
    struct pollfd watch = {fd, POLLIN | POLLOUT, 0};
    OK(poll(&watch, 1, 0));
    return watch.revents;
}

static void await_input(int fd) { EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1); }

static struct pty raw_pty(int minimum, int tenths) {
    struct pty pty = new_pty();
    CHANGE(pty, cfmakeraw(&modes), modes.c_cc[VMIN] = minimum, modes.c_cc[VTIME] = tenths);
    return pty;
}

TEST(a_slave_has_a_name_for_as_long_as_its_master_is_open) {
    int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    char *name = format("/dev/pts/%d", asked(master, TIOCGPTN));
    SAME_TEXT(ptsname(master), name);
    EQUAL(asked(master, TIOCGPTLCK), 1);
    FAILS(open(name, O_RDWR), EIO);
    OK(grantpt(master));
    OK(unlockpt(master));
    int slave = OK(open(name, O_RDWR | O_NOCTTY));
    SAME_TEXT(ttyname(slave), name);
    EQUAL(fstat_of(slave).st_mode, S_IFCHR | 0620);
    EQUAL(fstat_of(slave).st_rdev, makedev(136, asked(master, TIOCGPTN)));
    struct statfs folder;
    OK(statfs("/dev/pts", &folder));
    EQUAL(folder.f_type, DEVPTS_SUPER_MAGIC);
    FAILS(ioctl(slave, TIOCGPTN, &(int){0}), ENOTTY);
    FAILS(lseek(slave, 0, SEEK_SET), ESPIPE);
    OK(close(master));
    FAILS(access(name, F_OK), ENOENT);
}

TEST(a_slave_belongs_to_whoever_opened_its_master) {
    struct pty roots = new_pty();
    become_nobody();
    FAILS(open(ptsname(roots.master), O_RDWR), EACCES);
    struct pty own = new_pty();
    EQUAL(fstat_of(own.slave).st_uid, NOBODY);
    OK(open(ptsname(own.master), O_RDWR | O_NOCTTY));
}

TEST(a_number_is_used_again_when_both_ends_are_closed) {
    struct pty first = new_pty();
    int number = asked(first.master, TIOCGPTN);
    OK(close(first.master));
    CHECK(asked(new_pty().master, TIOCGPTN) != number);
    OK(close(first.slave));
    /* Linux frees it in the background. */
    WAIT_UNTIL(({
        int master = OK(posix_openpt(O_RDWR | O_NOCTTY)), next = asked(master, TIOCGPTN);
        close(master);
        next == number;
    }));
}

TEST(a_new_terminal_is_in_cooked_mode_and_both_ends_share_its_settings) {
    struct pty pty = new_pty();
    struct termios seen = modes_of(pty.slave);
    EQUAL(seen.c_iflag, ICRNL | IXON);
    EQUAL(seen.c_oflag, OPOST | ONLCR);
    EQUAL(seen.c_cflag, B38400 | CS8 | CREAD);
    EQUAL(seen.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
    CHECK(!memcmp(seen.c_cc, "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26\0", 17));
    CHANGE(pty, cfsetspeed(&modes, B115200), modes.c_cc[VINTR] = 'x');
    seen = modes_of(pty.master);
    CHECK(cfgetospeed(&seen) == B115200 && seen.c_cc[VINTR] == 'x');
    FAILS(ioctl(pty.slave, TCGETS, NULL), EFAULT);
    FAILS(ioctl(pty.slave, TCSETS, NULL), EFAULT);
}

TEST(a_read_gets_one_edited_line) {
    struct pty pty = new_pty();
    put(pty.master, "junk\25ab\177c one\27d\rnext\n");
    READS(pty.slave, "ac d\n");
    READS(pty.slave, "next\n");
    SHOWS(pty, "junk\b \b\b \b\b \b\b \bab\b \bc one\b \b\b \b\b \bd\r\nnext\r\n");
}

TEST(erasing_takes_back_whole_characters_and_their_columns) {
    struct pty pty = new_pty();
    CHANGE(pty, modes.c_iflag |= IUTF8);
    put(pty.slave, "$ ");
    put(pty.master, "é\26\3\t\177\177\177x\22\n");
    READS(pty.slave, "x\n");
    SHOWS(pty, "$ é^\b^C\t\b\b\b\b \b\b \b\b \bx^R\r\nx\r\n");
}

TEST(each_style_of_echo_shows_erasing_its_own_way) {
    struct { int flags; char *screen; } styles[] = {
        {0, ""},
        {ECHONL, "\r\n"},
        {ECHO | ECHOCTL, "abc^?^Ud\r\n"},
        {ECHO | ECHOE | ECHOK, "abc\b \b\25\r\nd\r\n"},
        {ECHO | ECHOE | ECHOK | ECHOKE | ECHOPRT, "abc\\cba/d\r\n"},
    };
    for (int i = 0; i < COUNT(styles); i++) {
        struct pty pty = new_pty();
        CHANGE(pty, modes.c_lflag = ICANON | styles[i].flags);
        put(pty.master, "abc\177\25d\n");
        READS(pty.slave, "d\n");
        OK(close(pty.slave));
        SHOWS(pty, styles[i].screen);
        FAILS(read(pty.master, (char[1]){0}, 1), EIO);
    }
}

TEST(end_of_file_ends_a_line_and_alone_gives_an_empty_read) {
    struct pty pty = new_pty();
    put(pty.master, "ab\4\4c\n");
    READS(pty.slave, "ab");
    READS(pty.slave, "");
    READS(pty.slave, "c\n");
}

TEST(a_line_that_is_too_long_is_cut_short) {
    static char line[6000];
    struct pty pty = new_pty();
    CHANGE(pty, modes.c_lflag &= ~ECHO);
    put(pty.master, format("%5000d\n", 0));
    EQUAL(read(pty.slave, line, sizeof line), 4096);
    EQUAL(line[4095], '\n');
}

TEST(only_whole_lines_count_as_ready) {
    struct pty pty = new_pty();
    OK(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
    put(pty.master, "ab");
    SHOWS(pty, "ab");
    EQUAL(events_of(pty.slave), POLLOUT);
    EQUAL(asked(pty.slave, FIONREAD), 0);
    FAILS(read(pty.slave, (char[1]){0}, 1), EAGAIN);
    put(pty.master, "\ncd");
    await_input(pty.slave);
    EQUAL(asked(pty.slave, FIONREAD), 3);
    EQUAL(asked(pty.slave, TIOCOUTQ), 0);
    SHOWS(pty, "\r\ncd");
    CHANGE(pty, modes.c_lflag &= ~ICANON);
    READS(pty.slave, "ab\ncd");
}

TEST(flushing_discards_what_was_typed) {
    struct pty pty = new_pty();
    put(pty.master, "one\n");
    await_input(pty.slave);
    OK(tcflush(pty.slave, TCIFLUSH));
    put(pty.master, "two\n");
    await_input(pty.slave);
    struct termios modes = modes_of(pty.slave);
    OK(tcsetattr(pty.slave, TCSAFLUSH, &modes));
    put(pty.master, "three\n");
    READS(pty.slave, "three\n");
    OK(tcdrain(pty.slave));
    FAILS(tcflush(pty.slave, 99), EINVAL);
}

TEST(raw_mode_passes_every_byte_both_ways_however_many) {
    enum { SIZE = 200000 };
    static unsigned char sent[SIZE], received[SIZE];
    for (int i = 0; i < SIZE; i++) sent[i] = i + i / 256;
    struct pty pty = raw_pty(1, 0);
    int ends[] = {pty.master, pty.slave};
    for (int from = 0; from < 2; from++) {
        pid_t writer = CHILD(EQUAL(write(ends[from], sent, SIZE), SIZE));
        for (int done = 0; done < SIZE;) done += OK(read(ends[!from], received + done, SIZE - done));
        CHECK(!memcmp(sent, received, SIZE));
        SUCCEEDS(writer);
    }
}

TEST(a_read_waits_for_the_minimum) {
    struct pty pty = raw_pty(3, 0);
    put(pty.master, "ab");
    EQUAL(events_of(pty.slave), POLLOUT);
    pid_t typist = CHILD(nap(), put(pty.master, "c"));
    READS(pty.slave, "abc");
    SUCCEEDS(typist);
}

TEST(a_timer_ends_a_read) {
    READS(raw_pty(0, 0).slave, "");
    long start = nanoseconds(CLOCK_MONOTONIC);
    READS(raw_pty(0, 1).slave, "");
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 90 * MILLISECOND);
    struct pty pty = raw_pty(5, 1);
    pid_t typist = CHILD(usleep(150000), put(pty.master, "ab"));
    READS(pty.slave, "ab");
    SUCCEEDS(typist);
}

TEST(a_signal_interrupts_a_read) {
    struct pty pty = new_pty();
    keep_interrupting(0);
    FAILS(read(pty.slave, (char[1]){0}, 1), EINTR);
    FAILS(read(pty.master, (char[1]){0}, 1), EINTR);
}

TEST(output_is_processed_as_the_flags_say) {
    struct pty pty = new_pty();
    put(pty.slave, "a\tb\n");
    CHANGE(pty, modes.c_oflag = OPOST | ONOCR | XTABS);
    put(pty.slave, "\rc\td\n");
    SHOWS(pty, "a\tb\r\nc       d\n");
}

TEST(the_stop_key_and_tcflow_hold_writers_back) {
    struct pty pty = new_pty();
    OK(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
    put(pty.master, "\23");
    WAIT_UNTIL(events_of(pty.slave) == 0);
    FAILS(write(pty.slave, "a", 1), EAGAIN);
    put(pty.master, "\21");
    WAIT_UNTIL(events_of(pty.slave) == POLLOUT);
    OK(tcflow(pty.slave, TCOOFF));
    FAILS(write(pty.slave, "b", 1), EAGAIN);
    OK(tcflow(pty.slave, TCOON));
    put(pty.slave, "c");
    SHOWS(pty, "c");
}

TEST(the_master_gets_all_output_and_then_an_error_until_a_slave_returns) {
    struct pty pty = new_pty();
    put(pty.slave, "bye");
    OK(close(pty.slave));
    SHOWS(pty, "bye");
    FAILS(read(pty.master, (char[1]){0}, 1), EIO);
    EQUAL(events_of(pty.master), POLLOUT | POLLHUP);
    OK(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
    EQUAL(events_of(pty.master), POLLOUT);
}

TEST(a_slave_without_a_master_is_dead) {
    struct pty pty = new_pty();
    put(pty.master, "lost\n");
    OK(close(pty.master));
    READS(pty.slave, "");
    FAILS(write(pty.slave, "a", 1), EIO);
    FAILS(tcgetattr(pty.slave, &(struct termios){0}), EIO);
    EQUAL(events_of(pty.slave), POLLIN | POLLOUT | POLLERR | POLLHUP);
}
