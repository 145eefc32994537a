// Makes the planes of residues.cuh from inputs of any layout.
//
// `residues_survey` finds the norm of each row, and writes planes of magnitudes that are rounded down to seven bits.
// `residues_split` writes the planes of residues. Both have 256 threads.
//
// Eight threads share a row of a block, and each makes 16 bytes of it. Any order of the terms will do if both inputs
// have it, so it is the one in which a warp reads whole sectors, whether an input lies along its rows or its terms.

#define THREADS 256
#define OWN 16
#define SURVEYED_ROWS 16
// The square of a row's norm lies between these, which keeps all scales and their products in range.
#define LEAST_SQUARE 0x1p-800
#define MOST_SQUARE 0x1p800

struct __align__(8 * PARTS) Element {
    double parts[PARTS];
};

// One thread's place, in a workgroup that takes ROWS rows.
template <int ROWS> struct Reader {
    const Problem &problem;
    const Panel &panel;
    const Element *from;
    uint input, matrix, row, piece, team;
    bool has_row;

    // Each row has `groups` workgroups, of which this is number `group % groups`.
    INLINE Reader(const Element *a, const Element *b, const Problem &problem, const Panel &panel, const uint groups, uint &group)
        : problem(problem), panel(panel) {
        const uint lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        input = blockIdx.x >= panel.groups_of_a;
        const uint own = blockIdx.x - input * panel.groups_of_a, strips = panel.rows[input] / ROWS;
        // Neighbouring workgroups take the rows of one block, and then the next block along the terms.
        const uint in_block = SIDE / ROWS, strip = own / (in_block * groups) * in_block + own % in_block;
        group = own / in_block % groups;
        matrix = strip / strips;
        row = strip % strips * ROWS + warp / 2 % (ROWS / 8) * 8 + lane / 4;
        piece = warp % 2 * 4 + lane % 4;
        team = warp / (ROWS / 4);

        const uint whole = panel.first[input] + row;
        const Offsets stack = LOCATE(BATCH, panel.first_matrix + matrix);
        has_row = whole < (input ? problem.n : problem.m);
        from = input ? b + problem.origin_b + stack.b + LOCATE(N, has_row ? whole : 0).b
                     : a + problem.origin_a + stack.a + LOCATE(M, has_row ? whole : 0).a;
    }

    INLINE Element at(const uint term) const {
        const Offsets offsets = LOCATE(K, term);
        return has_row && term < problem.k ? from[input ? offsets.b : offsets.a] : Element{};
    }

    INLINE void read(Element (&own)[OWN], const uint slice) const {
        UNROLL for (int i = 0; i < OWN; i++) own[i] = at(slice * SIDE + piece / 4 * 64 + 4 * i + piece % 4);
    }

    INLINE int64 place(const uint slice) const {
        return blocks_of(panel, input, 0, matrix, row) + (int64)slice * BLOCK_BYTES + row % SIDE * SIDE + (piece ^ row % 8) * OWN;
    }
};

INLINE void write_bytes(char *to, const uint (&own)[OWN]) {
    *(uint4 *)to = make_uint4(low_bytes(own), low_bytes(own + 4), low_bytes(own + 8), low_bytes(own + 12));
}

KERNEL(THREADS, 4 / PARTS) residues_survey(const Element *RESTRICT a, const Element *RESTRICT b, const __grid_constant__ Problem problem,
                                           Ledger *ledger, char *RESTRICT workspace, const __grid_constant__ Panel panel) {
    AWAIT_EARLIER_LAUNCH();
    const int teams = THREADS / 8 / SURVEYED_ROWS, members = 8 * teams;
    __shared__ double of_members[2][SURVEYED_ROWS][members];
    if (blockIdx.x == 0 && threadIdx.x == 0) ledger->count = FEWEST, ledger->is_plain = false;
    uint group;
    const Reader<SURVEYED_ROWS> reader(a, b, problem, panel, 1, group);
    const uint row = reader.row % SURVEYED_ROWS, member = 8 * reader.team + reader.piece;

    // The unit of the magnitudes comes from a sample, which spares a pass. Its largest element may be an outlier, so
    // the range ends at the second, and larger ones count as that.
    double largest = 0;
    UNROLL for (int run = 0; run < OWN; run++) {
        const Element x = reader.at(run * problem.k / OWN / members * members + member);
        UNROLL for (int part = 0; part < PARTS; part++) largest = fmax(largest, fabs(x.parts[part]));
    }
    of_members[0][row][member] = largest;
    __syncthreads();
    double second = largest = 0;
    UNROLL for (int i = 0; i < members; i++) {
        second = fmax(second, fmin(largest, of_members[0][row][i]));
        largest = fmax(largest, of_members[0][row][i]);
    }
    const double end = second > 0 ? second : largest, per_unit = end > LEAST_SQUARE ? 127.5 / end : 0;

    double square = 0;
    uint bits = 0;
    for (uint slice = reader.team; slice < panel.slices; slice += teams) {
        Element own[OWN];
        reader.read(own, slice);
        UNROLL for (int part = 0; part < PARTS; part++) {
            uint magnitudes[OWN];
            UNROLL for (int i = 0; i < OWN; i++) {
                const double x = own[i].parts[part];
                square = fma(x, x, square);
                bits |= __double2hiint(x) << 1 | __double2loint(x);
                magnitudes[i] = min(__double2uint_rz(fabs(x) * per_unit), 127u);
            }
            // The second plane of b has its parts exchanged, for the terms of the imaginary part.
            UNROLL for (int plane = 0; plane < PARTS; plane++) {
                const uint block = PARTS * slice + (part ^ (plane & reader.input));
                write_bytes(workspace + reader.place(block) + plane * plane_bytes(panel, reader.input), magnitudes);
            }
        }
    }
    // Only a row of zeros has the sum 0.
    of_members[1][row][member] = bits ? square + 0x1p-1000 : 0;
    __syncthreads();
    if (member > 0) return;
    square = 0;
    UNROLL for (int i = 0; i < members; i++) square += of_members[1][row][i];
    Note note = {0, square == 0 ? __int_as_float(0x7f800000) : -1};
    if (square >= LEAST_SQUARE && square <= MOST_SQUARE) {
        note.inverse_norm = rsqrt(square);
        note.share = per_unit > 0 ? __double2float_rz(note.inverse_norm / per_unit) : 0;
    }
    ledger->notes[note_of(panel, reader.input, reader.matrix, reader.row)] = note;
}

// An integer of up to 83 bits.
struct Whole {
    uint low, middle;
    int top;

    // The one nearest to `x * scale`. Adding a large number leaves an integer in the last places of a double.
    INLINE void round(const double x, const double scale) {
        const double coarse = fma(x, scale, 0x1.8p84), fine = fma(x, scale, 0x1.8p84 - coarse) + 0x1.8p52;
        const int borrow = __double2hiint(fine) - __double2hiint(0x1.8p52);
        const int64 high = __double_as_longlong(coarse) - __double_as_longlong(0x1.8p84) + borrow;
        low = __double2loint(fine), middle = high, top = high >> 32;
    }

    INLINE int weigh(const Modulus &modulus, const int part, const int start) const {
        return weighted(low, modulus.bytes[part][0], weighted(middle, modulus.bytes[part][1], top * modulus.top[part] + start));
    }
};

KERNEL(THREADS, 4 - PARTS) residues_split(const Element *RESTRICT a, const Element *RESTRICT b, const __grid_constant__ Problem problem,
                                          const Ledger *RESTRICT ledger, char *RESTRICT workspace, const __grid_constant__ Panel panel) {
    AWAIT_EARLIER_LAUNCH();
    if (ledger->is_plain) return;
    uint slice;
    const Reader<THREADS / 8> reader(a, b, problem, panel, panel.slices, slice);
    const uint count = ledger->count;
    Element own[OWN];
    reader.read(own, slice);
    const double scale = scale_of(ledger->notes[note_of(panel, reader.input, reader.matrix, reader.row)], BASES[count - FEWEST]);
    const double scales[2] = {scale, panel.conjugated >> reader.input & 1 ? -scale : scale};
    Whole wholes[PARTS][OWN];
    UNROLL for (int i = 0; i < PARTS * OWN; i++) wholes[i % PARTS][i / PARTS].round(own[i / PARTS].parts[i % PARTS], scales[i % PARTS]);

    char *to = workspace + reader.place(slice);
    const int64 pitch = plane_bytes(panel, reader.input);
#pragma unroll 1
    for (uint nth = 0; nth < count; nth++) {
        const Modulus modulus = MODULI[nth];
        uint residues[PARTS][OWN];
        UNROLL for (int i = 0; i < OWN; i++) {
            const int x = wholes[0][i].weigh(modulus, 0, modulus.start);
            const int y = PARTS == 2 ? wholes[PARTS - 1][i].weigh(modulus, PARTS - 1, 0) : 0;
            UNROLL for (int plane = 0; plane < PARTS; plane++) residues[plane][i] = reduced(plane ? x - y : x + y, modulus);
        }
        UNROLL for (int plane = 0; plane < PARTS; plane++, to += pitch) write_bytes(to, residues[plane]);
    }
}
