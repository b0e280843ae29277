! A model written by `litepde export`, for Fortran 2008. Link with surrogate_c.cpp and ONNX Runtime.
!
! The file's axes are (field, x, y) with the last one fastest, which Fortran declares as (y, x, field).
! Shapes and arrays here are all in that reversed order.
module litepde_surrogate
    use, intrinsic :: iso_c_binding
    implicit none
    private

    type, public :: surrogate
        type(c_ptr), private :: handle = c_null_ptr
    contains
        procedure :: open => open_model, close => close_model
        procedure :: check_reference, metadata, extents, set, run
    end type

    interface
        type(c_ptr) function surrogate_open(path) bind(c)
            import
            character(kind=c_char), intent(in) :: path(*)
        end function

        subroutine surrogate_close(model) bind(c)
            import
            type(c_ptr), value :: model
        end subroutine

        subroutine surrogate_check_reference(model) bind(c)
            import
            type(c_ptr), value :: model
        end subroutine

        integer(c_size_t) function surrogate_metadata(model, key, out, room) bind(c)
            import
            type(c_ptr), value :: model
            character(kind=c_char), intent(in) :: key(*)
            character(kind=c_char), intent(out) :: out(*)
            integer(c_size_t), value :: room
        end function

        integer(c_size_t) function surrogate_shape(model, name, out, room) bind(c)
            import
            type(c_ptr), value :: model
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int64_t), intent(out) :: out(*)
            integer(c_size_t), value :: room
        end function

        subroutine surrogate_set(model, name, values, count) bind(c)
            import
            type(c_ptr), value :: model
            character(kind=c_char), intent(in) :: name(*)
            real(c_double), intent(in) :: values(*)
            integer(c_size_t), value :: count
        end subroutine

        integer(c_size_t) function surrogate_run(model, out, room) bind(c)
            import
            type(c_ptr), value :: model
            real(c_double), intent(out) :: out(*)
            integer(c_size_t), value :: room
        end function
    end interface

contains

    subroutine open_model(self, path)
        class(surrogate), intent(inout) :: self
        character(*), intent(in) :: path
        call self%close()
        self%handle = surrogate_open(trim(path) // c_null_char)
    end subroutine

    subroutine close_model(self)
        class(surrogate), intent(inout) :: self
        call surrogate_close(self%handle)
        self%handle = c_null_ptr
    end subroutine

    ! Ends the program unless this build of ONNX Runtime answers the file's reference input as Python did.
    subroutine check_reference(self)
        class(surrogate), intent(in) :: self
        call surrogate_check_reference(self%handle)
    end subroutine

    ! Returns an entry such as "fields", "axes" or "time_step" as JSON, or "" if there is none.
    function metadata(self, key) result(text)
        class(surrogate), intent(in) :: self
        character(*), intent(in) :: key
        character(:), allocatable :: text
        character(kind=c_char) :: none(1)
        integer(c_size_t) :: length
        length = surrogate_metadata(self%handle, key // c_null_char, none, 0_c_size_t)
        allocate (character(length) :: text)
        length = surrogate_metadata(self%handle, key // c_null_char, text, length)
    end function

    ! Returns the extents of an input or of the output, the fastest axis first and without the batch axis.
    function extents(self, name)
        class(surrogate), intent(in) :: self
        character(*), intent(in) :: name
        integer, allocatable :: extents(:)
        integer(c_int64_t) :: sizes(5)  ! Time, field and three grid axes at most.
        integer(c_size_t) :: axes
        axes = surrogate_shape(self%handle, name // c_null_char, sizes, size(sizes, kind=c_size_t))
        extents = int(sizes(axes:1:-1))
    end function

    ! Gives "state", "static", "parameters" or "forcing" its flattened values until it is set again.
    subroutine set(self, name, values)
        class(surrogate), intent(in) :: self
        character(*), intent(in) :: name
        real(c_double), intent(in) :: values(:)
        call surrogate_set(self%handle, name // c_null_char, values, size(values, kind=c_size_t))
    end subroutine

    ! Fills `output` with the flattened next state, or a steady problem's solution.
    subroutine run(self, output)
        class(surrogate), intent(in) :: self
        real(c_double), intent(out) :: output(:)
        if (surrogate_run(self%handle, output, size(output, kind=c_size_t)) /= size(output)) &
            error stop "the array for the output has the wrong size"
    end subroutine
end module
