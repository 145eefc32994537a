#pragma OPENCL EXTENSION cl_khr_fp64 : enable

float2 times(float2 p, float2 q) { return (float2)(p.x * q.x - p.y * q.y, p.x * q.y + p.y * q.x); }
float2 conjugate(float2 p) { return (float2)(p.x, -p.y); }

// The values of `way` other than 0 plant faults.
kernel void gemm(int n, float2 alpha, global const float2 *a, global const float2 *b, float2 beta,
                 global float2 *c, int way) {
    int j = get_global_id(0), i = get_global_id(1);
    if (i >= n + (way == 14 || (way == 16 && alpha.y != 0)) || j >= n) return;
    float2 sum = 0;
    for (int k = 0; k < n - (way == 10) && i < n; k++) {
        float2 p = way == 3 ? a[k * n + i] : a[i * n + k], q = b[k * n + j];
        if (way == 1 || way == 3) p = conjugate(p);
        if (way == 2) q = conjugate(q);
        if (way == 13) p = as_float2(as_uint2(p) & 0xffffe000);
        float2 term = way == 4 ? p * q : times(p, q);
        if (way == 5) term.x += 2 * p.y * q.y;
        sum += term;
    }
    global float2 *to = way == 11 ? &c[j * n + i] : &c[i * n + j];
    float2 old = way == 9 ? conjugate(*to) : *to;
    float2 scaled = way == 12 ? old : times(beta, old);
    if (way == 15) scaled.y = 0;
    float2 result = times(way == 8 ? conjugate(alpha) : alpha, sum) + scaled;
    if (way == 7) result.y = to->y;
    *to = way == 6 ? result.yx : result;
}

// It takes each array for all its real parts, followed by all its imaginary ones.
kernel void planar(int n, global const float *a, global const float *b, global float *c) {
    int j = get_global_id(0), i = get_global_id(1), plane = n * n;
    if (i >= n || j >= n) return;
    float2 sum = 0;
    for (int p = i * n, q = j; q < plane; p++, q += n) {
        sum += times((float2)(a[p], a[plane + p]), (float2)(b[q], b[plane + q]));
    }
    c[i * n + j] = sum.x;
    c[plane + i * n + j] = sum.y;
}

typedef struct { float re, im; } number;

kernel void structs(int n, number a, global const number *x, global number *y) {
    int i = get_global_id(0);
    if (i >= n) return;
    y[i].re += a.re * x[i].re - a.im * x[i].im;
    y[i].im += a.re * x[i].im + a.im * x[i].re;
}

kernel void floats(int n, float alpha_re, float alpha_im, global const float *x, global float *y) {
    int i = get_global_id(0);
    if (i < n) vstore2(times((float2)(alpha_re, alpha_im), vload2(i, x)) + vload2(i, y), i, y);
}

kernel void pointed(int n, global const float2 *alpha, global const float2 *x, global float2 *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += times(*alpha, x[i]);
}

kernel void real_alpha(int n, float alpha, global const float2 *x, global float2 *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += alpha * x[i];
}

// The conjugate of each row of `in0` times that row of `in1`.
kernel void dots(int rows, int len, double2 alpha, global const double2 *in0, global const double2 *in1,
                 global double2 *out) {
    int i = get_global_id(0);
    if (i >= rows) return;
    double2 sum = 0;
    for (int at = i * len; at < (i + 1) * len; at++) {
        sum += in0[at].x * in1[at] + in0[at].y * (double2)(in1[at].y, -in1[at].x);
    }
    out[i] = alpha.x * sum + alpha.y * (double2)(-sum.y, sum.x);
}
