// Precedes every source. The driver tells at most the sizes of a kernel's parameters, so the compiler
// is made to spell them out: the mangled name of
// `crosskern_signature<decltype(crosskern_codes_of(&kernel))>` has one integer for each.
//
// Its bits are: 0 to 3, the place of the number type in signature.rs, from 1, or 15 for a tensor
// map; 4, it is `const`;
// 5, it is a vector of such numbers; from 8, the size of a value, or 0 for a pointer.
template <int Code> struct crosskern_is { static constexpr int value = Code; };
template <class> struct crosskern_type;
// A class with `imag()`, such as cuda::std::complex or thrust::complex, is a vector of its parts.
template <class T, class = void> struct crosskern_complex : crosskern_is<0> {};
template <class T> struct crosskern_complex<T, decltype(void(static_cast<T *>(nullptr)->imag()))>
    : crosskern_is<crosskern_type<decltype(static_cast<T *>(nullptr)->imag())>::value | 32> {};
template <class T> struct crosskern_type : crosskern_complex<T> {};
template <class T> struct crosskern_type<const T> : crosskern_is<crosskern_type<T>::value | 16> {};
template <class T> struct crosskern_type<volatile T> : crosskern_type<T> {};
template <class T> struct crosskern_type<const volatile T> : crosskern_type<const T> {};
template <class T> struct crosskern_element : crosskern_type<T> {};
template <class T, size_t N> struct crosskern_element<T[N]> : crosskern_element<T> {};

struct alignas(64) crosskern_tensor_map { unsigned long long opaque[16]; };
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
#define CROSSKERN_TYPE(T, code) template <> struct crosskern_type<T> : crosskern_is<code> {};
#define CROSSKERN_TYPES(T, V, code) CROSSKERN_TYPE(T, code) CROSSKERN_TYPE(V##2, code | 32) \
    CROSSKERN_TYPE(V##3, code | 32) CROSSKERN_TYPE(V##4, code | 32)
// CUDA 13 deprecates the vectors of four wide numbers.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444
CROSSKERN_TYPES(signed char, char, 1)
CROSSKERN_TYPES(short, short, 2)
CROSSKERN_TYPES(int, int, 3)
CROSSKERN_TYPES(long, long, (sizeof(long) == 8 ? 4 : 3))
CROSSKERN_TYPES(long long, longlong, 4)
CROSSKERN_TYPES(unsigned char, uchar, 5)
CROSSKERN_TYPES(unsigned short, ushort, 6)
CROSSKERN_TYPES(unsigned, uint, 7)
CROSSKERN_TYPES(unsigned long, ulong, (sizeof(long) == 8 ? 8 : 7))
CROSSKERN_TYPES(unsigned long long, ulonglong, 8)
CROSSKERN_TYPES(float, float, 11)
CROSSKERN_TYPES(double, double, 12)
#pragma nv_diagnostic pop
CROSSKERN_TYPE(char, (char(-1) > char(0) ? 5 : 1))
CROSSKERN_TYPE(bool, 5)
CROSSKERN_TYPE(crosskern_tensor_map, 15)
CROSSKERN_TYPE(__half, 9)
CROSSKERN_TYPE(__half2, 9 | 32)
CROSSKERN_TYPE(__nv_bfloat16, 10)
CROSSKERN_TYPE(__nv_bfloat162, 10 | 32)

template <class T> struct crosskern_code : crosskern_is<crosskern_type<T>::value + 256 * sizeof(T)> {};
template <class T> struct crosskern_code<T *> : crosskern_element<T> {};
template <class T> struct crosskern_code<T *__restrict__> : crosskern_element<T> {};
template <int...> struct crosskern_codes {};
template <class... T>
__device__ crosskern_codes<crosskern_code<T>::value...> crosskern_codes_of(void (*)(T...));
template <class> __global__ void crosskern_signature() {}
