/* All other ranks send rank 0 all that they can, far more than any queue holds. The argument says how many each. */
#include "portals_check.h"
#include <stdint.h>

static unsigned each;

/* Nothing is acknowledged, and nobody waits but for room. Rank 0 sleeps until it has all. */
static void without_answers(void) {
    enum { BLOCK = 2048 };
    static uint64_t sums[MAX_RANKS], numbers[BLOCK / sizeof(uint64_t)] = {1};
    static char blocks[MAX_RANKS][BLOCK];
    ptl_handle_ct_t arrived = new_counter();
    ptl_handle_md_t all = counted_memory(PTL_MD_VOLATILE, PTL_CT_NONE);
    expose(sums, sizeof sums, 0, arrived), expose(blocks, sizeof blocks, 1, arrived);
    barrier();
    for (uint64_t number = 0; rank != 0 && number < each; number++) {
        OK(PtlAtomic(all, (ptl_size_t)&number, 8, PTL_NO_ACK_REQ, at(0), DATA, 0, rank * 8, NULL, 0, PTL_SUM,
                     PTL_UINT64_T));
        OK(PtlPut(all, (ptl_size_t)numbers, BLOCK, PTL_NO_ACK_REQ, at(0), DATA, 1, rank * BLOCK, NULL, 0));
    }
    if (rank == 0) {
        EXPECT(reach(arrived, 2ul * each * (size - 1)), 2ul * each * (size - 1));
        for (unsigned other = 1; other < size; other++)
            EXPECT(sums[other] == (uint64_t)each * (each - 1) / 2 && blocks[other][0] == 1, 1);
    }
}

/* Rank 0 looks at nothing until flow control has stopped the flood. The others repeat what is refused. */
static void under_flow_control(void) {
    enum { ROOM = 500, AT_ONCE = 50 };
    ptl_handle_eq_t queue;
    ptl_pt_index_t index;
    ptl_me_t me = entry(NULL, 0, PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE, 0);
    OK(PtlEQAlloc(ni, ROOM, &queue));
    OK(PtlPTAlloc(ni, PTL_PT_FLOWCTRL, queue, FLOOD, &index));
    append(FLOOD, PTL_PRIORITY_LIST, me);
    ptl_sr_value_t before, drops;
    OK(PtlNIStatus(ni, PTL_SR_DROP_COUNT, &before));
    char *taken = calloc(size, each);
    barrier();
    for (unsigned first = 0, count; rank != 0 && first < each; sched_yield()) {
        for (unsigned number = first + (count = 0); number < each && count < AT_ONCE; number++)
            if (!taken[number] && ++count)
                OK(PtlPut(memory, 0, 0, PTL_ACK_REQ, at(0), FLOOD, 0, 0, taken + number, number));
        while (count > 0) {
            ptl_event_t event;
            OK(PtlEQWait(own, &event));
            EXPECT(event.ni_fail_type == PTL_NI_OK || event.ni_fail_type == PTL_NI_PT_DISABLED, 1);
            if (event.type == PTL_EVENT_ACK)
                *(char *)event.user_ptr = event.ni_fail_type == PTL_NI_OK, count--;
        }
        while (first < each && taken[first])
            first++;
    }
    for (drops = before; rank == 0 && drops == before; sched_yield())
        OK(PtlNIStatus(ni, PTL_SR_DROP_COUNT, &drops));
    for (unsigned left = rank == 0 ? (size - 1) * each : 0; left > 0;) {
        ptl_event_t event;
        OK(PtlEQWait(queue, &event));
        if (event.type == PTL_EVENT_PT_DISABLED)
            OK(PtlPTEnable(ni, FLOOD));
        else
            EXPECT(taken[event.initiator.rank * each + event.hdr_data]++, 0), left--;
    }
}

int main(int argc, char **argv) {
    start();
    each = argc > 1 ? atoi(argv[1]) : 0;
    RUN(without_answers);
    each /= 10;
    RUN(under_flow_control);
    PtlFini();
    puts("ok");
    return 0;
}
