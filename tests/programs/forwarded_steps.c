/* Runs a Lennard-Jones melt in LAMMPS, and prints how many calls each rank forwarded during its time steps. */
#include "check.h"
#include <mpi.h>
#include <sys/resource.h>

/* LAMMPS's C interface, whose header is in a package of its own. */
void *lammps_open(int count, char **arguments, MPI_Comm world, void **unused);
void lammps_commands_string(void *lammps, const char *commands);
double lammps_get_thermo(void *lammps, const char *keyword);
void lammps_close(void *lammps);

static long forwarded_calls(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_msgsnd;
}

int main(void) {
    MPI_Init(NULL, NULL);
    void *lammps = lammps_open(5, (char *[]){"lmp", "-log", "none", "-screen", "none", NULL}, MPI_COMM_WORLD, NULL);
    lammps_commands_string(lammps, "units lj\nlattice fcc 0.8442\nregion cube block 0 6 0 6 0 6\ncreate_box 1 cube\n"
                                   "create_atoms 1 box\nmass 1 1\nvelocity all create 3 1\npair_style lj/cut 2.5\n"
                                   "pair_coeff 1 1 1 1\nfix step all nve\nrun 0 post no\n");
    long before = forwarded_calls();
    lammps_commands_string(lammps, "run 50 pre no post no\n");
    long during = forwarded_calls() - before;
    CHECK(before > 0 && lammps_get_thermo(lammps, "step") == 50);
    printf("forwarded=%ld\n", during);
    lammps_close(lammps);
    MPI_Finalize();
}
