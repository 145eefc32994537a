// How each operand is stored. Kernels compute in `real`, and round once, to nearest even.
//
// Parameters: A_FORMAT, B_FORMAT and C_FORMAT (0 for `real`, 1 for f16, 2 for bf16).

typedef real stored_0;
typedef real4 stored4_0;
#define widen_0(x) (x)
#define widen4_0(x) (x)
#define narrow_0(x) (x)
#define narrow4_0(x) (x)

#if A_FORMAT || B_FORMAT || C_FORMAT
INLINE float widen_2(const unsigned short x) { return AS_FLOAT((uint)x << 16); }

INLINE unsigned short narrow_2(const float x) {
    const uint bits = AS_BITS(x);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define widen_1 from_f16
#define narrow_1 to_f16

#define IN_FOURS(format)                                                          \
    typedef unsigned short stored_##format;                                       \
    typedef ushort4 stored4_##format;                                             \
    INLINE real4 widen4_##format(const ushort4 v) {                               \
        return make4(widen_##format(v.x), widen_##format(v.y), widen_##format(v.z), \
                     widen_##format(v.w));                                        \
    }                                                                             \
    INLINE ushort4 narrow4_##format(const real4 v) {                              \
        ushort4 four;                                                             \
        four.x = narrow_##format(v.x), four.y = narrow_##format(v.y);             \
        four.z = narrow_##format(v.z), four.w = narrow_##format(v.w);             \
        return four;                                                              \
    }
IN_FOURS(1)
IN_FOURS(2)
#endif

#define JOINED(name, format) name##_##format
#define IN_FORMAT(name, format) JOINED(name, format)
// `stored`, `widen` or `narrow`, or one of them for fours, in the format of an operand.
#define OF_A(name) IN_FORMAT(name, A_FORMAT)
#define OF_B(name) IN_FORMAT(name, B_FORMAT)
#define OF_C(name) IN_FORMAT(name, C_FORMAT)
