! MPI through each of its three Fortran bindings, and each kind of unformatted file.
subroutine sum_with_header(values, n)
  implicit none
  include 'mpif.h'
  integer :: n, error
  double precision :: values(n)
  call MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine

subroutine swap_with_module(values, n, peer)
  use mpi
  implicit none
  integer :: n, peer, error
  double precision :: values(n)
  call MPI_Sendrecv_replace(values, n, MPI_DOUBLE_PRECISION, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
end subroutine

program records
  use mpi_f08
  implicit none
  integer, parameter :: n = 30000
  double precision :: values(n), again(n)
  integer :: me, unit, i, step, status
  character(16) :: name

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  values = [(dble(i) / (me + 3), i = 1, n)]
  call swap_with_module(values, n, 1 - me)

  write (name, '("sequential.", i0)') me
  open (newunit=unit, file=name, form='unformatted', status='new')
  do step = 1, 3
    write (unit) step, values * step
  end do
  backspace (unit)
  backspace (unit)
  read (unit) step, again
  endfile (unit)
  close (unit)
  call sum_with_header(again, n)
  print '(i0, " sequential ", i0, es24.16)', me, step, sum(again)

  open (newunit=unit, file='direct', form='unformatted', access='direct', recl=8 * n)
  write (unit, rec=me + 1) values
  close (unit)
  call MPI_Barrier(MPI_COMM_WORLD)
  open (newunit=unit, file='direct', form='unformatted', access='stream', action='read')
  read (unit, pos=1 + 8 * n * (1 - me)) again
  inquire (unit, size=i)
  read (unit, pos=i + 1, iostat=status) step
  close (unit)
  print '(i0, " stream ", i0, l2, es24.16)', me, i, is_iostat_end(status), sum(again)

  open (newunit=unit, status='scratch', form='unformatted', convert='big_endian')
  write (unit) values
  rewind (unit)
  read (unit) again
  call execute_command_line('exit 3', exitstat=status)
  print '(i0, " scratch ", i0, es24.16)', me, status, sum(again)
  call MPI_Finalize()
end program
