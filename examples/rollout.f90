! Rolls an exported model of a 2D grid forward, in a program that keeps its fields as u(x, y, field).
!
!     rollout-fortran MODEL.onnx START.bin STEPS OUT.bin [PARAMETER ...]
!
! START.bin holds the doubles of u, x fastest. OUT.bin gets u after each step, likewise.
program rollout
    use, intrinsic :: iso_fortran_env, only: real64
    use litepde_surrogate, only: surrogate
    implicit none

    call main()

contains

    subroutine main()
        type(surrogate) :: model
        real(real64), allocatable :: u(:, :, :), parameters(:)
        integer, allocatable :: extents(:)
        character(4096) :: arguments(command_argument_count())
        integer :: i, steps, unit, bytes

        if (size(arguments) < 4) error stop "usage: rollout-fortran MODEL.onnx START.bin STEPS OUT.bin [PARAMETER ...]"
        do i = 1, size(arguments)
            call get_command_argument(i, arguments(i))
        end do
        call model%open(arguments(1))
        print "(2a)", "fields: ", model%metadata("fields")
        print "(2a)", "time_step: ", model%metadata("time_step")
        call model%check_reference()
        print "(a)", "The reference pair is reproduced."

        read (arguments(3), *) steps
        allocate (parameters(size(arguments) - 4))
        if (size(parameters) > 0) then
            read (arguments(5:), *) parameters
            call model%set("parameters", parameters)
        end if

        allocate (extents, source=model%extents("state"))  ! y, x, field
        if (index(model%metadata("grid"), ",") == 0) error stop "this program is for a 2D grid"
        if (size(extents) /= 3) error stop "this program is for a model that reads one frame of a 2D grid"
        allocate (u(extents(2), extents(1), extents(3)))
        open (newunit=unit, file=arguments(2), access="stream", status="old", action="read")
        inquire (unit, size=bytes)
        if (bytes /= size(u) * (storage_size(u) / 8)) error stop "the start does not have the size of the model's state"
        read (unit) u
        close (unit)

        do i = 1, steps
            call advance(model, u)
            ! A solver would do its own work on u here.
            if (i == 1) open (newunit=unit, file=arguments(4), access="stream", status="replace", action="write")
            write (unit) u
        end do
        call model%close()
    end subroutine

    ! The model wants y fastest, so x and y swap on the way in and out. Nothing would report a missing
    ! swap, since the number of values is the same.
    subroutine advance(model, u)
        type(surrogate), intent(in) :: model
        real(real64), intent(inout) :: u(:, :, :)
        real(real64), allocatable :: flat(:)
        integer :: field

        allocate (flat(size(u)))
        flat(:) = [(transpose(u(:, :, field)), field=1, size(u, 3))]
        call model%set("state", flat)
        call model%run(flat)
        u = reshape(flat, shape(u), order=[2, 1, 3])
    end subroutine
end program
