// Stacks, and switches between them. ucontext would make two system calls for each switch.

#include <sys/mman.h>

#include <cstdint>
#include <vector>

// Saves the callee-saved registers on this stack and its top in `*from`, and resumes the stack at `to`.
extern "C" void switch_stacks(void** from, void* to);

#if defined(__x86_64__)
asm(R"(.text
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax; jmp *%rax)");
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
#elif defined(__aarch64__)
asm(R"(.text
switch_stacks:
  sub sp, sp, 160
  stp x19, x20, [sp, 0]; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]; stp x25, x26, [sp, 48]
  stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp; str x2, [x0]; mov sp, x1
  ldp x19, x20, [sp, 0]; ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48]
  ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  add sp, sp, 160
  ret)");
constexpr int FRAME_WORDS = 20, RETURN_WORD = 11;
#else
#error "the imitation runs on x86-64 and AArch64"
#endif

// The stack that was freed last is used next, so a kernel without barriers runs on one that stays in cache.
class Stacks {
 public:
  void** take() {
    if (!free_.empty()) {
      void** top = free_.back();
      free_.pop_back();
      return top;
    }
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    auto* base = static_cast<char*>(mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
    if (base == MAP_FAILED) machine_fail("no memory for a thread's stack");
    mprotect(base, 4096, PROT_NONE);
    // Staggered, or the tops of all stacks would compete for the same cache sets.
    return reinterpret_cast<void**>(base + BYTES - made_++ % 61 * 320);
  }

  void give_back(void** top) { free_.push_back(top); }

  // What to pass to `switch_stacks` to start `body`, which must never return.
  static void* entry(void** top, void (*body)()) {
    void** frame = top - FRAME_WORDS;
    for (int i = 0; i < FRAME_WORDS; ++i) frame[i] = nullptr;
    frame[RETURN_WORD] = reinterpret_cast<void*>(body);
    return frame;
  }

 private:
  static constexpr size_t BYTES = 256 << 10;
  std::vector<void**> free_;
  size_t made_ = 0;
};
