// The round trip of a put of 8 bytes between two ranks, and the rate of puts of 1 MiB.
#include "transfer.h"
#include <portals4.h>

#define OK(call) CHECK((call) == PTL_OK)

enum { PORTAL, QUEUE = 2 * BLOCKS };

static ptl_handle_eq_t arrivals;
static ptl_handle_md_t memory;
static ptl_process_t peer;
static int leads;
// Where a short put lands, and what it is made from.
static uint64_t seen, said;

static void put(const void *bytes, ptl_size_t len, ptl_match_bits_t is_block) {
    OK(PtlPut(memory, (ptl_size_t)bytes, len, PTL_NO_ACK_REQ, peer, PORTAL, is_block, 0, NULL, 0));
}

static ptl_event_t next(ptl_handle_eq_t queue) {
    ptl_event_t event;
    OK(PtlEQWait(queue, &event));
    return event;
}

static void take(ptl_size_t len) {
    ptl_event_t event = next(arrivals);
    CHECK(event.type == PTL_EVENT_PUT && event.ni_fail_type == PTL_NI_OK && event.mlength == len);
}

static void say(uint64_t number) {
    said = number;
    put(&said, sizeof said, 0);
}

static void ping_pong(void) {
    for (uint64_t turn = 0; turn < ROUND_TRIPS; turn++) {
        if (leads) say(turn);
        take(sizeof seen);
        CHECK(seen == turn);
        if (!leads) say(turn);
    }
}

static void stream(void) {
    for (int count = 0; count < BLOCKS; count++) leads ? put(block, BLOCK, 1) : take(BLOCK);
    leads ? take(sizeof seen) : say(0);
}

static void expose(ptl_handle_ni_t ni, void *bytes, ptl_size_t len, ptl_match_bits_t is_block) {
    ptl_handle_me_t handle;
    ptl_me_t entry = {.start = bytes, .length = len, .ct_handle = PTL_CT_NONE, .uid = PTL_UID_ANY,
                      .options = PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE,
                      .match_id.rank = PTL_RANK_ANY, .match_bits = is_block};
    OK(PtlMEAppend(ni, PORTAL, &entry, PTL_PRIORITY_LIST, NULL, &handle));
}

// Puts without data until the peer takes one. Then each knows that the other is there.
static void meet(ptl_handle_ni_t ni) {
    ptl_handle_eq_t own;
    ptl_handle_md_t nothing;
    OK(PtlEQAlloc(ni, QUEUE, &own));
    OK(PtlMDBind(ni, &(ptl_md_t){.eq_handle = own, .ct_handle = PTL_CT_NONE}, &nothing));
    for (ptl_event_t event = {.type = PTL_EVENT_SEND}; event.type != PTL_EVENT_ACK || event.ni_fail_type != PTL_NI_OK;) {
        OK(PtlPut(nothing, 0, 0, PTL_ACK_REQ, peer, PORTAL, 0, 0, NULL, 0));
        event = next(own);
        if (event.ni_fail_type == PTL_NI_OK) event = next(own);
    }
    take(0);
}

int main(void) {
    ptl_handle_ni_t ni;
    ptl_pt_index_t index;
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni));
    OK(PtlGetId(ni, &peer));
    leads = peer.rank == 0;
    peer.rank = leads;
    if (leads) fill_block();
    OK(PtlEQAlloc(ni, QUEUE, &arrivals));
    OK(PtlMDBind(ni, &(ptl_md_t){NULL, PTL_SIZE_MAX, 0, PTL_EQ_NONE, PTL_CT_NONE}, &memory));
    OK(PtlPTAlloc(ni, 0, arrivals, PORTAL, &index));
    expose(ni, block, BLOCK, 1);
    expose(ni, &seen, sizeof seen, 0);
    meet(ni);
    double microseconds = round_trip(ping_pong), megabytes = rate(stream);
    if (leads) printf("round_trip=%.1f rate=%.1f\n", microseconds, megabytes);
    check_block();
    OK(PtlNIFini(ni));
}
