/* Threads hold their own values in every register while they are preempted, moved between cores, and interrupted by a
 * handler that overwrites them all. */
#include "core_check.h"

#include <xmmintrin.h>

enum { THREADS = 4, ROUNDS = 12 };

struct registers {
    unsigned char vectors[32][64];
    uint64_t masks[8], general[12], floats[8];
    uint32_t mxcsr, carry;
};

static __thread volatile int handled;
static atomic_int finished;

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EIGHT "0,1,2,3,4,5,6,7"
#define GENERAL "rbx,rbp,rdx,r8,r9,r10,r12,r13,r14,r15"
#define EACH(list, body) ".set at, 0\n.irp n," list "\n" body "\n.set at, at + 1\n.endr\n"

/* Loads the registers from `in`, makes a system call, spins until `*flag` is set, and stores them to `out`. */
void hold(const struct registers *in, struct registers *out, volatile int *flag, int has_avx512);
__asm__(".set masks, 2048\n.set general, masks + 64\n.set floats, general + 96\n.set mxcsr, floats + 64\n"
        ".text\nhold:\n" EACH("rbx,rbp,r12,r13,r14,r15,rcx,rdx", "push %\\n")
        EACH(LOW, "vmovdqu 64 * at(%rdi), %ymm\\n")
        "test %ecx, %ecx\n jz 1f\n"
        EACH(ALL, "vmovdqu64 64 * at(%rdi), %zmm\\n") EACH(EIGHT, "kmovw masks + 8 * at(%rdi), %k\\n")
        "1:\n" EACH(EIGHT, "fildq floats + 8 * at(%rdi)") EACH(GENERAL, "mov general + 8 * at(%rdi), %\\n")
        "ldmxcsr mxcsr(%rdi)\n mov $24, %eax\n syscall\n"
        /* No instruction of the loop changes the flags. */
        "mov general + 80(%rdi), %rax\n mov general + 88(%rdi), %r11\n mov (%rsp), %rdi\n stc\n"
        "2: mov (%rdi), %ecx\n jrcxz 2b\n"
        "setc mxcsr + 4(%rsi)\n stmxcsr mxcsr(%rsi)\n"
        EACH(GENERAL ",rax,r11", "mov %\\n, general + 8 * at(%rsi)") EACH(EIGHT, "fistpq floats + 56 - 8 * at(%rsi)")
        EACH(LOW, "vmovdqu %ymm\\n, 64 * at(%rsi)")
        "cmpl $0, 8(%rsp)\n jz 3f\n"
        EACH(ALL, "vmovdqu64 %zmm\\n, 64 * at(%rsi)") EACH(EIGHT, "kmovw %k\\n, masks + 8 * at(%rsi)")
        "3:\n" EACH("rdx,rcx,r15,r14,r13,r12,rbp,rbx", "pop %\\n") "ret\n");

static void check_that_registers_last(unsigned seed, volatile int *flag) {
    int has_avx512 = __builtin_cpu_supports("avx512f") != 0;
    struct registers in = {.mxcsr = 0x1f80 | seed % 4 << 13, .carry = 1}, out = {0};
    for (int index = 0; index < (has_avx512 ? 32 : 16); index++)
        for (int byte = 0; byte < (has_avx512 ? 64 : 32); byte++) in.vectors[index][byte] = rand_r(&seed);
    for (int index = 0; index < 12; index++) in.general[index] = rand_r(&seed) * 0x9e3779b97f4a7c15;
    for (int index = 0; index < 8; index++) {
        in.floats[index] = rand_r(&seed);
        in.masks[index] = has_avx512 ? rand_r(&seed) & 0xffff : 0;
    }
    hold(&in, &out, flag, has_avx512);
    CHECK(memcmp(&in, &out, sizeof in) == 0);
}

static void overwrite(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    handled = 1;
    check_that_registers_last(number, &handled);
}

static void *run(void *number) {
    for (int round = 0; round < ROUNDS; round++) {
        handled = 0;
        check_that_registers_last(1000 * (uintptr_t)number + round, &handled);
    }
    finished++;
    while (finished < THREADS) usleep(1000);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    handle(SIGUSR1, overwrite, 0);
    if (!__builtin_cpu_supports("avx")) return puts("this test needs AVX"), 1;
    for (uintptr_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, run, (void *)index) == 0);
    for (int turn = 0; finished < THREADS; turn++, usleep(2000)) pthread_kill(threads[turn % THREADS], SIGUSR1);
    for (int index = 0; index < THREADS; index++) CHECK(pthread_join(threads[index], NULL) == 0);
    puts("ok");
}
