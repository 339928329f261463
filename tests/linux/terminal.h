/* What the tests of terminals share. Linux moves bytes between the ends in the background, so a case
 * must wait for them. */
#pragma once
#include "harness.h"
#include <sys/ioctl.h>
#include <termios.h>

struct pty { int master, slave; };

static inline struct pty new_pty(void) {
    int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(unlockpt(master));
    return (struct pty){master, OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY))};
}

static inline int asked(int fd, unsigned long command) {
    int answer;
    OK(ioctl(fd, command, &answer));
    return answer;
}

static inline struct termios modes_of(int fd) {
    struct termios modes;
    OK(tcgetattr(fd, &modes));
    return modes;
}

/* Applies expressions that change `modes`. */
#define CHANGE(pty, ...) ({ \
    struct termios modes = modes_of((pty).slave); \
    __VA_ARGS__; \
    OK(tcsetattr((pty).slave, TCSANOW, &modes)); \
})

/* In one call. */
#define READS(fd, expected) ({ \
    char text[256] = ""; \
    OK(read(fd, text, sizeof text - 1)); \
    SAME_TEXT(text, expected); \
})

/* The next that the master gets, in however many calls. */
#define SHOWS(pty, expected) ({ \
    char screen[256] = ""; \
    for (size_t done = 0, size = strlen(expected); done < size;) \
        done += OK(read((pty).master, screen + done, size - done)); \
    SAME_TEXT(screen, expected); \
})
