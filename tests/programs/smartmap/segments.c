// Makes shared memory as MPICH does, prints the path, and is killed before it can unlink it.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    char path[] = "/dev/shm/mpich_shar_tmpXXXXXX";
    if (mkstemp(path) < 0 || access(path, W_OK)) return 1;
    puts(path);
    fflush(stdout);
    raise(SIGKILL);
}
