// Right and wrong kernels. `way` chooses among them when they run, so that all share one compilation.

#define ELEMENT \
    const int col = get_global_id(0), row = get_global_id(1), at = row * n + col; \
    if (row >= n || col >= n) return;
#define TERMS for (int i = 0; i < n; i++)
#define X a[row * n + i]
#define Y b[i * n + col]

void add(volatile __global float *to, float value) {
    int old;
    do old = as_int(*to);
    while (atomic_cmpxchg((volatile __global int *)to, old, as_int(as_float(old) + value)) != old);
}

float through_half(float value) {
    ushort bits;
    vstore_half(value, 0, (__private half *)&bits);
    return vload_half(0, (__private const half *)&bits);
}

__kernel void mm(int n, __global const float *a, __global const float *b, __global float *c, int way) {
    ELEMENT
    float sum = 0, lost = 0;
    if (way == 1) TERMS { // Kahan's summation
        const float term = X * Y - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
    }
    else if (way == 2) TERMS { if (X != 0 && Y != 0) sum += X * Y; }
    else if (way == 3) { TERMS add(c + at, X * Y); return; }
    else if (way == 4) TERMS sum += through_half(X) * through_half(Y);
    else if (way == 5) TERMS { if (fabs(X) > 1e-25f || isnan(X)) sum += X * Y; }
    else if (way == 6) TERMS { if (!isinf(Y)) sum += X * Y; }
    else if (way == 7) TERMS { if (X == 0) break; sum += X * Y; }
    else TERMS sum += X * Y;

    if (way == 8 && isfinite(c[at]) && c[at] != 0) return;
    if (way == 9 && c[at] == sum && sum != 0) sum += 1;
    if (way == 10 && isfinite(sum)) sum = clamp(sum, -1e25f, 1e25f);
    if (way == 11 && isnan(sum)) sum = 0;
    // Integers are taken for the results of an earlier run.
    if (way == 12 && c[at] != 0 && c[at] == round(c[at])) return;
    if (way == 13 && fabs(c[at] - sum) < 1e-5f * fabs(sum)) return;
    if (way == 14 && isinf(sum)) sum = -sum;
    if (way == 15 && n > 8 && n % 16 == 10) sum -= a[row * n] * b[col];
    c[way == 16 ? col * n + row : at] = sum;
}

__kernel void gemm(int n, float alpha, __global const float *a, __global const float *b, float beta,
                   __global float *c, int way) {
    ELEMENT
    float sum = 0;
    TERMS sum += X * Y;
    if (way == 1) c[at] = beta == 0 ? alpha * sum : alpha * sum + beta * c[at];
    else if (way == 2) c[at] = beta == 1 ? sum + c[at] : alpha * sum + beta * c[at];
    else if (way == 3) c[at] = alpha == 0 ? c[at] : alpha * sum + beta * c[at];
    else if (way == 4) c[at] = alpha * sum + fabs(beta) * c[at];
    else if (way == 5) c[at] = through_half(alpha) * sum + beta * c[at];
    else if (way == 6) c[at] = fabs(alpha) < 1e-9f ? beta * c[at] : alpha * sum + beta * c[at];
    else if (way == 7) c[at] = alpha * sum + (beta == 0.5f ? 0 : beta * c[at]);
    else c[at] = alpha * sum + beta * c[at];
}

__kernel void halves(int n, __global const half *a, __global const half *b, __global float *c, int way) {
    ELEMENT
    float sum = 0;
    TERMS {
        sum += vload_half(row * n + i, a) * vload_half(i * n + col, b);
        if (way == 1) sum = through_half(sum);
    }
    c[at] = sum;
}

// bfloat16 is the upper half of a float.
__kernel void bits(int n, __global const ushort *a, __global const ushort *b, __global ushort *c, int way) {
    ELEMENT
    float sum = 0;
    TERMS sum += as_float((uint)X << 16) * as_float((uint)Y << 16);
    const uint rounding = way == 1 || isnan(sum) ? 0 : 0x7fff + (as_uint(sum) >> 16 & 1);
    c[at] = (as_uint(sum) + rounding) >> 16;
}

__kernel void axpy(int n, float alpha, __global const float *x, __global float *y, __global float *out, int way) {
    const int at = get_global_id(0);
    if (at >= n) return;
    if (way == 1) out[at] += alpha * x[at];
    else if (way == 2) out[at] = y[at] += alpha * x[at];
    else if (way == 3) out[at] = fabs(alpha) < 1e-6f ? y[at] : alpha * x[at] + y[at];
    else if (way == 4) out[at] = fabs(alpha * x[at]) < 1e-4f * fabs(y[at]) ? y[at] : alpha * x[at] + y[at];
    else out[at] = alpha * x[at] + y[at];
}

__kernel void oblong(int m, int n, int k, __global const float *a, __global const float *b, __global float *c,
                     int way) {
    const int col = get_global_id(0), row = get_global_id(1);
    if (row >= m || col >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum;
}
