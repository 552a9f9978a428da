! The Fortran forms, on a common block, saved variables and the symmetric heap.
program bindings
  implicit none
  include 'shmem.fh'
  include 'mpp/shmemx.fh'
  integer, external :: shmem_my_pe, num_pes, shmem_int4_fadd, shmem_test_lock
  integer(8), external :: shmem_int8_cswap
  real(4), external :: shmem_real4_swap
  integer :: me, size, left, right, status, major, minor, lock, counter, ints(6)
  integer(8) :: word
  real(8) :: reals(3), sums(3), work(shmem_reduce_min_wrkdata_size), near(3), block(3)
  common /symmetric/ word, reals, sums, work, lock, counter, ints
  real(4), save :: single = 1.5
  integer, save :: sync(shmem_sync_size) = shmem_sync_value
  pointer (address, block)
  character(len=shmem_max_name_len) :: name

  call shmem_init()
  me = shmem_my_pe()
  size = num_pes()
  left = mod(me + size - 1, size)
  right = mod(me + 1, size)
  call shmem_info_get_name(name)
  call shmem_info_get_version(major, minor)
  if (name /= shmem_vendor_string .or. minor /= shmem_minor_version) stop 1

  near = [1, 2, 3] * (me + 1)
  call shmem_double_put(reals, near, 3, right)
  call shmem_integer_iput(ints, [me, 7], 3, 1, 2, right)
  call shmem_set_lock(lock)
  if (shmem_int4_fadd(counter, 2, 0) >= 2 * size) stop 2
  if (shmem_test_lock(lock) /= 1) stop 2
  call shmem_clear_lock(lock)
  call shmem_barrier(0, 0, size, sync)
  if (any(nint(reals) /= [1, 2, 3] * (left + 1)) .or. any(ints /= [left, 0, 0, 7, 0, 0])) stop 3
  if (shmem_int8_cswap(word, 0_8, 2_8**40, right) /= 0) stop 4
  if (nint(2 * shmem_real4_swap(single, 2.0, right)) /= 3) stop 4
  call shmem_int8_wait_until(word, shmem_cmp_ge, 2_8**40)

  call shmem_real8_sum_to_all(sums, reals, 3, 0, 0, size, work, sync)
  if (nint(sums(2)) /= size * (size + 1)) stop 5
  call shpalloc(address, 6, status, 0)
  if (status /= 0) stop 6
  block = -1
  call shmem_broadcast8(block, reals, 3, 0, 0, 0, size, sync)
  call shmem_barrier_all()
  call shmem_get64(near, block, 3, 1)
  if (nint(near(3)) /= 3 * size .or. (me == 0 .and. (counter /= 2 * size .or. block(1) > 0))) stop 7
  call shpdeallc(address, status, 0)
  call shmem_finalize()
  print '(a)', 'ok'
end program
