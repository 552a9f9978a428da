/* Handles, list entries, and entries that a counter links and unlinks. One rank sends to itself. */
#include "portals_check.h"

static void handles_name_their_interface(void) {
    ptl_handle_ni_t owner;
    ptl_handle_eq_t queue;
    ptl_event_t event;
    ptl_uid_t uid;
    OK(PtlGetUid(ni, &uid));
    EXPECT(uid, geteuid());
    OK(PtlEQAlloc(ni, 4, &queue));
    OK(PtlNIHandle(queue, &owner));
    EXPECT(PtlHandleIsEqual(owner, ni) && !PtlHandleIsEqual(queue, own), 1);
    OK(PtlEQFree(queue));
    INVALID(PtlEQGet(queue, &event));
    INVALID(PtlEQFree(queue));
}

static void a_counter_links_and_unlinks_an_entry(void) {
    long word = 0, one = 1;
    ptl_handle_ct_t trigger = new_counter();
    ptl_me_t me = entry(&word, sizeof word, PTL_ME_OP_PUT | QUIET, 5);
    ptl_handle_me_t handle;
    OK(PtlTriggeredMEAppend(ni, DATA, &me, PTL_PRIORITY_LIST, NULL, &handle, trigger, 1));
    OK(PtlTriggeredMEUnlink(handle, trigger, 2));
    for (int step = 0; step < 3; step++) {
        EXPECT(put(&one, sizeof one, rank, DATA, 5, 0), step == 1 ? PTL_NI_OK : PTL_NI_DROPPED);
        EXPECT(word, step > 0);
        OK(PtlCTInc(trigger, (ptl_ct_event_t){1, 0}));
    }
    OK(PtlPTDisable(ni, DATA));
    EXPECT(put(&one, sizeof one, rank, DATA, 5, 0), PTL_NI_PT_DISABLED);
}

static void a_search_takes_an_unexpected_header(void) {
    long spill = 0, seven = 7;
    ptl_handle_any_t plain, queue, source, handle;
    ptl_pt_index_t portal;
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &plain));
    OK(PtlEQAlloc(plain, 16, &queue));
    OK(PtlPTAlloc(plain, 0, queue, PTL_PT_ANY, &portal));
    OK(PtlMDBind(plain, &(ptl_md_t){&seven, sizeof seven, 0, PTL_EQ_NONE, PTL_CT_NONE}, &source));
    ptl_le_t le = {&spill, sizeof spill, PTL_CT_NONE, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_EVENT_LINK_DISABLE};
    OK(PtlLEAppend(plain, portal, &le, PTL_OVERFLOW_LIST, NULL, &handle));
    OK(PtlPut(source, 0, sizeof seven, PTL_NO_ACK_REQ, at(rank), portal, 0, 0, NULL, 42));
    next(queue, PTL_EVENT_PUT);
    EXPECT(PtlLEUnlink(handle), PTL_IN_USE);
    le.options |= PTL_LE_USE_ONCE;
    OK(PtlLESearch(plain, portal, &le, PTL_SEARCH_DELETE, NULL));
    ptl_event_t found = next(queue, PTL_EVENT_PUT_OVERFLOW);
    EXPECT(found.hdr_data == 42 && *(long *)found.start == 7, 1);
    OK(PtlLESearch(plain, portal, &le, PTL_SEARCH_ONLY, NULL));
    EXPECT(next(queue, PTL_EVENT_SEARCH).ni_fail_type, PTL_NI_NO_MATCH);
    OK(PtlLEUnlink(handle));
    INVALID(PtlLEUnlink(handle));
}

int main(void) {
    start();
    RUN(handles_name_their_interface, a_counter_links_and_unlinks_an_entry, a_search_takes_an_unexpected_header);
    PtlFini();
    puts("ok");
}
