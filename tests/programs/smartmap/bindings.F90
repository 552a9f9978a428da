! Five collectives through one of MPI's three Fortran bindings, chosen by -DF08, -DMODULE or neither.
program bindings
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if !defined(F08) && !defined(MODULE)
  include 'mpif.h'
#endif
  integer, parameter :: n = 20000
  integer :: me, ranks, error, i
  integer, allocatable :: everyone(:)
  double precision, allocatable :: vector(:)
  complex :: pair(2)
  logical :: odd(1), any_odd(1)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)

  allocate (vector(n), everyone(ranks))
  vector = [(dble(i + me), i = 1, n)]
  call MPI_Allreduce(MPI_IN_PLACE, vector, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(nint(vector) /= [(ranks * i + ranks * (ranks - 1) / 2, i = 1, n)])) error stop 'sum'

  odd = mod(me, 2) == 1
  call MPI_Reduce(odd, any_odd, 1, MPI_LOGICAL, MPI_LOR, 0, MPI_COMM_WORLD, error)
  if (me == 0 .and. .not. any_odd(1)) error stop 'or'

  pair = cmplx(me, -me)
  call MPI_Bcast(pair, 2, MPI_COMPLEX, 1, MPI_COMM_WORLD, error)
  if (nint(aimag(pair(2))) /= -1) error stop 'broadcast'

  call MPI_Allgather([me], 1, MPI_INTEGER, everyone, 1, MPI_INTEGER, MPI_COMM_WORLD, error)
  if (any(everyone /= [(i, i = 0, ranks - 1)])) error stop 'gather'

  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
