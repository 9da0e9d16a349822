// Memory whose exact end AddressSanitizer knows.

#include <sanitizer/asan_interface.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

class Allocation {
 public:
  const size_t size;
  unsigned char* const bytes;  // Aligned to 16 and to no more, with `poison` up to the next multiple of 16.

  Allocation(size_t size, unsigned char poison)
      : size(size), bytes(static_cast<unsigned char*>(aligned_alloc(32, padded())) + 16) {
    memset(bytes - 16, poison, padded());
    forbid();
    allow();
  }
  Allocation(const Allocation&) = delete;
  ~Allocation() { free(bytes - 16); }

  void forbid() { __asan_poison_memory_region(bytes - 16, padded()); }
  void allow() { __asan_unpoison_memory_region(bytes, size); }
  bool holds(const void* address) const { return uintptr_t(address) - uintptr_t(bytes) < size; }

 private:
  size_t padded() const { return (size + 64) / 32 * 32; }
};
