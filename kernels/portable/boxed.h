// What the printed kernel of src/gpu/boxed starts with: its parameters, and the names that it uses.

typedef struct {
    // The range of the work's workgroups that this launch runs.
    uint first_workgroup, end_workgroup;
    int64 origin_a, origin_b, origin_c;
    // The size of the one axis whose size is no constant.
    int length, spare;
} Placement;

#define PARAMETERS                                                                        \
    GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b, GLOBAL real *RESTRICT c, \
        const Placement placement, const real alpha, const real beta

#if F64
typedef double2 real2;
#else
typedef float2 real2;
#endif

#ifdef __CUDACC__
#define STAGE(elements) extern __shared__ __align__(128) real stage[]
INLINE real2 make2(real x, real y) { return {x, y}; }
#else
#define STAGE(elements) SHARED real stage[elements] __attribute__((aligned(16)))
#define make2(x, y) ((real2)(x, y))
#endif

// The products read one stage and the stores that follow write another, so no barrier is needed between
// them. Without one, the vectoriser of PoCL 3.1 gets some kernels wrong.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define POCL_BARRIER() BARRIER()
#else
#define POCL_BARRIER()
#endif
