/* RMA and atomics, straight on our libfabric provider. Each rank works on the next one's memory. */
#include <catamount/cnos_mpi_os.h>
#include <complex.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __func__, __LINE__, #condition);                             \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

enum { LONGEST = 200001, INJECTED = 1500, TICKETS = 50 };

/* It lies at the same address in every rank, and an unmapped page follows it. */
static struct window {
    uint64_t words[INJECTED], tickets;
    long double complex element;
    unsigned char bytes[LONGEST];
} *const window = (void *)0x2000000000;

static int rank, size;
static fi_addr_t next;
static struct fid_domain *domain;
static struct fid_ep *ep;
static struct fid_cq *cq;
static struct fid_cntr *reads, *writes;

/* A remote address and its key. */
#define AT(field) (uintptr_t)&window->field, 7

static int offers(uint64_t caps, int mr_mode, uint64_t order, struct fi_info **info)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = caps;
    hints->domain_attr->mr_mode = mr_mode;
    hints->tx_attr->msg_order = order;
    int status = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, info);
    fi_freeinfo(hints);
    return status == 0;
}

static void start(void)
{
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_av *av;
    struct fid_mr *region;
    CHECK(mmap(window, sizeof *window, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == window);
    CHECK(!offers(FI_RMA, 0, 0, &info) && !offers(FI_RMA | FI_MSG, FI_MR_VIRT_ADDR, FI_ORDER_SAW, &info));
    CHECK(offers(FI_RMA | FI_ATOMIC, FI_MR_VIRT_ADDR, FI_ORDER_RAW, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL) == 0 && fi_domain(fabric, info, &domain, NULL) == 0);
    CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL) == 0);
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG}, &cq, NULL) == 0);
    CHECK(fi_cntr_open(domain, &(struct fi_cntr_attr){0}, &reads, NULL) == 0);
    CHECK(fi_cntr_open(domain, &(struct fi_cntr_attr){0}, &writes, NULL) == 0);
    CHECK(fi_endpoint(domain, info, &ep, NULL) == 0 && fi_ep_bind(ep, &av->fid, 0) == 0);
    CHECK(fi_ep_bind(ep, &reads->fid, FI_READ) == 0 && fi_ep_bind(ep, &writes->fid, FI_WRITE) == 0);
    CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT) == 0 && fi_enable(ep) == 0);
    CHECK(fi_mr_reg(domain, window, sizeof *window, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 7, 0, &region, NULL) == 0);
    CHECK(fi_mr_key(region) == 7);
    /* The name of a rank's first endpoint is the rank. The last of these is no rank's. */
    for (uint64_t name = 0; name <= (uint64_t)size; name++)
        CHECK(fi_av_insert(av, &name, 1, NULL, 0, NULL) == 1);
    next = (rank + 1) % size;
    cnos_barrier();
}

/* Waits for the operation that has just returned `status`, with `&cq` as its context. */
static void complete(ssize_t status, uint64_t flags)
{
    struct fi_cq_msg_entry entry;
    CHECK(status == 0);
    while ((status = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
        ;
    CHECK(status == 1 && entry.op_context == &cq && entry.flags == flags);
}

static void whole_and_in_pieces(size_t length)
{
    static unsigned char out[LONGEST], in[LONGEST + 1];
    struct iovec outs[] = {{out, length / 3}, {out + length / 3, length - length / 3}};
    struct iovec ins[] = {{in, length / 2}, {NULL, 0}, {in + length / 2, length - length / 2}};
    for (int pieces = 0; pieces < 2; pieces++) {
        for (size_t i = 0; i < length; i++)
            out[i] = i % 251 + rank + pieces;
        memset(in, 0xff, sizeof in);
        complete(pieces ? fi_writev(ep, outs, NULL, 2, next, AT(bytes), &cq)
                        : fi_write(ep, out, length, NULL, next, AT(bytes), &cq),
                 FI_RMA | FI_WRITE);
        complete(pieces ? fi_readv(ep, ins, NULL, 3, next, AT(bytes), &cq)
                        : fi_read(ep, in, length, NULL, next, AT(bytes), &cq),
                 FI_RMA | FI_READ);
        CHECK(memcmp(in, out, length) == 0 && in[length] == 0xff);
    }
}

/* More than can be under way at once, all from one variable. They are counted, and not reported. */
static void injections(void)
{
    uint64_t before = fi_cntr_read(writes), reads_before = fi_cntr_read(reads);
    for (uint64_t i = 0; i < INJECTED; i++) {
        ssize_t status;
        while ((status = i % 2 ? fi_inject_write(ep, &i, sizeof i, next, AT(words[i]))
                               : fi_inject_atomic(ep, &i, 1, next, AT(words[i]), FI_UINT64, FI_SUM)) == -FI_EAGAIN)
            ;
        CHECK(status == 0);
    }
    CHECK(fi_cntr_wait(writes, before + INJECTED, -1) == 0 && fi_cntr_read(reads) == reads_before);
    CHECK(fi_cq_read(cq, &(struct fi_cq_msg_entry){0}, 1) == -FI_EAGAIN);
    cnos_barrier();
    for (uint64_t i = 0; i < INJECTED; i++)
        CHECK(window->words[i] == i);
}

/* Sets the remote element to `old`, applies `op`, and checks what was fetched and what is left. */
#define TRY(type, datatype, op, old, value, operand, expected)                                                         \
    do {                                                                                                               \
        type first = old, given = value, compared = operand, fetched, left;                                            \
        complete(fi_atomic(ep, &first, 1, NULL, next, AT(element), datatype, FI_ATOMIC_WRITE, &cq),                    \
                 FI_ATOMIC | FI_WRITE);                                                                                \
        complete(op >= FI_CSWAP                                                                                        \
                     ? fi_compare_atomic(ep, &given, 1, NULL, &compared, NULL, &fetched, NULL, next, AT(element),      \
                                         datatype, op, &cq)                                                            \
                     : fi_fetch_atomic(ep, &given, 1, NULL, &fetched, NULL, next, AT(element), datatype, op, &cq),     \
                 FI_ATOMIC | FI_READ);                                                                                 \
        complete(fi_read(ep, &left, sizeof left, NULL, next, AT(element), &cq), FI_RMA | FI_READ);                     \
        CHECK(fetched == first && left == (type)(expected));                                                           \
    } while (0)

/* The lesser of -3 and 5 tells signed types from unsigned ones. */
#define TRY_REAL(type, datatype)                                                                                       \
    TRY(type, datatype, FI_MIN, -3, 5, 0, (type)-3 < 5 ? -3 : 5);                                                      \
    TRY(type, datatype, FI_PROD, -3, 5, 0, -15);                                                                       \
    TRY(type, datatype, FI_CSWAP, -3, 5, -3, 5)

static void each_type_and_operation(void)
{
    TRY_REAL(int8_t, FI_INT8);
    TRY_REAL(uint8_t, FI_UINT8);
    TRY_REAL(int16_t, FI_INT16);
    TRY_REAL(uint16_t, FI_UINT16);
    TRY_REAL(int32_t, FI_INT32);
    TRY_REAL(uint32_t, FI_UINT32);
    TRY_REAL(int64_t, FI_INT64);
    TRY_REAL(uint64_t, FI_UINT64);
    TRY_REAL(float, FI_FLOAT);
    TRY_REAL(double, FI_DOUBLE);
    TRY_REAL(long double, FI_LONG_DOUBLE);
    TRY(float complex, FI_FLOAT_COMPLEX, FI_PROD, 1 + 2 * I, 3 * I, 0, -6 + 3 * I);
    TRY(double complex, FI_DOUBLE_COMPLEX, FI_PROD, 1 + 2 * I, 3 * I, 0, -6 + 3 * I);
    TRY(long double complex, FI_LONG_DOUBLE_COMPLEX, FI_SUM, 1 + 2 * I, 3 * I, 0, 1 + 5 * I);
    TRY(double, FI_DOUBLE, FI_ATOMIC_READ, 2.5, 9, 0, 2.5);

    /* What each operation leaves of 12 when given 10, with operands of 11, 12 and 13. */
    static const int LEFT[][3] = {
        [FI_MIN] = {10},           [FI_MAX] = {12},
        [FI_SUM] = {22},           [FI_PROD] = {120},
        [FI_LOR] = {1},            [FI_LAND] = {1},
        [FI_BOR] = {14},           [FI_BAND] = {8},
        [FI_LXOR] = {0},           [FI_BXOR] = {6},
        [FI_ATOMIC_READ] = {12},   [FI_ATOMIC_WRITE] = {10},
        [FI_CSWAP] = {12, 10, 12}, [FI_CSWAP_NE] = {10, 12, 10},
        [FI_CSWAP_LE] = {10, 10, 12}, [FI_CSWAP_LT] = {10, 12, 12},
        [FI_CSWAP_GE] = {12, 10, 10}, [FI_CSWAP_GT] = {12, 12, 10},
        [FI_MSWAP] = {14, 8, 8},
    };
    for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++)
        for (int i = 0; i < (op >= FI_CSWAP ? 3 : 1); i++)
            TRY(int32_t, FI_INT32, op, 12, 10, 11 + i, LEFT[op][i]);
    TRY(int32_t, FI_INT32, FI_LAND, 12, 0, 0, 0);
    TRY(int32_t, FI_INT32, FI_LOR, 12, 0, 0, 1);
}

static void elements_in_pieces(void)
{
    uint64_t added[] = {100, 200, 300}, fetched[3], left[3];
    struct fi_ioc sources[] = {{added, 1}, {added + 1, 2}}, results[] = {{fetched, 2}, {fetched + 2, 1}};
    struct fi_msg_atomic message = {
        sources, NULL, 2, next, &(struct fi_rma_ioc){(uintptr_t)&window->words[4], 3, 7}, 1, FI_UINT64, FI_SUM, &cq, 0};
    complete(fi_fetch_atomicmsg(ep, &message, results, NULL, 2, FI_DELIVERY_COMPLETE), FI_ATOMIC | FI_READ);
    complete(fi_read(ep, left, sizeof left, NULL, next, AT(words[4]), &cq), FI_RMA | FI_READ);
    for (uint64_t i = 0; i < 3; i++)
        CHECK(fetched[i] == 4 + i && left[i] == 4 + i + added[i]);
}

/* Rank 0 makes no call meanwhile. */
static void tickets(void)
{
    uint64_t one = 1, ticket, least = 0;
    for (int i = 0; rank > 0 && i < TICKETS; i++, least = ticket + 1) {
        complete(fi_fetch_atomic(ep, &one, 1, NULL, &ticket, NULL, 0, AT(tickets), FI_UINT64, FI_SUM, &cq),
                 FI_ATOMIC | FI_READ);
        CHECK(ticket >= least);
    }
    cnos_barrier();
    CHECK(rank > 0 || window->tickets == (uint64_t)TICKETS * (size - 1));
}

static void mistakes(void)
{
    struct fi_atomic_attr limits;
    size_t count;
    CHECK(fi_query_atomic(domain, FI_DOUBLE, FI_SUM, &limits, FI_FETCH_ATOMIC) == 0 && limits.size == sizeof(double));
    CHECK(fi_atomicvalid(ep, FI_DOUBLE, FI_SUM, &count) == 0 && count == limits.count);
    CHECK(fi_atomic(ep, window, count + 1, NULL, next, AT(words), FI_DOUBLE, FI_SUM, &cq) == -FI_EMSGSIZE);
    CHECK(fi_atomic(ep, window, 1, NULL, next, AT(words), FI_DOUBLE, FI_BOR, &cq) == -FI_EOPNOTSUPP);
    CHECK(fi_fetch_atomicvalid(ep, FI_FLOAT_COMPLEX, FI_MAX, &count) == -FI_EOPNOTSUPP);
    CHECK(fi_compare_atomicvalid(ep, FI_INT32, FI_SUM, &count) == -FI_EOPNOTSUPP);
    CHECK(fi_write(ep, window, 8, NULL, size, AT(words), &cq) == -FI_EINVAL);

    struct fi_cq_err_entry error = {0};
    ssize_t status;
    CHECK(fi_write(ep, window, 8, NULL, next, (uintptr_t)window + (4 << 20), 7, &cq) == 0);
    while ((status = fi_cq_read(cq, &(struct fi_cq_msg_entry){0}, 1)) == -FI_EAGAIN)
        ;
    CHECK(status == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1);
    CHECK(error.err == FI_EFAULT && error.op_context == &cq && fi_cntr_readerr(writes) == 1);
}

int main(void)
{
    rank = cnos_get_rank();
    size = cnos_get_size();
    start();
    whole_and_in_pieces(0);
    whole_and_in_pieces(13);
    whole_and_in_pieces(LONGEST);
    injections();
    cnos_barrier();
    each_type_and_operation();
    elements_in_pieces();
    tickets();
    mistakes();
    cnos_barrier();
    CHECK(fi_close(&writes->fid) == -FI_EBUSY && fi_close(&ep->fid) == 0 && fi_close(&writes->fid) == 0);
    if (rank == 0)
        puts("ok");
}
