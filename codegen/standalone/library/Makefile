# `make` builds the library and the example. It needs the CUDA toolkit, and the C++ compiler that nvcc uses.
# FLAGS goes to every run of nvcc, as in: make FLAGS="-I /opt/cublas/include -L /opt/cublas/lib"

# @settings

NVCC ?= $(or $(shell command -v nvcc),$(or $(CUDA_HOME),/usr/local/cuda)/bin/nvcc)
ifeq ($(filter -j%,$(MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif
COMPILE = $(NVCC) -gencode arch=$(ARCHITECTURE:sm_%=compute_%),code=$(ARCHITECTURE) \
          -Xcompiler -fPIC,-fvisibility=hidden $(FLAGS)
LINK = $(COMPILE) -Xlinker -rpath,$(abspath $(dir $(realpath $(NVCC)))../lib64)
OBJECTS = $(SOURCES:%=build/%.o)

all: lib$(NAME).so example

lib$(NAME).so: $(OBJECTS)
	$(LINK) -shared $^ $(LIBRARIES) -o $@

example: build/example.o $(OBJECTS)
	$(LINK) $^ $(LIBRARIES) -o $@

build/example.o: example.cpp $(NAME).h | build
	$(COMPILE) -std=c++17 -c $< -o $@

build/%.cpp.o: src/%.cpp $(NAME).h $(wildcard src/*.h) | build
	$(COMPILE) -std=c++17 -O1 $(DEFINES) -c $< -o $@

build/%.cu.o: src/%.cu | build
	$(COMPILE) $(KERNEL_OPTIONS) -c $< -o $@

build:
	mkdir -p build

clean:
	rm -rf build lib$(NAME).so example

.PHONY: all clean
