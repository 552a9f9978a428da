/* Ranks exchange data through PMIx in each way that it has, and check what they get. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What all ranks put together is longer than any one message between hosts. */
#define LONG_VALUE (200 << 10)

static pmix_proc_t me;
static uint32_t size;

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "rank %u: %s:%d: %s\n", me.rank, __func__, __LINE__, #condition);                          \
            exit(EXIT_FAILURE);                                                                                        \
        }                                                                                                              \
    } while (0)

static pmix_proc_t process(pmix_rank_t rank)
{
    pmix_proc_t other = me;
    other.rank = rank;
    return other;
}

static pmix_info_t flag(const char *key, bool value)
{
    pmix_info_t info = {0};
    PMIx_Info_load(&info, key, &value, PMIX_BOOL);
    return info;
}

/* Bytes that do not compress, and that differ from rank to rank. */
static char *bytes_of(pmix_rank_t rank, size_t length)
{
    char *bytes = malloc(length);
    unsigned seed = rank + length;
    CHECK(bytes != NULL);
    for (size_t i = 0; i < length; i++)
        bytes[i] = rand_r(&seed);
    return bytes;
}

static void put(const char *key, size_t length)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes_of(me.rank, length), length}};
    CHECK(PMIx_Put(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS && PMIx_Commit() == PMIX_SUCCESS);
}

/* Among every `stride`th rank, counting from this one. */
static void fence(uint32_t stride, bool collects)
{
    pmix_proc_t members[size];
    size_t count = 0;
    for (pmix_rank_t rank = me.rank % stride; rank < size; rank += stride)
        members[count++] = process(rank);
    pmix_info_t how = flag(PMIX_COLLECT_DATA, collects);
    CHECK(PMIx_Fence(stride == 1 ? NULL : members, stride == 1 ? 0 : count, &how, 1) == PMIX_SUCCESS);
}

/* What a fence has collected must be on this host already. */
static void get(uint32_t stride, const char *key, size_t length, bool is_collected)
{
    for (pmix_rank_t rank = me.rank % stride; rank < size; rank += stride) {
        pmix_proc_t owner = process(rank);
        pmix_info_t how = flag(PMIX_IMMEDIATE, is_collected);
        pmix_value_t *value;
        CHECK(PMIx_Get(&owner, key, &how, 1, &value) == PMIX_SUCCESS);
        CHECK(value->data.bo.size == length && memcmp(value->data.bo.bytes, bytes_of(rank, length), length) == 0);
    }
}

int main(void)
{
    CHECK(PMIx_Init(&me, NULL, 0) == PMIX_SUCCESS);
    pmix_proc_t job = process(PMIX_RANK_WILDCARD);
    pmix_value_t *value;
    CHECK(PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &value) == PMIX_SUCCESS);
    size = value->data.uint32;

    /* No fence comes first, so a request may reach a rank's host before the rank has committed. */
    put("direct", 1000);
    get(1, "direct", 1000, false);
    fence(1, false);

    put("long", LONG_VALUE);
    fence(1, true);
    get(1, "long", LONG_VALUE, true);

    for (uint32_t stride = 2; stride <= 3; stride++) {
        const char *key = stride == 2 ? "halves" : "thirds";
        put(key, stride);
        fence(stride, true);
        get(stride, key, stride, true);
        fence(stride, false);
    }

    fence(1, false);
    CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
    puts("ok");
    return EXIT_SUCCESS;
}
