// Every predefined operation on C's datatypes, against the same sums done here, and floating-point sums whose value
// depends on their order. Each rank prints how many collectives it called, and a digest of those sums' bits.
#include "expect.h"
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { COUNT = 131 };
static int me, size, calls;

// Small, of both signs, and often 0.
static int operand(int rank, int index) { return (index * 7 + rank * 5 + index / 3) % 5 - 2; }

#define TRY(type, datatype, op, expression)                                              \
    do {                                                                                 \
        type out[COUNT], in[COUNT];                                                      \
        snprintf(context, sizeof context, #datatype " " #op);                            \
        for (int i = 0; i < COUNT; i++) out[i] = (type)operand(me, i);                   \
        calls++, MPI_Allreduce(out, in, COUNT, datatype, op, MPI_COMM_WORLD);            \
        for (int i = 0; i < COUNT; i++) {                                                \
            type a = (type)operand(0, i);                                                \
            for (int rank = 1; rank < size; rank++) {                                    \
                type b = (type)operand(rank, i);                                         \
                a = (type)(expression);                                                  \
            }                                                                            \
            EXPECT(in[i] == a);                                                          \
        }                                                                                \
    } while (0)

#define NUMBER(type, datatype)                    \
    TRY(type, datatype, MPI_SUM, a + b);          \
    TRY(type, datatype, MPI_PROD, 1LL * a * b);   \
    TRY(type, datatype, MPI_MAX, a > b ? a : b);  \
    TRY(type, datatype, MPI_MIN, a < b ? a : b)
#define TRUTH(type, datatype)               \
    TRY(type, datatype, MPI_LAND, a && b);  \
    TRY(type, datatype, MPI_LOR, a || b);   \
    TRY(type, datatype, MPI_LXOR, !a != !b)
#define BITS(type, datatype)               \
    TRY(type, datatype, MPI_BAND, a & b);  \
    TRY(type, datatype, MPI_BOR, a | b);   \
    TRY(type, datatype, MPI_BXOR, a ^ b)
#define INTEGER(type, datatype) \
    NUMBER(type, datatype);     \
    TRUTH(type, datatype);      \
    BITS(type, datatype)

static void every_operation(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG);
    INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    INTEGER(long long, MPI_LONG_LONG);
    INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    INTEGER(int8_t, MPI_INT8_T);
    INTEGER(uint8_t, MPI_UINT8_T);
    INTEGER(int16_t, MPI_INT16_T);
    INTEGER(uint16_t, MPI_UINT16_T);
    INTEGER(int32_t, MPI_INT32_T);
    INTEGER(uint32_t, MPI_UINT32_T);
    INTEGER(int64_t, MPI_INT64_T);
    INTEGER(uint64_t, MPI_UINT64_T);
    NUMBER(MPI_Aint, MPI_AINT);
    NUMBER(MPI_Offset, MPI_OFFSET);
    NUMBER(MPI_Count, MPI_COUNT);
    NUMBER(float, MPI_FLOAT);
    NUMBER(double, MPI_DOUBLE);
    TRUTH(bool, MPI_C_BOOL);
    BITS(unsigned char, MPI_BYTE);
    TRY(float complex, MPI_C_FLOAT_COMPLEX, MPI_SUM, a + b);
    TRY(double complex, MPI_C_DOUBLE_COMPLEX, MPI_SUM, a + b);
}

// The same sum must give the same bits wherever its buffers are.
static uint64_t digest_of_sums(int count) {
    static double in_data[2][20000];
    double *heap = malloc(sizeof in_data), *results[2] = {heap + count, in_data[1]};
    for (int i = 0; i < count; i++) heap[i] = in_data[0][i] = (me % 2 ? -1e9 : 1e9) / (3 + i + me) + 1.0 / (7 + me);
    calls += 2;
    MPI_Allreduce(heap, results[0], count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(in_data[0], results[1], count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(memcmp(results[0], results[1], count * sizeof(double)) == 0);
    uint64_t digest = 0;
    for (size_t i = 0; i < count * sizeof(double); i++) digest = digest * 1000003 + ((unsigned char *)results[0])[i];
    free(heap);
    return digest;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    me = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    every_operation();
    uint64_t digest = digest_of_sums(5) ^ digest_of_sums(20000);
    printf("%d %llx\n", calls, (unsigned long long)digest);
    return MPI_Finalize();
}
