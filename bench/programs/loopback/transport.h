// What main.c needs of a way to send messages between two ranks.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                        \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                            \
        }                                                                       \
    } while (0)

// The longest message, and the most that are under way.
enum { LONGEST = 1 << 20, WINDOW = 32 };

// Returns the rank. Every message is received into `inbox`.
int open_transport(void *inbox);
void post_receive(void *inbox, size_t size);
void start_send(const void *bytes, size_t size);
// These wait until all that has been posted or started is complete.
void finish_receives(void);
void finish_sends(void);
void close_transport(void);
