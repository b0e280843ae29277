// A model written by `litepde export`, for C++17. It needs only ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

// Runs one trajectory at a time. Arrays are flat, in physical units, with the last axis fastest.
class Surrogate {
public:
    using Array = std::vector<double>;
    using Shape = std::vector<int64_t>;

    explicit Surrogate(const std::filesystem::path& path, int threads = 1) {
        environment_.DisableTelemetryEvents();
        Ort::SessionOptions options;
        options.SetIntraOpNumThreads(threads);
        session_ = Ort::Session(environment_, path.c_str(), options);
        if (metadata("litepde_version").empty())
            throw std::runtime_error(path.string() + " was not written by litepde export");
        for (size_t i = 0; i < session_.GetInputCount(); ++i)
            inputs_.push_back(add(session_.GetInputNameAllocated(i, allocator_).get(), session_.GetInputTypeInfo(i)));
        output_ = add(session_.GetOutputNameAllocated(0, allocator_).get(), session_.GetOutputTypeInfo(0));
    }

    // Returns an entry such as "fields", "axes" or "time_step" as JSON, or "" if there is none.
    std::string metadata(const std::string& key) const {
        auto value = session_.GetModelMetadata().LookupCustomMetadataMapAllocated(key.c_str(), allocator_);
        return value ? value.get() : "";
    }

    // Returns the shape of an input or of the output, without the batch axis.
    const Shape& shape(const std::string& name) const {
        if (!shapes_.count(name)) throw std::runtime_error("the model has no " + name);
        return shapes_.at(name);
    }

    size_t size(const std::string& name) const {
        return std::accumulate(shape(name).begin(), shape(name).end(), size_t{1}, std::multiplies<>());
    }

    // Gives "state", "static", "parameters" or "forcing" its values for every call until it is set again.
    void set(const std::string& name, Array values) {
        if (values.size() != size(name))
            throw std::runtime_error(name + " needs " + std::to_string(size(name)) + " numbers, and got " +
                                     std::to_string(values.size()));
        values_[name] = std::move(values);
    }

    // Returns the next state, or a steady problem's solution.
    Array run() { return run(values_); }

    // Throws unless this build of ONNX Runtime answers the file's reference input as Python did.
    void check_reference() {
        std::map<std::string, Array> given;
        for (const auto& name : inputs_) given[name] = reference(name);
        const Array expected = reference(output_), tolerances = reference("tolerance"), found = run(given);
        const size_t cells = cells_per_field();
        for (size_t i = 0; i < found.size(); ++i) {
            const bool masked = std::isnan(found[i]) && std::isnan(expected.at(i));
            if (!masked && !(std::abs(found[i] - expected.at(i)) <= tolerances[i / cells % tolerances.size()]))
                throw std::runtime_error("the reference output is not reproduced, at index " + std::to_string(i));
        }
    }

private:
    std::string add(const std::string& name, const Ort::TypeInfo& type) {
        const auto tensor = type.GetTensorTypeAndShapeInfo();
        const Shape batched = tensor.GetShape();
        shapes_[name].assign(batched.begin() + 1, batched.end());
        wide_ = tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
        return name;
    }

    static Array numbers(std::string text) {
        std::replace_if(text.begin(), text.end(), [](char c) { return c == '[' || c == ',' || c == ']'; }, ' ');
        std::istringstream words(text);
        Array values;
        for (std::string word; words >> word;) values.push_back(std::strtod(word.c_str(), nullptr));  // Reads "nan".
        return values;
    }

    size_t cells_per_field() const {
        const Array grid = numbers(metadata("grid"));
        return std::accumulate(grid.begin(), grid.end(), size_t{1}, std::multiplies<size_t>());
    }

    Array reference(const std::string& name) const {
        Array values = numbers(metadata("reference." + name));
        if (values.empty()) throw std::runtime_error("the model was exported with --no-reference");
        return values;
    }

    Array run(const std::map<std::string, Array>& given) { return wide_ ? run_as<double>(given) : run_as<float>(given); }

    template <typename Number>
    Array run_as(const std::map<std::string, Array>& given) {
        std::vector<const char*> names;
        std::vector<Ort::Value> tensors;
        for (const auto& name : inputs_) {
            if (!given.count(name) || given.at(name).size() != size(name))
                throw std::runtime_error("the model needs " + std::to_string(size(name)) + " numbers for " + name);
            Shape batched = shape(name);
            batched.insert(batched.begin(), 1);
            names.push_back(name.c_str());
            tensors.push_back(Ort::Value::CreateTensor<Number>(allocator_, batched.data(), batched.size()));
            std::copy(given.at(name).begin(), given.at(name).end(), tensors.back().GetTensorMutableData<Number>());
        }
        const char* output = output_.c_str();
        auto results = session_.Run(Ort::RunOptions(), names.data(), tensors.data(), tensors.size(), &output, 1);
        const Number* first = results.front().template GetTensorData<Number>();
        return Array(first, first + size(output_));
    }

    Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR, "litepde"};
    Ort::AllocatorWithDefaultOptions allocator_;
    Ort::Session session_{nullptr};
    std::vector<std::string> inputs_;
    std::string output_;
    std::map<std::string, Shape> shapes_;
    std::map<std::string, Array> values_;
    bool wide_ = false;
};
