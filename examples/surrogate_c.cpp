// `Surrogate` as C functions, which surrogate.f90 binds to. A fault prints its cause and ends the program.
#include <cstdlib>
#include <iostream>

#include "surrogate.hpp"

// An exception must not pass through Fortran's frames.
template <typename Work>
static auto guarded(Work work) try {
    return work();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    std::exit(2);
}

// Copies as much as there is room for, and returns the room that is needed.
template <typename Values, typename Item>
static size_t give(const Values& values, Item* out, size_t room) {
    std::copy_n(values.begin(), std::min(values.size(), room), out);
    return values.size();
}

extern "C" {

Surrogate* surrogate_open(const char* path) {
    return guarded([&] { return new Surrogate(path); });
}

void surrogate_close(Surrogate* model) { delete model; }

void surrogate_check_reference(Surrogate* model) {
    guarded([&] { model->check_reference(); });
}

size_t surrogate_metadata(Surrogate* model, const char* key, char* out, size_t room) {
    return guarded([&] { return give(model->metadata(key), out, room); });
}

size_t surrogate_shape(Surrogate* model, const char* name, int64_t* out, size_t room) {
    return guarded([&] { return give(model->shape(name), out, room); });
}

void surrogate_set(Surrogate* model, const char* name, const double* values, size_t count) {
    guarded([&] { model->set(name, Surrogate::Array(values, values + count)); });
}

size_t surrogate_run(Surrogate* model, double* out, size_t room) {
    return guarded([&] { return give(model->run(), out, room); });
}
}
