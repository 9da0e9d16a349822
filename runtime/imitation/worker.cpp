// Serves launches from standard input until it closes. A fault ends the process with a report on standard error.
// This file is linked with AddressSanitizer but not instrumented: only the kernels are under test.
//
// Request: a `Request`; the library's path; the parameters; a `Buffer` for each allocation, followed by its bytes;
// a `Pointer` for each parameter that is an address. Reply: one byte, then the bytes of each writable allocation.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <string>

#include "machine.h"
// These need machine.h, and the last needs the other two.
#include "allocation.h"
#include "fibers.h"
#include "threads.h"

Dim3 threadIdx, blockIdx, blockDim, gridDim;

struct Request {
  uint64_t grid[3], block[3], cluster, shared_bytes, poison, reversed, path_bytes, parameter_bytes, buffers, pointers;
};
struct Buffer {
  uint64_t size, writable;
};
struct Pointer {
  uint64_t parameter, buffer, offset;
};

extern "C" void __asan_on_error() {
  fprintf(stderr, "In thread (%u, %u, %u) of block (%u, %u, %u):\n", threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x,
          blockIdx.y, blockIdx.z);
}

void machine_fail(const char* format, ...) {
  __asan_on_error();
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  __sanitizer_print_stack_trace();
  _exit(1);
}

// Has the sanitizer report the access unless `bytes` at `first` may be touched.
static void check_access(const void* first, int bytes, bool is_write) {
  if (void* bad = __asan_region_is_poisoned(const_cast<void*>(first), bytes)) {
    void* frame = __builtin_frame_address(0);
    __asan_report_error(__builtin_return_address(0), frame, frame, bad, is_write, bytes);
  }
}

static void check_alignment(const void* address, int bytes) {
  if (uintptr_t(address) % bytes) machine_fail("misaligned address %p for a chunk of %d bytes", address, bytes);
}

// Not memcpy, which the sanitizer intercepts.
static void copy(void* to, const void* from, int bytes) {
  for (int i = 0; i < bytes; ++i) static_cast<volatile char*>(to)[i] = static_cast<const char*>(from)[i];
}

void machine_load(void* to, const void* address, int bytes) {
  check_alignment(address, bytes);
  for (const Block& block : Cluster::current->blocks)
    if (block.shared->holds(address)) machine_fail("load_chunk from shared memory");
  check_access(reinterpret_cast<const void*>(uintptr_t(address) / 16 * 16), 1, false);
  copy(to, address, bytes);
}

void machine_store(void* address, const void* from, int bytes) {
  check_alignment(address, bytes);
  check_access(address, bytes, true);
  copy(address, from, bytes);
}

static void check_shared(const void* address, int bytes, bool is_write) {
  check_alignment(address, bytes);
  if (!Cluster::current->block->shared->holds(address)) machine_fail("%p is not in shared memory", address);
  check_access(address, bytes, is_write);
}

// Until the copy lands, its target holds poison: reading it is wrong both too early and too late.
void machine_copy_async(void* to, const void* from, int bytes, bool inside) {
  check_shared(to, bytes, true);
  Thread& thread = *Cluster::current->thread;
  Copy started{to, bytes, thread.committed_groups, {}};
  if (inside) machine_load(started.data, from, bytes);
  thread.copies.push_back(started);
  memset(to, Cluster::current->launch.poison, bytes);
}

void commit_copies() { ++Cluster::current->thread->committed_groups; }

void machine_wait_copies(int pending) {
  Thread& thread = *Cluster::current->thread;
  auto next = thread.copies.begin();
  for (; next != thread.copies.end() && next->group + pending < thread.committed_groups; ++next)
    copy(next->to, next->data, next->bytes);
  thread.copies.erase(thread.copies.begin(), next);
}

void machine_load_matrices(unsigned* words, int count, const void* row, bool transposed) {
  const int lane = own_lane(), group = lane / 4, member = lane % 4;
  Offer offer{};
  if (lane < 8 * count) check_shared(row, 16, false), copy(offer.words, row, 16);
  const Offer* rows = exchange(offer);
  for (int matrix = 0; matrix < count; ++matrix, rows += 8) {
    const auto element = [&](int r) { return rows[r].words[group / 2] >> group % 2 * 16 & 0xffff; };
    words[matrix] = transposed ? element(2 * member) | element(2 * member + 1) << 16 : rows[group].words[member];
  }
}

void machine_mma(float* c, const float* a, const float* b, int per_word) {
  Offer offer{};
  for (int i = 0; i < 4 * per_word; ++i) offer.values[i] = a[i];
  for (int i = 0; i < 2 * per_word; ++i) offer.values[8 + i] = b[i];
  const Offer* lanes = exchange(offer);
  for (int i = 0; i < 4; ++i) {
    const Offer *row = lanes + own_lane() / 4 * 4, *column = lanes + (own_lane() % 4 * 2 + i % 2) * 4;
    double sum = c[i];
    for (int half = 0; half < 2; ++half)
      for (int member = 0; member < 4; ++member)
        for (int e = 0; e < per_word; ++e)
          sum += double(row[member].values[(2 * half + i / 2) * per_word + e]) *
                 column[member].values[8 + half * per_word + e];
    c[i] = sum;
  }
}

void mma_double(double* c, double a, double b) {
  Offer offer{};
  offer.doubles[0] = a, offer.doubles[1] = b;
  const Offer* lanes = exchange(offer);
  for (int e = 0; e < 2; ++e)
    for (int k = 0; k < 4; ++k)
      c[e] += lanes[own_lane() / 4 * 4 + k].doubles[0] * lanes[own_lane() % 4 * 8 + 4 * e + k].doubles[1];
}

static void receive(void* to, size_t bytes) {
  if (fread(to, 1, bytes, stdin) != bytes) _exit(0);
}

template <class T>
static T receive() {
  T value;
  receive(&value, sizeof value);
  return value;
}

static Dim3 narrow(const uint64_t* sizes) { return {unsigned(sizes[0]), unsigned(sizes[1]), unsigned(sizes[2])}; }

static void serve(const Request& request) {
  std::string path(request.path_bytes, 0);
  receive(path.data(), path.size());
  Allocation parameters(request.parameter_bytes, 0);
  receive(parameters.bytes, parameters.size);

  std::vector<std::unique_ptr<Allocation>> buffers;
  std::vector<std::string> originals(request.buffers);  // Of those that are not writable.
  for (std::string& original : originals) {
    const auto [size, writable] = receive<Buffer>();
    buffers.push_back(std::make_unique<Allocation>(size, request.poison));
    receive(buffers.back()->bytes, size);
    if (!writable) original.assign(reinterpret_cast<char*>(buffers.back()->bytes), size);
  }
  for (uint64_t i = 0; i < request.pointers; ++i) {
    const auto [parameter, buffer, offset] = receive<Pointer>();
    reinterpret_cast<unsigned char**>(parameters.bytes)[parameter] = buffers[buffer]->bytes + offset;
  }

  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (!library) machine_fail("%s", dlerror());
  run_grid({reinterpret_cast<void (*)(Parameters)>(dlsym(library, "imitation_entry")),
            {parameters.bytes, parameters.size},
            narrow(request.grid),
            narrow(request.block),
            unsigned(request.cluster),
            unsigned(request.shared_bytes),
            static_cast<unsigned char>(request.poison),
            request.reversed != 0});

  for (size_t i = 0; i < buffers.size(); ++i)
    if (memcmp(originals[i].data(), buffers[i]->bytes, originals[i].size()))
      machine_fail("the kernel wrote to an input or a constant");
  fputc(0, stdout);
  for (size_t i = 0; i < buffers.size(); ++i)
    if (originals[i].empty()) fwrite(buffers[i]->bytes, 1, buffers[i]->size, stdout);
  fflush(stdout);
}

int main() {
  for (;;) serve(receive<Request>());
}
