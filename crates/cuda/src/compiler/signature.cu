// Precedes every source. The driver tells at most the sizes of a kernel's parameters, so the compiler
// is made to spell them out: the mangled name of
// `crosskern_signature<decltype(crosskern_sizes_of(&kernel))>` lists them, with 0 for a pointer.
template <class T> struct crosskern_size { static constexpr int value = sizeof(T); };
template <class T> struct crosskern_size<T *> { static constexpr int value = 0; };
template <class T> struct crosskern_size<T *__restrict__> { static constexpr int value = 0; };
template <int...> struct crosskern_sizes {};
template <class... T>
__device__ crosskern_sizes<crosskern_size<T>::value...> crosskern_sizes_of(void (*)(T...));
template <class> __global__ void crosskern_signature() {}
