// How the contraction kernels find an element: an index into a group of strided axes becomes an
// offset into each of the operands a, b and c.
//
// Parameters: BATCH_RANK, M_RANK, N_RANK and K_RANK, the slots that each group has in the table.
//
// Offsets count elements from an operand's origin. The planner keeps them within 32 signed bits.

#define BATCH_FIRST 0
#define M_FIRST (BATCH_FIRST + BATCH_RANK)
#define N_FIRST (M_FIRST + M_RANK)
#define K_FIRST (N_FIRST + N_RANK)

typedef struct {
    int a, b, c;
} Offsets;

typedef struct {
    uint size;
    Offsets stride;
} Axis;

typedef struct {
    // The range of the work's workgroups that this launch runs. A grid of several axes can hold a
    // few more.
    uint first_workgroup, end_workgroup;
    int64 origin_a, origin_b, origin_c;
    // The number of index values in each group.
    uint batch, m, n, k;
    // Innermost first. A group's outermost axis has its last slot, and spare slots have size 1.
    Axis axes[K_FIRST + K_RANK];
} Problem;

INLINE Offsets locate(const Problem *problem, const int first, const int rank, uint index) {
    Offsets at = {0, 0, 0};
    UNROLL for (int slot = 0; slot < rank; slot++) {
        const Axis axis = problem->axes[first + slot];
        int coordinate = index;
        if (slot + 1 < rank) {
            if (axis.size == 1) continue;
            const uint outer = index / axis.size;
            coordinate = index - outer * axis.size;
            index = outer;
        }
        at.a += coordinate * axis.stride.a;
        at.b += coordinate * axis.stride.b;
        at.c += coordinate * axis.stride.c;
    }
    return at;
}

#define LOCATE(group, index) locate(&problem, group##_FIRST, group##_RANK, index)

// This workgroup's number within the whole work.
#define WORKGROUP (problem.first_workgroup + WORKGROUP_ID)

// Whether this workgroup has no work. It still goes through every barrier, and no loop with a
// barrier is ever skipped: where a path avoids the barriers, PoCL takes the branches of the first
// thread for those of all.
#define IS_SPARE (WORKGROUP >= problem.end_workgroup)
