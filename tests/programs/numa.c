/* A rank's stack, data and heap lie in the NUMA node of its core, and /sys agrees. Prints that node. */
#include "check.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

static char data[4096] = {1};

static int node_of(void *address) {
    int node = -1, place = -1;
    CHECK(syscall(SYS_get_mempolicy, &node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR) == 0);
    CHECK(syscall(SYS_move_pages, 0, 1, &address, NULL, &place, 0) == 0 && place == node);
    return node;
}

int main(void) {
    unsigned core, node;
    CHECK(syscall(SYS_getcpu, &core, &node, NULL) == 0);
    char path[100], *heap = malloc(16 * MIB);
    CHECK(heap != NULL);
    void *places[] = {path, data, heap, heap + 16 * MIB - 1};
    for (size_t index = 0; index < sizeof places / sizeof *places; index++) {
        *(volatile char *)places[index] = 0;
        CHECK(node_of(places[index]) == (int)node);
    }
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%u/node%u/meminfo", core, node);
    CHECK(access(path, R_OK) == 0);
    printf("NUMA node %u\n", node);
}
