// How each operand of a hand-written kernel is stored. They compute in `real`, and round once, to
// nearest even.
//
// Parameters: A_FORMAT, B_FORMAT and C_FORMAT (0 for `real`, 1 for f16, 2 for bf16); EPILOGUE (printed
// code follows the sum); READS_OUTPUT (that code reads the output's buffer).

typedef real stored_0;
typedef real4 stored4_0;
#define widen_0(x) (x)
#define widen4_0(x) (x)
#define narrow_0(x) (x)
#define narrow4_0(x) (x)

#if A_FORMAT || B_FORMAT || C_FORMAT
#define widen_1 widen_f16
#define narrow_1 narrow_f16
#define widen_2 widen_bf16
#define narrow_2 narrow_bf16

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

#if !EPILOGUE
#define EPILOGUE_PARAMETERS
#endif

#if READS_OUTPUT
#undef RESTRICT
#define RESTRICT
#endif
