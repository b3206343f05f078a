! Makes a communicator, and prints how that went.
program make_comm
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  interface
    integer(c_int32_t) function ferry_mpi_comm_make_fortran(comm, made) bind(c)
      import
      integer(c_int), value :: comm
      type(c_ptr), intent(out) :: made
    end function
    subroutine ferry_mpi_comm_release(comm) bind(c)
      import
      type(c_ptr), value :: comm
    end subroutine
  end interface
  integer :: provided, error, status
  type(c_ptr) :: comm

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, error)
  status = ferry_mpi_comm_make_fortran(MPI_COMM_WORLD, comm)
  print '(a, i0)', 'status ', status
  call ferry_mpi_comm_release(comm)
  call MPI_Finalize(error)
end program
