// As much of CUDA C as Plait's kernels use, so that a host compiler takes their text unchanged.

struct Index { unsigned x, y; };

extern "C" {
__attribute__((const)) Index sim_thread(), sim_block(), sim_grid();
void sim_barrier();
unsigned long long sim_exchange(unsigned long long bits, int distance);
}

#define threadIdx sim_thread()
#define blockIdx sim_block()
#define gridDim sim_grid()
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads sim_barrier

#define MATH(name) extern "C" float name##f(float); extern "C" double name(double);
MATH(exp) MATH(exp2) MATH(log) MATH(log1p) MATH(sqrt) MATH(fabs) MATH(floor) MATH(ceil) MATH(rint)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

template <typename T> static inline T __shfl_xor_sync(unsigned, T value, int distance) {
  union { unsigned long long bits; T value; } word = {0};
  word.value = value;
  word.bits = sim_exchange(word.bits, distance);
  return word.value;
}

static inline unsigned long long atomicCAS(
    unsigned long long* word, unsigned long long expected, unsigned long long replacement) {
  const unsigned long long old = *word;
  if (old == expected) *word = replacement;
  return old;
}
