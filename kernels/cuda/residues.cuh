// What the kernels share that multiply f64 or c64 matrices in residues (Ozaki, Uchino and Imamura's scheme II).
//
// Each row of an input is scaled by a power of two and rounded to integers. Their product is found modulo several coprime
// numbers of at most 256, each by one product of bytes, and the Chinese remainder theorem then gives it exactly. Each complex
// modulus has a root s of -1, and two products: of the planes x + s y, and of the planes x - s y.
//
// Parameters: PARTS (1, or 2 for complex numbers); FEWEST and MOST (moduli). The tables MODULI and BASES follow this file.
//
// A plane is a stack of blocks of 128 rows by 128 terms, each swizzled as in shared memory. The columns of b count as its
// rows. Rows are padded with zeros to a multiple of 256, and terms to whole blocks.

#define SIDE 128
#define BLOCK_BYTES (SIDE * SIDE)
#define LIMBS 4
#define LIMB 0x1p38
// A double whose bits are a small integer is that times 2^-1074. The limbs' weights take back all of that but UNIT.
#define UNIT 0x1p-114
// Where a float's last place is 1.
#define WHOLE_FLOAT 0x1.8p23f

typedef struct {
    // For each part of a number, the weights of its eight low bytes, and of all above them.
    uint bytes[PARTS][2];
    int top[PARTS];
    // The bits of a float near WHOLE_FLOAT at which those weighted bytes start: of an input, and of a sum.
    int start, start_of_sum;
    float inverse;
    uint value;
} Modulus;

// For one number of moduli.
typedef struct {
    // The largest norm of a scaled row, for which no sum passes half the product of the moduli.
    double reach;
    // That product, in limbs from the lowest and times UNIT, and its inverse.
    double product[LIMBS], inverse;
    // What each part of the result gets for each unit of a residue.
    double weights[MOST][PARTS][LIMBS];
} Basis;

typedef struct __align__(16) {
    // Of the row; 0 if it is all zeros.
    double inverse_norm;
    // What a unit of its plane of magnitudes is, over its norm. Infinite for a row of zeros, and negative for one that
    // is not finite, or lies too far from 1.
    float share;
} Note;

typedef struct {
    // The moduli that the data needs, and whether those are too many, so that the plain kernels must run.
    uint count, is_plain;
    // Those on a and then those on b, for each matrix and each padded row.
    Note notes[1];
} Ledger;

// The part of the output that one launch is about.
typedef struct {
    // In bytes from the start of the workspace: the planes of a and b, and the residues of the sums.
    int64 planes[2], residues;
    // For a and b: its first row and its padded rows; the first note, and the notes on each matrix.
    uint first[2], rows[2], notes[2], noted[2];
    uint first_matrix, matrices;
    // The blocks along the terms.
    uint slices;
    // The most moduli that there is room for, and that are faster than the plain kernels.
    uint most;
    // Whether the planes hold magnitudes, from which the number of moduli follows.
    uint is_trial;
    // Tiles are visited in bands of this many along m, so that those in flight share cache lines.
    uint band;
    // The workgroups that write planes of a. Those for b follow them.
    uint groups_of_a;
    // A bit for each of a, b and c.
    uint conjugated;
} Panel;

INLINE uint note_of(const Panel &panel, const uint input, const uint matrix, const uint row) {
    return panel.notes[input] + (panel.first_matrix + matrix) * panel.noted[input] + panel.first[input] + row;
}

// The magnitudes of the two parts of a complex number are terms of their own.
INLINE uint slices_of(const Panel &panel) { return panel.is_trial ? PARTS * panel.slices : panel.slices; }

INLINE int64 plane_bytes(const Panel &panel, const uint input) {
    return (int64)panel.matrices * panel.rows[input] * slices_of(panel) * SIDE;
}

// The first of the blocks that hold `row`.
INLINE int64 blocks_of(const Panel &panel, const uint input, const uint plane, const uint matrix, const uint row) {
    const int64 line = (int64)matrix * panel.rows[input] + row / SIDE * SIDE;
    return panel.planes[input] + plane * plane_bytes(panel, input) + line * slices_of(panel) * SIDE;
}

// The residues of 16 rows by 32 columns, of which `row` and `column` are the first, are 16 bytes for each lane of a warp.
INLINE int64 residues_of(const Panel &panel, const uint plane, const uint matrix, const uint row, const uint column) {
    const int64 line = (int64)(plane * panel.matrices + matrix) * panel.rows[0] + row;
    return panel.residues + line * panel.rows[1] + 16 * column;
}

// The power of two that takes a row as near to the basis's reach as it may go.
INLINE double scale_of(const Note &note, const Basis &basis) {
    return __hiloint2double(__double2hiint(note.inverse_norm * basis.reach) & 0x7ff00000, 0);
}

// The four unsigned `bytes` times the signed `weights`, plus `sum`.
INLINE int weighted(const uint bytes, const uint weights, int sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    return sum;
}

// The low byte is the float with these `bits`, less the nearest multiple of the modulus.
INLINE uint reduced(const int bits, const Modulus &modulus) {
    return bits - __float_as_uint(fmaf(__int_as_float(bits), modulus.inverse, WHOLE_FLOAT)) * modulus.value;
}

INLINE uint low_bytes(const uint *four) {
    return __byte_perm(__byte_perm(four[0], four[1], 0x40), __byte_perm(four[2], four[3], 0x40), 0x5410);
}
