// MPI's point-to-point messages.
#include "transport.h"
#include <mpi.h>

static int peer, receives, sends;
static MPI_Request received[WINDOW], sent[WINDOW];

int open_transport(void *inbox) {
    (void)inbox;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &peer);
    peer = !peer;
    return !peer;
}

void post_receive(void *inbox, size_t size) {
    MPI_Irecv(inbox, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &received[receives++]);
}

void start_send(const void *bytes, size_t size) {
    MPI_Isend(bytes, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &sent[sends++]);
}

void finish_receives(void) { MPI_Waitall(receives, received, MPI_STATUSES_IGNORE), receives = 0; }

void finish_sends(void) { MPI_Waitall(sends, sent, MPI_STATUSES_IGNORE), sends = 0; }

void close_transport(void) { MPI_Finalize(); }
