/* A pass of returns.h over rows, in vectors of BYTES bytes, which hold doubles if WIDE is 1.
 *
 * returns.h includes this for each pair of those. No operations are fused, so all give the same bits. */

#if WIDE
#define real double
#define integer uint64_t
#define SUFFIX pd
#else
#define real float
#define integer uint32_t
#define SUFFIX ps
#endif
#define LANE_COUNT (BYTES / (WIDE ? 8 : 4))
#define OF_WIDTH(name) JOINED(name, real, BYTES)
#define Vector OF_WIDTH(vector)
#define Mask OF_WIDTH(mask)
#define ALL(x) ((real)(x) - (Vector){0})

typedef real Vector __attribute__((vector_size(BYTES)));
typedef integer Mask __attribute__((vector_size(BYTES)));

#define CHOOSE(first, a, b) ((Vector)(((first) & (Mask)(a)) | (~(first) & (Mask)(b))))
#define KEEP(mask, v) ((Vector)((mask) & (Mask)(v)))

/* In AT_MOST and AT_LEAST, a NaN in `v` stays. */
#if BYTES == 64
#define WIDTH_TARGET FASTRL_TARGET_AVX512
#define INTRINSIC(name) JOINED(_mm512, name, SUFFIX)
#define WIDENED(bytes) (WIDE ? _mm512_cvtepu8_epi64(bytes) : _mm512_cvtepu8_epi32(bytes))
#elif BYTES == 32
#define WIDTH_TARGET FASTRL_TARGET_AVX2
#define INTRINSIC(name) JOINED(_mm256, name, SUFFIX)
#define WIDENED(bytes) (WIDE ? _mm256_cvtepu8_epi64(bytes) : _mm256_cvtepu8_epi32(bytes))
#else
#define WIDTH_TARGET
#define INTRINSIC(name) JOINED(_mm, name, SUFFIX)
#endif
#if !defined(FASTRL_X86)
#define AT_MOST(limit, v) CHOOSE((Mask)((v) > (limit)), limit, v)
#define AT_LEAST(limit, v) CHOOSE((Mask)((v) < (limit)), limit, v)
#else
#define AT_MOST INTRINSIC(min)
#define AT_LEAST INTRINSIC(max)
#endif

/* The lanes whose flag is 0. `lanes` is 1 or all of them, here and below. */
WIDTH_TARGET FASTRL_INLINE Mask OF_WIDTH(unset)(const uint8_t *flags, int lanes) {
#if BYTES > 16
    __m128i bytes = {0};
    if (lanes == 16) bytes = _mm_loadu_si128((const __m128i *)flags);
    else bytes = lanes == 8 ? _mm_loadl_epi64((const __m128i *)flags) : _mm_loadu_si32(flags);
    return (Mask)((Mask)WIDENED(bytes) == 0);
#else
    typedef uint8_t Bytes __attribute__((vector_size(16)));
    const Bytes bytes = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
    const Bytes lane = (Bytes){0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3} >> WIDE;
    int32_t word = 0;
    memcpy(&word, flags, lanes);
    return (Mask)((word & (QuadMask)(bytes == lane)) == 0);
#endif
}

WIDTH_TARGET FASTRL_INLINE Vector OF_WIDTH(load)(const void *array, intptr_t at, int lanes) {
    Vector v = {((const real *)array)[at]};
    if (lanes > 1) memcpy(&v, (const real *)array + at, BYTES);
    return v;
}

WIDTH_TARGET FASTRL_INLINE void OF_WIDTH(store)(void *array, intptr_t at, int lanes, Vector v) {
    if (lanes > 1) memcpy((real *)array + at, &v, BYTES);
    else ((real *)array)[at] = v[0];
}

/* The exponentials of `count` numbers, into an array with room for whole groups.
 *
 * With x / ln 2 = n + t, e^x is 2^(n - 1) times a polynomial for 2^(t + 1). It errs by a few roundings of
 * itself and of x. It is 1 at 0, and 0 where it would be nearly subnormal. Each line is done for a group of
 * vectors, to hide its latency. */
#define EACH _Pragma("GCC unroll 4") for (int k = 0; k < GROUP; k++)
WIDTH_TARGET static void OF_WIDTH(exps)(const void *logs, intptr_t count, void *out) {
    enum { GROUP = 4 };
    const real shift = WIDE ? 0x1.8p52 + 1022 : 0x1.8p23 + 126;
    /* For doubles the series of 2 e^(t ln 2), and for floats the best fit of degree 5, within 1e-7. */
    static const double series[] = {
#if WIDE
        2. / 479001600, 2. / 39916800, 2. / 3628800, 2. / 362880, 2. / 40320, 2. / 5040, 2. / 720, 2. / 120,
        2. / 24, 2. / 6, 1, 2, 2
#else
        0.00265294, 0.0193430686, 0.11101468, 0.480444835, 1.38629395, 2
#endif
    };
    for (intptr_t at = 0; at < count; at += GROUP * LANE_COUNT) {
        const real *from = (const real *)logs + at;
        if (count - at < GROUP * LANE_COUNT)
            from = memcpy(memset((real *)out + at, 0, GROUP * BYTES), from, (count - at) * sizeof(real));
        Vector t[GROUP], shifted[GROUP], sum[GROUP];
        EACH t[k] = OF_WIDTH(load)(from, k * LANE_COUNT, LANE_COUNT) * (real)(1 / M_LN2);
        EACH t[k] = AT_MOST(ALL(WIDE ? 1025 : 129), AT_LEAST(ALL(WIDE ? -1022 : -126), t[k]));
        EACH shifted[k] = t[k] + shift;
        EACH t[k] = (t[k] - (shifted[k] - shift)) * (real)(WIDE ? M_LN2 : 1);
        EACH sum[k] = ALL(series[0]);
        for (size_t term = 1; term < sizeof series / sizeof *series; term++)
            EACH sum[k] = sum[k] * t[k] + (real)series[term];
        EACH sum[k] *= (Vector)((Mask)shifted[k] << (WIDE ? 52 : 23));
        EACH OF_WIDTH(store)(out, at + k * LANE_COUNT, LANE_COUNT, sum[k]);
    }
}

#define LOAD(array, at) OF_WIDTH(load)(array, at, lanes)
#define STORE(array, v) OF_WIDTH(store)(array, at, lanes, v)

/* The elements from `at` on. `next` has the values of the states that they led to. */
WIDTH_TARGET FASTRL_INLINE void OF_WIDTH(step)(const Recurrence *job, int kind, int options, int lanes,
                                               intptr_t at, const real *next, const real *ratios) {
    Vector gamma = ALL(job->gamma), decay = ALL(job->gamma * job->lam);
    if (options & VARIES) gamma = LOAD(job->gammas, at), decay = gamma * LOAD(job->lams, at);
    const intptr_t later = at + job->envs;
    const Mask alive = OF_WIDTH(unset)(job->terminated + at, lanes);
    Mask linked = alive;
    Vector future = gamma * LOAD(next, 0);
    if (kind == GAE && options & CHAINED) future += decay * LOAD(job->advantages, later);
    if (options & TRUNCATES) {
        const Mask whole = OF_WIDTH(unset)(job->truncated + at, lanes);
        linked &= whole;
        if (kind != RETRACE) future = CHOOSE(whole, future, gamma * LOAD(job->final_values, at));
    }
    Vector target = LOAD(job->rewards, at) + KEEP(alive, future), carried = {0};
    const Vector error = target - LOAD(job->values, at);
    if (kind != GAE && options & CHAINED)
        carried = decay * (LOAD(job->returns, later) - LOAD(job->values, later));
    if (kind == GAE && !(options & NO_ADVANTAGES)) STORE(job->advantages, error);
    if (kind == VTRACE) {
        const Vector ratio = LOAD(ratios, 0), rho = AT_MOST(ALL(job->rho_clip), ratio);
        STORE(job->advantages, rho * (error + KEEP(linked, carried)));
        /* Not value + rho * error, which on-policy would lose a small target in a state of large value. */
        target += (rho - 1) * error;
        if (options & CHAINED) target += KEEP(linked, AT_MOST(ALL(job->c_clip), ratio) * carried);
    }
    if (kind == RETRACE && options & CHAINED)
        target += KEEP(linked, AT_MOST(ALL(1), LOAD(ratios, 0)) * carried);
    if (!(options & NO_RETURNS)) STORE(job->returns, target);
}

#define STEP() OF_WIDTH(step)(&job, kind, options, lanes, start + i, next + i, kind == GAE ? 0 : ratios + i)
#define FETCH(array) __builtin_prefetch((void *)((uintptr_t)(array) + (start + i) * sizeof(real) - BEHIND))

/* From the end, without regard to rows. The first vector overlaps the one after it. */
WIDTH_TARGET FASTRL_INLINE void OF_WIDTH(steps)(const Recurrence *given, int kind, int options, int lanes,
                                                intptr_t start, intptr_t stop, const real *ratios) {
    const Recurrence job = *given; /* which the stores cannot change */
    const intptr_t last_row = (job.steps - 1) * job.envs;
    const real *next = kind == RETRACE    ? (const real *)job.next_values + start
                       : start >= last_row ? (const real *)job.next_values + (start - last_row)
                                           : (const real *)job.values + (start + job.envs);
    const int per_line = 64 / BYTES;
    intptr_t i = stop - start - lanes;
    while (lanes > 1 && i > per_line * lanes) {
        if (!(options & (NO_ADVANTAGES | NO_RETURNS))) {
            FETCH(job.rewards), FETCH(job.values), FETCH(job.returns);
            FETCH(kind == RETRACE ? job.next_values : job.advantages);
            if (kind != GAE) FETCH((uintptr_t)job.log_ratios - RATIO_BLOCK * sizeof(real));
        }
        for (int k = 0; k < per_line; k++, i -= lanes) STEP();
    }
    for (; i > 0; i -= lanes) STEP();
    i = 0, STEP();
}

/* The commonest options get loops of their own, without branches. */
#define STEPS(kind, options, lanes) OF_WIDTH(steps)(job, kind, options, lanes, start, stop, ratios)
#define OF_KIND(kind)                                                                   \
    (BYTES == 16 && apart < LANE_COUNT  ? STEPS(kind, options, 1)                       \
     : options == CHAINED               ? STEPS(kind, CHAINED, LANE_COUNT)              \
     : options == (CHAINED | TRUNCATES) ? STEPS(kind, CHAINED | TRUNCATES, LANE_COUNT)  \
                                        : STEPS(kind, options, LANE_COUNT))

WIDTH_TARGET static void OF_WIDTH(pass)(const Recurrence *job, int options, intptr_t start, intptr_t stop,
                                        intptr_t apart, const void *ratios) {
    if (apart >= LANE_COUNT && options == NO_RETURNS) STEPS(GAE, NO_RETURNS, LANE_COUNT);
    else if (apart >= LANE_COUNT && options == (CHAINED | NO_ADVANTAGES))
        STEPS(GAE, CHAINED | NO_ADVANTAGES, LANE_COUNT);
    else job->kind == GAE ? OF_KIND(GAE) : job->kind == VTRACE ? OF_KIND(VTRACE) : OF_KIND(RETRACE);
}

#undef real
#undef integer
#undef SUFFIX
#undef WIDTH_TARGET
#undef INTRINSIC
#undef WIDENED
#undef WIDE
