// What the worker and the kernels that it loads know of each other.

struct Dim3 {
  unsigned x, y, z;
};

// Bytes of a launch's parameters, which the kernel's own signature takes apart.
struct Parameters {
  const unsigned char* bytes;
  unsigned long size;
};

extern "C" {
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
unsigned shuffle_xor(unsigned value, int mask);
unsigned shuffle_from(unsigned value, int lane);
unsigned lanes_voting(bool vote);
unsigned lanes_with_same(unsigned value);
void sync_warp();
void commit_copies();
void mma_double(double* c, double a, double b);
unsigned char* shared_memory();
void cluster_arrive();
void cluster_wait();
unsigned cluster_rank();
unsigned cluster_blocks();

void* machine_peer(const void* shared_pointer, unsigned rank);
void machine_load(void* to, const void* address, int bytes);
void machine_store(void* address, const void* from, int bytes);
void machine_copy_async(void* to, const void* from, int bytes, bool inside);
void machine_wait_copies(int pending);
void machine_load_matrices(unsigned* words, int count, const void* row, bool transposed);
// A register of a fragment holds `per_word` elements. `a` has those of four registers, and `b` of two.
void machine_mma(float* c, const float* a, const float* b, int per_word);
[[noreturn]] void machine_fail(const char* format, ...);
}
