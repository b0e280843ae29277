// Rolls an exported model forward.
//
//     rollout-cpp MODEL.onnx START.bin STEPS OUT.bin [PARAMETER ...]
//
// START.bin holds the doubles of state[field][x][y]. OUT.bin gets the state after each step, likewise.
#include <fstream>
#include <iostream>

#include "surrogate.hpp"

static Surrogate::Array read_doubles(const std::filesystem::path& path) {
    Surrogate::Array values(std::filesystem::file_size(path) / sizeof(double));
    std::ifstream file(path, std::ios::binary);
    if (!file.read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(double)))
        throw std::runtime_error("cannot read " + path.string());
    return values;
}

int main(int count, char** arguments) try {
    if (count < 5) throw std::runtime_error("usage: rollout-cpp MODEL.onnx START.bin STEPS OUT.bin [PARAMETER ...]");
    Surrogate model(arguments[1]);
    for (const char* key : {"fields", "axes", "grid", "time_step"})
        std::cout << key << ": " << model.metadata(key) << '\n';
    model.check_reference();
    std::cout << "The reference pair is reproduced.\n";

    const int steps = std::stoi(arguments[3]);
    Surrogate::Array parameters;
    for (int i = 5; i < count; ++i) parameters.push_back(std::stod(arguments[i]));
    if (!parameters.empty()) model.set("parameters", parameters);
    model.set("state", read_doubles(arguments[2]));

    std::ofstream out;
    for (int step = 0; step < steps; ++step) {
        const Surrogate::Array state = model.run();
        // A solver would do its own work on the state here.
        model.set("state", state);
        if (!out.is_open()) out.open(arguments[4], std::ios::binary);
        if (!out.write(reinterpret_cast<const char*>(state.data()), state.size() * sizeof(double)).flush())
            throw std::runtime_error(std::string("cannot write ") + arguments[4]);
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
