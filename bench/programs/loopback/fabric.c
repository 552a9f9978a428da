// libfabric's tagged messages, over the provider that FI_PROVIDER names.
#include "transport.h"
#include <pmi.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#define OK(call) CHECK((call) == 0)

enum { NAME = 64 };

static struct fi_info *info;
static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t peer;
static int receives, sends;
static struct fi_context2 received[WINDOW], sent[WINDOW];

// Gives the other rank our name, and replaces it with that rank's. Returns our rank.
static int swap_names(unsigned char *name) {
    char store[256], text[2 * NAME + 1];
    int spawned, rank;
    OK(PMI_Init(&spawned) | PMI_Get_rank(&rank) | PMI_KVS_Get_my_name(store, sizeof store));
    for (int index = 0; index < NAME; index++) sprintf(text + 2 * index, "%02x", name[index]);
    OK(PMI_KVS_Put(store, rank ? "second" : "first", text));
    OK(PMI_KVS_Commit(store));
    OK(PMI_Barrier());
    OK(PMI_KVS_Get(store, rank ? "first" : "second", text, sizeof text));
    for (int index = 0; index < NAME; index++) CHECK(sscanf(text + 2 * index, "%2hhx", &name[index]) == 1);
    return rank;
}

int open_transport(void *inbox) {
    struct fi_info *hints = fi_allocinfo();
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    unsigned char name[NAME] = {0};
    (void)inbox;
    hints->caps = FI_TAGGED, hints->mode = FI_CONTEXT | FI_CONTEXT2, hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    OK(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info));
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_MAP}, &vector, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &queue, NULL));
    OK(fi_endpoint(domain, info, &endpoint, NULL));
    OK(fi_ep_bind(endpoint, &vector->fid, 0));
    OK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(endpoint));
    OK(fi_getname(&endpoint->fid, name, &(size_t){NAME}));
    int rank = swap_names(name);
    CHECK(fi_av_insert(vector, name, 1, &peer, 0, NULL) == 1);
    return rank;
}

static void take_completions(void) {
    struct fi_cq_tagged_entry entries[WINDOW];
    ssize_t count = fi_cq_read(queue, entries, WINDOW);
    CHECK(count > 0 || count == -FI_EAGAIN);
    for (ssize_t index = 0; index < count; index++) entries[index].flags & FI_RECV ? receives-- : sends--;
}

void post_receive(void *inbox, size_t size) {
    OK(fi_trecv(endpoint, inbox, size, NULL, FI_ADDR_UNSPEC, 0, 0, &received[receives++]));
}

void start_send(const void *bytes, size_t size) {
    static unsigned next;
    int is_short = size <= info->tx_attr->inject_size;
    void *context = &sent[next++ % WINDOW];
    ssize_t status;
    while ((status = is_short ? fi_tinject(endpoint, bytes, size, peer, 0)
                              : fi_tsend(endpoint, bytes, size, NULL, peer, 0, context)) == -FI_EAGAIN)
        take_completions();
    OK(status);
    sends += !is_short;
}

void finish_receives(void) {
    while (receives > 0) take_completions();
}

void finish_sends(void) {
    while (sends > 0) take_completions();
}

void close_transport(void) {
    OK(PMI_Barrier());
    OK(fi_close(&endpoint->fid));
    OK(PMI_Finalize());
}
