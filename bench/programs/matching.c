/* The cost of a message when so many entries are posted: a put to oneself, its event, and posting the entry again. */
#include <portals4.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static ptl_handle_ni_t ni;
static const ptl_process_t self = {.rank = 0};

static void post(ptl_match_bits_t tag) {
    static long landed;
    unsigned options = PTL_ME_OP_PUT | PTL_ME_USE_ONCE | PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE;
    ptl_me_t me = {&landed, sizeof landed, PTL_CT_NONE, PTL_UID_ANY, options, self, tag, 0, 0};
    ptl_handle_me_t handle;
    CHECK(PtlMEAppend(ni, 0, &me, PTL_PRIORITY_LIST, (void *)tag, &handle) == PTL_OK);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    long entries = atol(argv[1]), messages = atol(argv[2]);
    ptl_handle_any_t queue, memory;
    ptl_pt_index_t index;
    CHECK(PtlInit() == PTL_OK);
    CHECK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni) == PTL_OK);
    CHECK(PtlEQAlloc(ni, 16, &queue) == PTL_OK && PtlPTAlloc(ni, 0, queue, 0, &index) == PTL_OK);
    CHECK(PtlMDBind(ni, &(ptl_md_t){&entries, sizeof entries, 0, PTL_EQ_NONE, PTL_CT_NONE}, &memory) == PTL_OK);
    for (long tag = 0; tag < entries; tag++)
        post(tag);

    /* Each message is for any one of the entries, so neither the lists' order nor the caches help. */
    double start = now();
    for (long count = 0; count < messages; count++) {
        ptl_match_bits_t tag = random() % entries;
        ptl_event_t event;
        CHECK(PtlPut(memory, 0, sizeof entries, PTL_NO_ACK_REQ, self, 0, tag, 0, NULL, 0) == PTL_OK);
        CHECK(PtlEQWait(queue, &event) == PTL_OK && event.user_ptr == (void *)tag);
        post(tag);
    }
    printf("each= %.1f\n", (now() - start) / messages);
    PtlFini();
    return 0;
}
