# ONNXRUNTIME is the folder that holds ONNX Runtime's include/ and lib/.
ONNXRUNTIME ?= ../build/onnxruntime
BUILD ?= ../build/examples

FC = gfortran
CXXFLAGS ?= -O2 -Wall -Wextra
FFLAGS ?= -O2 -Wall -Wextra

PREFIX := $(abspath $(ONNXRUNTIME))
# Microsoft's archives and conda-forge put the headers in different places.
HEADERS := $(addprefix -isystem $(PREFIX)/include,/ /onnxruntime /onnxruntime/core/session)
LIBRARIES := -L$(PREFIX)/lib -Wl,-rpath,$(PREFIX)/lib -lonnxruntime

.PHONY: all
all: $(BUILD)/rollout-cpp $(BUILD)/rollout-fortran

$(BUILD)/%.o: %.cpp surrogate.hpp
	@mkdir -p $(BUILD)
	$(CXX) -std=c++17 $(CXXFLAGS) $(HEADERS) -c $< -o $@

$(BUILD)/rollout-cpp: $(BUILD)/rollout.o
	$(CXX) $^ $(LIBRARIES) -o $@

$(BUILD)/rollout-fortran: surrogate.f90 rollout.f90 $(BUILD)/surrogate_c.o
	$(FC) -std=f2008 $(FFLAGS) -J$(BUILD) $^ $(LIBRARIES) -lstdc++ -o $@
