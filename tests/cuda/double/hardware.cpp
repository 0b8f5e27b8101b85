// The simulated GPU's memory and threads, and the entry points of its cuBLAS.
//
// Kernels are compiled with -fsanitize=thread, which calls a hook at each load and store. The
// hooks are defined here, and check the access against a shadow of each byte of device memory.

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

// An access is stamped with its stream and its number there. A clock has, for each stream, the
// number of the last operation that is known to come before the present one.
static const int NUMBER_BITS = 22;
static const uint32_t UNALLOCATED = 0, UNWRITTEN = 1;
static const size_t HEAP_BYTES = size_t(1) << 31;

enum Fault { NONE, OUT_OF_BOUNDS, UNINITIALISED, READ_RACE, WRITE_RACE, MISALIGNED, DIVERGENCE };
struct Shadow { uint32_t writer, readers[2]; };

static char* heap;
static Shadow* shadow;
static const uint32_t* clock_;
static uint32_t stamp;
static Fault fault;

static void note(Fault found) { if (!fault) fault = found; }

static bool precedes(uint32_t earlier) {
  return clock_[earlier >> NUMBER_BITS] >= (earlier & ((1u << NUMBER_BITS) - 1));
}

static void touch(const char* address, size_t size, bool writes, bool needs_a_value) {
  if (size_t(address - heap) >= HEAP_BYTES) return;  // The stack, shared memory or the host's.
  for (Shadow *byte = shadow + (address - heap), *end = byte + size; byte < end; ++byte) {
    if (byte->writer == UNALLOCATED) return note(OUT_OF_BOUNDS);
    if (!precedes(byte->writer)) note(writes ? WRITE_RACE : READ_RACE);
    if (writes) {
      if (!precedes(byte->readers[0]) || !precedes(byte->readers[1])) note(WRITE_RACE);
      *byte = {stamp, {0, 0}};
    } else {
      if (needs_a_value && byte->writer == UNWRITTEN) note(UNINITIALISED);
      byte->readers[!precedes(byte->readers[0])] = stamp;
    }
  }
}

static void access(const char* address, size_t size, bool writes) {
  if (uintptr_t(address) % size && size_t(address - heap) < HEAP_BYTES) note(MISALIGNED);
  touch(address, size, writes, true);
}

static void* map_zeros(void* where, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0);
  return mmap(where, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// Each thread of a block is a fiber. A warp runs as far ahead of the next as its barriers allow.
static const int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
enum Stop { DONE = 1, AT_BARRIER, AT_EXCHANGE };
struct Index { unsigned x, y; };
struct Fiber { jmp_buf place; bool exists; Stop stop; int turn; unsigned long long offered[2]; };
typedef void Kernel(long long, long long, long long, long long);

static Fiber fibers[MOST_THREADS];
static jmp_buf scheduler;
static Index thread, block, grid;
static Kernel* kernel;
static const long long* parameters;

static void call_kernel() { kernel(parameters[0], parameters[1], parameters[2], parameters[3]); }

static void pause_at(Stop stop) {
  fibers[thread.x].stop = stop;
  if (!_setjmp(fibers[thread.x].place)) _longjmp(scheduler, 1);
}

static void live() {
  for (;;) {
    fibers[thread.x].turn = 0;
    call_kernel();
    pause_at(DONE);
  }
}

__attribute__((noinline)) static Stop resume(unsigned number) {
  thread.x = number;
  if (!_setjmp(scheduler)) {
    if (fibers[thread.x].exists) _longjmp(fibers[thread.x].place, 1);
    static ucontext_t start;
    static char stacks[MOST_THREADS][STACK_BYTES];
    getcontext(&start);
    start.uc_stack = {stacks[thread.x], 0, STACK_BYTES};
    makecontext(&start, live, 0);
    fibers[thread.x].exists = true;
    setcontext(&start);
  }
  return fibers[thread.x].stop;
}

static bool run_block(unsigned threads) {
  for (;;) {
    for (unsigned first = 0; first < threads; first += WARP) {
      Stop stop;
      do {
        stop = resume(first);
        for (int lane = 1; lane < WARP; ++lane)
          if (resume(first + lane) != stop) return false;
      } while (stop == AT_EXCHANGE);
      if (stop != fibers[0].stop) return false;
    }
    if (fibers[0].stop == DONE) return true;
  }
}

static int (*blas)(int function, const long long* arguments);

template <typename... Arguments> static int forward(int function, Arguments... arguments) {
  const long long words[] = {(long long)arguments...};
  return blas(function, words);
}

extern "C" {

char* sim_reset() {
  shadow = (Shadow*)map_zeros(shadow, HEAP_BYTES * sizeof(Shadow));
  return heap = (char*)map_zeros(heap, HEAP_BYTES);
}

void sim_set_allocated(char* address, size_t size, int allocated) {
  for (size_t i = 0; i < size; ++i) shadow[address - heap + i] = {uint32_t(allocated), {0, 0}};
}

void sim_begin(const uint32_t* clock, uint32_t stream) {
  clock_ = clock, stamp = stream << NUMBER_BITS | clock[stream], fault = NONE;
}

int sim_fault() { return fault; }

void sim_touch(char* address, size_t size, size_t count, long long pitch, int writes) {
  for (size_t i = 0; i < count; ++i) touch(address + i * pitch, size, writes, false);
}

void sim_launch(
    Kernel* code, unsigned x, unsigned y, unsigned threads, const long long* given, int meets) {
  kernel = code, parameters = given, grid = {x, y};
  for (block.y = y; block.y--;)
    for (block.x = x; block.x--;) {
      if (!meets) {
        for (thread.x = 0; thread.x < threads; ++thread.x) call_kernel();
      } else if (!run_block(threads)) {
        for (Fiber& fiber : fibers) fiber.exists = false;
        return note(DIVERGENCE);
      }
    }
}

Index sim_thread() { return thread; }
Index sim_block() { return block; }
Index sim_grid() { return grid; }
void sim_barrier() { pause_at(AT_BARRIER); }

unsigned long long sim_exchange(unsigned long long bits, int distance) {
  const int turn = fibers[thread.x].turn ^= 1;
  fibers[thread.x].offered[turn] = bits;
  pause_at(AT_EXCHANGE);
  return fibers[thread.x ^ distance].offered[turn];
}

void __tsan_init() {}
#define HOOKS(size)                                                    \
  void __tsan_read##size(char* address) { access(address, size, false); } \
  void __tsan_write##size(char* address) { access(address, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* address, size_t size) { touch(address, size, false, true); }
void __tsan_write_range(char* address, size_t size) { touch(address, size, true, true); }

// The parameters have the types of cuBLAS's own, so a wrong declaration garbles them here too.
void sim_set_blas(int (*handler)(int, const long long*)) { blas = handler; }
const char* cublasGetStatusName(int status) {
  return status == 7 ? "CUBLAS_STATUS_INVALID_VALUE" : "CUBLAS_STATUS_EXECUTION_FAILED";
}
int cublasCreate_v2(void** handle) { return forward(0, handle); }
int cublasSetStream_v2(void* handle, void* stream) { return forward(1, handle, stream); }
int cublasSetWorkspace_v2(void* handle, void* space, size_t size) {
  return forward(2, handle, space, size);
}
int cublasGemmStridedBatchedEx(
    void* handle, int turn_a, int turn_b, int m, int n, int k, const void* alpha,
    const void* a, int a_type, int a_pitch, long long a_leap,
    const void* b, int b_type, int b_pitch, long long b_leap, const void* beta,
    void* c, int c_type, int c_pitch, long long c_leap, int count, int compute, int algorithm) {
  return forward(3, handle, turn_a, turn_b, m, n, k, alpha, a, a_type, a_pitch, a_leap, b, b_type,
                 b_pitch, b_leap, beta, c, c_type, c_pitch, c_leap, count, compute, algorithm);
}
}
