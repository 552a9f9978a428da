/* spin SECONDS: computes for that long, and makes no system call. */
#include <stdlib.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    for (double end = now() + (argc > 1 ? atof(argv[1]) : 0); now() < end;)
        continue;
}
