// c = alpha * sum + beta * c, with each sum put together from its residues. c has any layout.
//
// A thread takes one word of each plane of residues, which is two columns of two rows. The weighted residues are added in limbs
// that no sum overflows, so the integer is exact until it is rounded, once. The workgroup has 256 threads.

// The number in `limbs`, less the nearest multiple of the basis's product.
INLINE double remainder_of(const double (&limbs)[LIMBS], const Basis &basis) {
    const double rough = fma(fma(limbs[3], LIMB, limbs[2]), LIMB, limbs[1]);
    const double multiple = fma(rough, LIMB * basis.inverse, 0x1.8p52) - 0x1.8p52;
    double value = fma(-multiple, basis.product[LIMBS - 1], limbs[LIMBS - 1]), rest = 0;
    UNROLL for (int nth = LIMBS - 2; nth >= 0; nth--) {
        const double limb = fma(-multiple, basis.product[nth], limbs[nth]), next = fma(value, LIMB, limb);
        rest = fma(rest, LIMB, fma(value, LIMB, -next) + limb);
        value = next;
    }
    return (value + rest) * (1 / UNIT);
}

INLINE double inverse_scale_of(const Note &note, const Basis &basis) {
    return __hiloint2double(0x7fe00000 - __double2hiint(scale_of(note, basis)), 0);
}

// Factors that are real leave a part that is not finite where it is.
INLINE double2 times(const double2 factor, const double2 x) {
    if (PARTS == 1 || factor.y == 0) return {factor.x * x.x, factor.x * x.y};
    return {factor.x * x.x - factor.y * x.y, factor.x * x.y + factor.y * x.x};
}

KERNEL(256, 4 - PARTS) residues_join(double *RESTRICT c, const __grid_constant__ Problem problem, const Ledger *RESTRICT ledger,
                             const char *RESTRICT workspace, const __grid_constant__ Panel panel, const double alpha_re,
                             const double beta_re, const double alpha_im, const double beta_im) {
    AWAIT_EARLIER_LAUNCH();
    if (ledger->is_plain) return;
    const uint count = ledger->count, word = threadIdx.x % 128, across = panel.rows[1] / 64, down = panel.rows[0] / 16;
    const uint matrix = blockIdx.x / across / down, top = blockIdx.x / across % down * 16;
    const uint left = blockIdx.x % across * 64 + threadIdx.x / 128 * 32;
    const uint row = top + word / 16, column = left + word % 4 * 8 + word / 4 % 4 * 2;
    const uint m = panel.first[0] + row, n = panel.first[1] + column;
    if (m >= problem.m || n >= problem.n) return;

    uint words[MOST][PARTS];
    UNROLL for (int i = 0; i < PARTS * MOST; i++) {
        if (i / PARTS < FEWEST || i / PARTS < count) words[i / PARTS][i % PARTS] = ((const uint *)(workspace + residues_of(panel, i, matrix, top, left)))[word];
    }
    const Basis &basis = BASES[count - FEWEST];
    const Note *rows = ledger->notes + note_of(panel, 0, matrix, row), *columns = ledger->notes + note_of(panel, 1, matrix, column);
    const double sign = panel.conjugated & 4 ? -1 : 1;
    const bool has_pair = n + 1 < problem.n, adds = beta_re != 0 || beta_im != 0;
    const int places[2] = {LOCATE(N, n).c, LOCATE(N, n + has_pair).c};
    c += PARTS * (problem.origin_c + LOCATE(BATCH, panel.first_matrix + matrix).c);
#pragma unroll 1
    for (int i = 0; i < 2 && m + 8 * i < problem.m; i++) {
        double limbs[2][PARTS][LIMBS] = {};
        UNROLL for (int nth = 0; nth < MOST; nth++) {
            if (nth >= FEWEST && nth >= count) break;
            UNROLL for (int j = 0; j < 2; j++) {
                const auto residue = [&](const int plane) { return __hiloint2double(0, __byte_perm(words[nth][plane], 0, 0x4440 + 2 * i + j)); };
                UNROLL for (int part = 0; part < PARTS; part++) {
                    const double x = PARTS == 1 ? residue(0) : part ? residue(0) - residue(PARTS - 1) : residue(0) + residue(PARTS - 1);
                    UNROLL for (int limb = 0; limb < LIMBS; limb++) limbs[j][part][limb] = fma(x, basis.weights[nth][part][limb], limbs[j][part][limb]);
                }
            }
        }
        double *const line = c + PARTS * (int64)LOCATE(M, m + 8 * i).c;
        const auto finished = [&](const int j) {
            const auto sum = [&](const int part) {
                return remainder_of(limbs[j][part], basis) * inverse_scale_of(rows[8 * i], basis) * inverse_scale_of(columns[j], basis);
            };
            double2 value = times({alpha_re, alpha_im}, {sum(0), PARTS == 2 ? sum(PARTS - 1) : 0});
            if (adds) {
                const double *old = line + PARTS * (int64)places[j];
                const double2 rest = times({beta_re, beta_im}, {old[0], sign * old[PARTS - 1]});
                value.x += rest.x, value.y += rest.y;
            }
            return double2{value.x, sign * value.y};
        };
        const double2 first = finished(0), second = finished(1);
        if (PARTS == 2) {
            ((double2 *)line)[places[0]] = first;
            if (has_pair) ((double2 *)line)[places[1]] = second;
        } else if (places[1] == places[0] + 1 && (uint64)(line + places[0]) % sizeof(double2) == 0) {
            *(double2 *)(line + places[0]) = {first.x, second.x};
        } else {
            line[places[0]] = first.x;
            if (has_pair) line[places[1]] = second.x;
        }
    }
}
