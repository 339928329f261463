/* A tenant that takes its port's rings from its personality, and writes there what the test says.
 * Each line of input is an order, a count and a packet in hex, and is answered by one line. */
#include "port.h"

enum { WINDOW = 3 };

static void transmit(const unsigned char *packet, unsigned length) {
    WAIT_UNTIL(out->producer.position - out->consumer.position <= RING - footprint(length));
    struct record *record = record_at(out, out->producer.position);
    *record = (struct record){.length = length};
    memcpy(record->bytes, packet, length);
    advance(&out->producer, length, &out->consumer);
}

/* The copy lasts until the next call. */
static struct record *receive(void) {
    static struct record *copy;
    if (!copy) copy = private_pages(SLACK / PAGE);
    WAIT_UNTIL(in->producer.position != in->consumer.position);
    struct record *record = record_at(in, in->consumer.position);
    memcpy(copy, record, footprint(record->length));
    advance(&in->consumer, copy->length, &in->producer);
    return copy;
}

static void swap(unsigned char *pair, int size) {
    for (int i = 0; i < size; i++) pair[i] ^= pair[size + i], pair[size + i] ^= pair[i], pair[i] ^= pair[size + i];
}

/* Returns UDP datagrams over IPv4 to their senders. */
static _Noreturn void echo(void) {
    for (;;) {
        struct record *record = receive();
        swap(record->bytes + 12, 4), swap(record->bytes + 20, 2);
        transmit(record->bytes, record->length);
    }
}

/* Numbers each copy of such a datagram, and never sends one again. Each must come back, whole and in
 * order, but may come twice. With no count, it goes on until there is more input. */
static void converse(unsigned char *packet, unsigned length, long count) {
    for (long sent = 0, back = 0; !count || back < count;) {
        if (!count && OK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0))) count = sent + 1;
        for (; sent < back + WINDOW && (!count || sent < count); sent++)
            memcpy(packet + 28, &sent, 8), transmit(packet, length);
        struct record *record = receive();
        long number;
        memcpy(&number, record->bytes + 28, 8);
        EQUAL(record->length, length);
        CHECK(number <= back && !memcmp(record->bytes + 36, packet + 36, length - 36));
        back += number == back;
    }
}

static void obey(const char *order, long count, unsigned char *packet, unsigned length) {
    if (!strcmp(order, "send")) {
        while (count--) transmit(packet, length);
    } else if (!strcmp(order, "receive")) {
        struct record *record = receive();
        while (--count) record = receive();
        printf("%s", record->refused ? "refused " : "");
        for (unsigned i = 0; i < record->length; i++) printf("%02x", record->bytes[i]);
    } else if (!strcmp(order, "converse")) {
        converse(packet, length, count);
    } else if (!strcmp(order, "echo")) {
        put(STDOUT_FILENO, "\n"), echo();
    } else if (!strcmp(order, "flood")) {
        for (put(STDOUT_FILENO, "\n");; KERNEL(SignalRaise, doorbell)) transmit(packet, length);
    } else if (!strcmp(order, "scribble")) {
        for (put(STDOUT_FILENO, "\n");; KERNEL(SignalRaise, doorbell))
            ((volatile int *)out)[random() % 2 ? random() % 64 : PAGE / 4 + random() % 64] = random() % (2 * RING);
    } else {
        SAME_TEXT(order, "nothing");
    }
}

HELPER(puppet) {
    static unsigned char packet[LARGEST];
    char order[16], *line = NULL;
    take_over();
    put(STDOUT_FILENO, "ready\n");
    for (size_t size; getline(&line, &size, stdin) > 0; puts(""), fflush(stdout)) {
        long count;
        int start;
        unsigned length = 0;
        EQUAL(sscanf(line, "%15s %ld %n", order, &count, &start), 2);
        for (char *hex = line + start; hex[0] && hex[1]; hex += 2)
            packet[length++] = strtol((char[]){hex[0], hex[1], 0}, NULL, 16);
        obey(order, count, packet, length);
    }
    return 0;
}
