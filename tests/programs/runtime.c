/* PMI-1 and the original's cnos calls. With "abort" or "leave", the last rank does that while the others wait. */
#include "check.h"
#include <catamount/cnos_mpi_os.h>
#include <catamount/dclock.h>
#include <portals4.h>
#include <portals4/pmi.h>

static void store(int rank, int size) {
    char name[256], key[80], value[1100], expected[64];
    int most;
    CHECK(PMI_KVS_Get_my_name(name, sizeof name) == PMI_SUCCESS);
    CHECK(PMI_KVS_Get_my_name(key, 2) == PMI_ERR_INVALID_LENGTH);
    sprintf(key, "from-%d", rank);
    sprintf(value, " rank %d says rc=1 value=é ", rank);
    CHECK(PMI_KVS_Put(name, key, value) == PMI_SUCCESS);
    CHECK(PMI_KVS_Commit(name) == PMI_SUCCESS && PMI_Barrier() == PMI_SUCCESS);
    for (int peer = 0; peer < size; peer++) {
        sprintf(key, "from-%d", peer);
        sprintf(expected, " rank %d says rc=1 value=é ", peer);
        CHECK(PMI_KVS_Get(name, key, value, sizeof value) == PMI_SUCCESS && !strcmp(value, expected));
        CHECK(PMI_KVS_Get(name, key, value, strlen(expected)) == PMI_ERR_INVALID_LENGTH);
    }
    CHECK(PMI_KVS_Get(name, "absent", value, sizeof value) == PMI_FAIL);
    CHECK(PMI_KVS_Put(name, "two words", "") == PMI_ERR_INVALID_KEY && PMI_KVS_Put(name, NULL, "") == PMI_ERR_INVALID_KEY);
    CHECK(PMI_KVS_Put(name, "key", "two\nlines") == PMI_ERR_INVALID_VAL);

    CHECK(PMI_KVS_Get_value_length_max(&most) == PMI_SUCCESS && most < (int)sizeof value);
    memset(value, 'x', most);
    value[most] = 0;
    CHECK(PMI_KVS_Put(name, "long", value) == PMI_ERR_INVALID_VAL_LENGTH);
    CHECK(PMI_KVS_Put(name, "long", value + 1) == PMI_SUCCESS);
    CHECK(PMI_KVS_Get(name, "long", value, most) == PMI_SUCCESS && (int)strlen(value) == most - 1);

    sprintf(key, "service-%d", rank);
    CHECK(PMI_Publish_name(key, "port") == PMI_SUCCESS && PMI_Publish_name(key, "other") == PMI_FAIL);
    CHECK(PMI_Lookup_name(key, name) == PMI_SUCCESS && !strcmp(name, "port"));
    CHECK(PMI_Unpublish_name(key) == PMI_SUCCESS && PMI_Lookup_name(key, name) == PMI_FAIL);
}

/* Prints this rank's address, having checked it against Portals' own and the node's other ranks. */
static void addresses(int rank, int size) {
    cnos_nidpid_map_t *map;
    ptl_handle_ni_t ni;
    ptl_process_t own;
    int count, clique[8];
    CHECK(cnos_get_nidpid_map(&map) == size);
    CHECK(PtlInit() == PTL_OK);
    CHECK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, NULL, NULL, &ni) == PTL_OK);
    CHECK(PtlGetPhysId(ni, &own) == PTL_OK && own.phys.nid == map[rank].nid && own.phys.pid == map[rank].pid);
    CHECK(PMI_Get_clique_size(&count) == PMI_SUCCESS && PMI_Get_clique_ranks(clique, 8) == PMI_SUCCESS);
    for (int index = 0; index < count; index++) CHECK(map[clique[index]].nid == map[rank].nid);
    printf("rank %d is %u.%u among %d\n", rank, map[rank].nid, map[rank].pid, count);
    free(map);
    PtlFini();
}

int main(int argc, char **argv) {
    int rank, size, flag;
    double start = dclock();
    CHECK(PMI_Get_rank(&rank) == PMI_ERR_INIT && PMI_Initialized(&flag) == PMI_SUCCESS && !flag);
    CHECK(PMI_Init(&flag) == PMI_SUCCESS && !flag && PMI_Initialized(&flag) == PMI_SUCCESS && flag);
    CHECK(PMI_Get_rank(&rank) == PMI_SUCCESS && rank == cnos_get_rank());
    CHECK(PMI_Get_size(&size) == PMI_SUCCESS && size == cnos_get_size());
    /* As MPICH does in MPI_Finalize. */
    CHECK(close(atoi(getenv("PMI_FD"))) == 0);
    CHECK(cnos_barrier() == 0);
    if (argc > 1 && rank == size - 1) {
        if (!strcmp(argv[1], "abort")) PMI_Abort(7, "last words");
        return 0;
    }
    store(rank, size);
    addresses(rank, size);
    usleep(10000);
    CHECK(dclock() - start >= 0.01 && dclock() - start < 600);
    CHECK(PMI_Finalize() == PMI_SUCCESS);
}
