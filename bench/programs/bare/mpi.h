// The limit for timing.c: its calls done by two bare processes on shared large pages, with no MPI under them.
// They take only the arguments that timing.c varies: doubles, sums, one communicator and two ranks.
#include <stdlib.h>

void bare_start(void), bare_finish(void), bare_barrier(void), *bare_allocate(size_t bytes), *bare_peers(void *mine);
void bare_allreduce(double *out, double *in, int count), bare_alltoall(double *out, double *in, int count);
void bare_transfer(double *buffer, int count, int root);
double bare_time(void);
extern int bare_rank;

#define malloc bare_allocate
#define MPI_Init(argc, argv) bare_start()
#define MPI_Finalize() bare_finish()
#define MPI_Abort(comm, code) exit(code)
#define MPI_Comm_rank(comm, rank) (*(rank) = bare_rank)
#define MPI_Wtime() bare_time()
#define MPI_Barrier(comm) bare_barrier()
#define MPI_Allreduce(out, in, count, type, op, comm) bare_allreduce(out, in, count)
#define MPI_Alltoall(out, count, type, in, in_count, in_type, comm) bare_alltoall(out, in, count)
#define MPI_Bcast(buffer, count, type, root, comm) bare_transfer(buffer, count, root)
#define MPI_Send(buffer, count, type, to, tag, comm) bare_transfer(buffer, count, !(to))
#define MPI_Recv(buffer, count, type, from, tag, comm, status) bare_transfer(buffer, count, from)
