/* What Cython cannot say: the widest vector of doubles that this build may use. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#if defined(__AVX512F__)
#include <immintrin.h>
#define WIDTH 8
#define X86(name) _mm512_##name##_pd
#define widen(values) _mm512_cvtps_pd(*(const narrow *)(values))
#define at_most(a, b) (uint32_t) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#elif defined(__AVX2__)
#include <immintrin.h>
#define WIDTH 4
#define X86(name) _mm256_##name##_pd
#define widen(values) _mm256_cvtps_pd(*(const narrow *)(values))
#define at_most(a, b) (uint32_t) _mm256_movemask_pd((vector)((a) <= (b)))
#else
#define WIDTH 2
#define widen(values) __builtin_convertvector(*(const narrow *)(values), vector)
#if defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) _mm_##name##_pd
#define at_most(a, b) (uint32_t) _mm_movemask_pd((vector)((a) <= (b)))
#else
#define at_most(a, b) (uint32_t)(((a)[0] <= (b)[0]) | ((a)[1] <= (b)[1]) << 1)
#endif
#endif

#define PARTS (16 / WIDTH)
typedef double vector __attribute__((vector_size(8 * WIDTH), aligned(8)));
typedef float narrow __attribute__((vector_size(4 * WIDTH), aligned(4)));
#define splat(value) ((double)(value) - (vector){0})
#define load(values) (*(const vector *)(values))
#define store(values, lanes) (*(vector *)(values) = (lanes))

#ifdef X86
#define larger X86(max)
#define smaller X86(min)
#else
static inline vector larger(vector a, vector b) {
    return (vector){a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]};
}
#define smaller(a, b) (-larger(-(a), -(b)))
#endif
