/* What Cython cannot say: the widest vectors that this build may use. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#if defined(__AVX512F__)
#define WIDTH 8
#define X86(name) _mm512_##name
#define AT_MOST(type, a, b) (uint32_t) _mm512_cmp_##type##_mask(a, b, _CMP_LE_OQ)
#elif defined(__AVX2__)
#define WIDTH 4
#define X86(name) _mm256_##name
#define AT_MOST(type, a, b) (uint32_t) X86(movemask_##type)(X86(cmp_##type)(a, b, _CMP_LE_OQ))
#elif defined(__SSE2__)
#define WIDTH 2
#define X86(name) _mm_##name
#define AT_MOST(type, a, b) (uint32_t) X86(movemask_##type)(X86(cmple_##type)(a, b))
#else
#define WIDTH 2
#endif

#define PARTS (16 / WIDTH)
#define FLOATS (2 * WIDTH)
#define FLOAT_PARTS (16 / FLOATS)
typedef double vector __attribute__((vector_size(8 * WIDTH), aligned(8)));
typedef float floats __attribute__((vector_size(8 * WIDTH), aligned(4), may_alias));
typedef float half_floats __attribute__((vector_size(4 * WIDTH), aligned(4)));
typedef int ints __attribute__((vector_size(8 * WIDTH)));
typedef long long longs __attribute__((vector_size(8 * WIDTH)));
typedef unsigned unsigneds __attribute__((vector_size(8 * WIDTH)));

#define PICK(type, test, a, b) (type)(((ints)(test) & (ints)(a)) | (~(ints)(test) & (ints)(b)))
#define splat(value) ((double)(value) - (vector){0})
#define splat_floats(value) ((float)(value) - (floats){0})
#define load(values) (*(const vector *)(values))
#define load_floats(values) (*(const floats *)(values))
#define store(values, lanes) (*(vector *)(values) = (lanes))
#define store_floats(values, lanes) (*(floats *)(values) = (lanes))
#define splat_ints(value) ((int)(value) + (ints){0})
#define load_ints(values) ((ints)load_floats(values))
#define store_ints(values, lanes) store_floats(values, (floats)(lanes))
#define is_zero(a) ((a) == 0)
#define differ(values, one) \
    floats_at_most(__builtin_convertvector(load_ints(values) != (one), floats), splat_floats(-1))
#define magnitude(a) ((floats)((ints)(a) & 0x7fffffff))

#if WIDTH > 2
#define widen(values) X86(cvtps_pd)(*(const half_floats *)(values))
#define add_square(total, gap) X86(fmadd_ps)(gap, gap, total)
#define lower_unsigned(a, b) (ints) X86(min_epu32)((longs)(a), (longs)(b))
#else
#define lower_unsigned(a, b) PICK(ints, (unsigneds)(a) < (unsigneds)(b), a, b)
#define widen(values) __builtin_convertvector(*(const half_floats *)(values), vector)
#define add_square(total, gap) ((total) + (gap) * (gap))
#endif

#ifdef X86
#include <immintrin.h>
#define larger X86(max_pd)
#define smaller X86(min_pd)
#define larger_floats X86(max_ps)
#define smaller_floats X86(min_ps)
#define at_most(a, b) AT_MOST(pd, a, b)
#define floats_at_most(a, b) AT_MOST(ps, a, b)
#else
#define larger(a, b) PICK(vector, (a) > (b), a, b)
#define smaller(a, b) PICK(vector, (a) < (b), a, b)
#define larger_floats(a, b) PICK(floats, (a) > (b), a, b)
#define smaller_floats(a, b) PICK(floats, (a) < (b), a, b)
#define LANE(a, b, i) ((uint32_t)((a)[i] <= (b)[i]) << i)
#define at_most(a, b) (LANE(a, b, 0) | LANE(a, b, 1))
#define floats_at_most(a, b) (at_most(a, b) | LANE(a, b, 2) | LANE(a, b, 3))
#endif

#define HALF(values, origin) __builtin_convertvector(load(values) - splat(origin), half_floats)
#if WIDTH == 8
#define narrow(v, origin) _mm512_insertf32x8(_mm512_castps256_ps512(HALF(v, origin)), HALF(v + 8, origin), 1)
#define count_at_most(total, a, b) \
    (ints) _mm512_mask_sub_epi32((__m512i)(total), floats_at_most(a, b), (__m512i)(total), _mm512_set1_epi32(-1))
#define ALL(first) (__m512i)(first + (ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#define compress(items, first, mask) \
    _mm512_storeu_si512(items, _mm512_mask_compress_epi32(ALL(first), mask, ALL(first)))
#else
#if WIDTH == 4
#define narrow(v, origin) _mm256_set_m128(HALF(v + 4, origin), HALF(v, origin))
#else
#define narrow(v, origin) ((floats){(v)[0] - origin, (v)[1] - origin, (v)[2] - origin, (v)[3] - origin})
#endif
#define count_at_most(total, a, b) ((total) - ((a) <= (b)))
#define compress(items, first, mask)
#endif
