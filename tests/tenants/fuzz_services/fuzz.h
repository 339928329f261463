#pragma once
#include "../chance.h"
#include "../native.h"

/* A step returns whether the service took it as valid, as far as that can be seen. */
void repeat(const char *seed, long steps, bool (*step)(void));

/* abi/services/src/channel.rs has these layouts. */
struct session_entry { char name[8]; long rings, doorbell, port, detail, session; };
struct session_entry await_session(const char *name);
char *map_whole(long memory);

enum { WANTS_DISK = 8 };
void send_notice(int kind, const void *body, int length);
