// Puts into an entry that stays posted.
#include "transport.h"
#include <catamount/cnos_mpi_os.h>
#include <portals4.h>

#define OK(call) CHECK((call) == PTL_OK)

static ptl_handle_ni_t ni;
static ptl_handle_eq_t queue;
static ptl_handle_md_t memory;
static ptl_pt_index_t portal;
static ptl_process_t peer;
static int receives, sends;

int open_transport(void *inbox) {
    ptl_handle_me_t handle;
    ptl_me_t entry = {.start = inbox, .length = LONGEST, .ct_handle = PTL_CT_NONE, .uid = PTL_UID_ANY,
                      .options = PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE, .match_id.rank = PTL_RANK_ANY};
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni));
    OK(PtlEQAlloc(ni, 4 * WINDOW, &queue));
    OK(PtlMDBind(ni, &(ptl_md_t){NULL, PTL_SIZE_MAX, 0, queue, PTL_CT_NONE}, &memory));
    OK(PtlPTAlloc(ni, 0, queue, 0, &portal));
    OK(PtlMEAppend(ni, portal, &entry, PTL_PRIORITY_LIST, NULL, &handle));
    cnos_barrier();
    peer.rank = !cnos_get_rank();
    return cnos_get_rank();
}

void post_receive(void *inbox, size_t size) { (void)inbox, (void)size, receives++; }

void start_send(const void *bytes, size_t size) {
    OK(PtlPut(memory, (ptl_size_t)bytes, size, PTL_NO_ACK_REQ, peer, portal, 0, 0, NULL, 0));
    sends++;
}

static void take_event(void) {
    ptl_event_t event;
    OK(PtlEQWait(queue, &event));
    CHECK(event.ni_fail_type == PTL_NI_OK);
    event.type == PTL_EVENT_SEND ? sends-- : receives--;
}

void finish_receives(void) {
    while (receives > 0) take_event();
}

void finish_sends(void) {
    while (sends > 0) take_event();
}

void close_transport(void) { OK(PtlNIFini(ni)); }
