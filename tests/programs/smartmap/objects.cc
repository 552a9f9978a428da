// C++'s forms of new and delete, and a collective on what they give.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include "expect.h"
#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

constexpr int COUNT = 1 << 16;

struct alignas(1 << 14) Aligned {
    int values[COUNT];
};

int main(int argc, char **argv) {
    std::vector<int> ones(COUNT, 1);
    MPI_Init(&argc, &argv);
    auto aligned = std::make_unique<Aligned>();
    auto array = std::make_unique<int[]>(COUNT);
    volatile auto address = reinterpret_cast<std::uintptr_t>(aligned.get());
    EXPECT(address % alignof(Aligned) == 0);

    int size = size_of(MPI_COMM_WORLD);
    MPI_Allreduce(ones.data(), aligned->values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(aligned->values, array.get(), COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(std::count(array.get(), array.get() + COUNT, size * size) == COUNT);

    volatile std::size_t too_much = PTRDIFF_MAX;
    try {
        void *volatile block = operator new(too_much);
        EXPECT(!block);
    } catch (const std::bad_alloc &) {
        return MPI_Finalize();
    }
    return 1;
}
