// Makes the kernels of portable/ OpenCL C 1.2.
//
// Parameters: F64 (`real` has 64 bits) and USES_F64 (any number has).

#pragma OPENCL FP_CONTRACT ON

#define KERNEL(threads, resident) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define RESTRICT restrict
#define UNROLL _Pragma("unroll")
#define AWAIT_EARLIER_LAUNCH()
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD_ID ((uint)get_local_id(0))
#define GROUP_X ((uint)get_group_id(0))
#define GROUP_Y ((uint)get_group_id(1))
#define WORKGROUP_ID                                                                      \
    (((uint)get_group_id(2) * (uint)get_num_groups(1) + (uint)get_group_id(1)) *          \
         (uint)get_num_groups(0) +                                                        \
     (uint)get_group_id(0))

// Makes the compiler have `value` computed here. AMD's would otherwise move a whole slice's products
// past the next branch, and spill the operands that wait for them.
#ifdef __AMDGCN__
#define SETTLE(value) __asm__ volatile("" : "+v"(value))
// Without this, Intel's compiler (IGC 1.0.12504) recurses without end where an epilogue adds to the
// sums. Only its driver for GPUs has that extension.
#elif defined(cl_intel_mem_force_host_memory) && EPILOGUE
#define SETTLE(value) __asm__ volatile("")
#else
#define SETTLE(value)
#endif

typedef long int64;
typedef ulong uint64;
typedef long2 int64x2;

#if USES_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if F64
typedef double real;
typedef double4 real4;
#else
typedef float real;
typedef float4 real4;
#endif

#define make4(x, y, z, w) ((real4)(x, y, z, w))

#define AS_FLOAT as_float
#define AS_BITS as_uint

INLINE float from_f16(const ushort bits) { return vload_half(0, (const __private half *)&bits); }

INLINE ushort to_f16(const float x) {
    ushort bits;
    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}
