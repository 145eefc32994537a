// Makes the kernels of portable/ CUDA C. It includes no header, since NVRTC has no include path.
//
// Parameters: F64 (0 or 1).

#define KERNEL(threads, resident) extern "C" __global__ __launch_bounds__(threads, resident) void
#define INLINE __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define UNROLL _Pragma("unroll")
#define BARRIER() __syncthreads()
#define SETTLE(value)
#define THREAD_ID threadIdx.x
#define GROUP_X blockIdx.x
#define GROUP_Y blockIdx.y
#define WORKGROUP_ID ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)

// A kernel that starts with this may be launched while the one ahead of it runs, which hides the latency of a launch. The branch
// keeps the compiler from moving loads through restricted pointers, which it takes for constants, ahead of the wait.
#if __CUDA_ARCH__ >= 900
#define AWAIT_EARLIER_LAUNCH()                                                                                      \
    {                                                                                                               \
        int has_waited;                                                                                             \
        asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents; mov.s32 %0, 1;" : "=r"(has_waited)::"memory"); \
        if (!has_waited) return;                                                                                    \
    }
#else
#define AWAIT_EARLIER_LAUNCH()
#endif

typedef unsigned int uint;
typedef long long int64;
typedef unsigned long long uint64;
typedef longlong2 int64x2;

#if F64
typedef double real;
#else
typedef float real;
#endif

struct __align__(16) real4 {
    real x, y, z, w;
};

INLINE real4 make4(real x, real y, real z, real w) { return {x, y, z, w}; }
INLINE real4 operator+(real4 p, real4 q) { return {p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w}; }
INLINE real4 operator*(real4 p, real4 q) { return {p.x * q.x, p.y * q.y, p.z * q.z, p.w * q.w}; }
INLINE real4 operator*(real s, real4 q) { return {s * q.x, s * q.y, s * q.z, s * q.w}; }

#define AS_FLOAT __uint_as_float
#define AS_BITS __float_as_uint

INLINE float from_f16(const unsigned short half) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

INLINE unsigned short to_f16(const float x) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}
