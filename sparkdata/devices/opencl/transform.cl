// The one pass from stored bytes to the user's array. OpenCL 1.2, without fp16 or fp64.
//
// BITS        the unsigned type as wide as a stored element
// STORED      defined to normalize: the type of the elements, for which half needs IS_HALF too
// BLENDS_...  UINT8 or FLOAT32, defined to weigh taps. Otherwise a resize copies its one tap
//
// An upload holds a side table, then the elements from `offset`, then a margin. So a run of
// elements can be read as one vector even where it hangs over either end.

#pragma OPENCL FP_CONTRACT OFF  // round as NumPy does

#define RUN 8  // elements for each work-item
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define BITS8 JOIN(BITS, 8)
#ifdef STORED
#define RESULT float
#else
#define RESULT BITS
#endif

// Built-in functions get 32 bytes at most. On AMD Zen 4, PoCL 3.0 links a library for AVX-512 to
// code for AVX2, which passes wider vectors in another way, and its compiler crashes.
#define IS_WIDE_ulong 1
#if JOIN(IS_WIDE_, BITS)
#define LOAD_RUN(place) ((ulong8)(vload4(0, place), vload4(1, place)))
#define STORE_RUN(run, place) (vstore4((run).lo, 0, place), vstore4((run).hi, 1, place))
#define TO_BITS(run) ((ulong8)(convert_ulong4((run).lo), convert_ulong4((run).hi)))
#else
#define LOAD_RUN(place) vload8(0, place)
#define STORE_RUN(run, place) vstore8(run, 0, place)
#define TO_BITS(run) JOIN(convert_, BITS8)(run)
#endif

typedef struct {
    int top, left, direction, first_row, end_row, first_column, end_column;
} viewport;

// As shuffles of 16 bytes. Shifts would compile to a vector bswap, which oclgrind gets wrong.
#define SWAP_uchar(run) (run)
#define SWAP_ushort(run) as_ushort8(as_uchar16(run).s1032547698badcfe)
#define SWAP_4(part) as_uint4(as_uchar16(part).s32107654ba98fedc)
#define SWAP_uint(run) ((uint8)(SWAP_4((run).lo), SWAP_4((run).hi)))
#define SWAP_2(part) as_ulong2(as_uchar16(part).s76543210fedcba98)
#define SWAP_ulong(run) \
    ((ulong8)(SWAP_2((run).s01), SWAP_2((run).s23), SWAP_2((run).s45), SWAP_2((run).s67)))

static BITS8 in_order(BITS8 bits, uint swap) { return swap ? JOIN(SWAP_, BITS)(bits) : bits; }

// Writes no more than `room` elements.
static void store(JOIN(RESULT, 8) run, global RESULT *target, ulong room) {
    if (room >= RUN) {
        STORE_RUN(run, target);
    } else {
        RESULT lanes[RUN];
        STORE_RUN(run, lanes);
        for (uint i = 0; i < room; i++) target[i] = lanes[i];
    }
}

#ifdef STORED
static float8 to_float(BITS8 bits) {
#ifdef IS_HALF
    return vload_half8(0, (const private half *)&bits);
#else
    return convert_float8(JOIN(JOIN(as_, STORED), 8)(bits));
#endif
}

// `table` has three rows of `channels` (the center, its remainder, the spread), then a margin.
#define SCALING global const float *restrict table, uint channels, float width, float start
#define ONE(place) (*(place))
#define EIGHT(place) vload8(0, place)
#define SCALE(run, READ, channel) \
    (((run) - READ(table + (channel)) - READ(table + channels + (channel))) \
     / READ(table + 2 * channels + (channel)) * width + start)

enum { NO_MASK, MASK_BY_STEP, MASK_BY_ELEMENT };

// Any array, as lines of `length` elements: an example's columns if `lines_each` is 0, or else the
// steps of one of its `lines_each` channels. The side table is its mask, as bytes.
kernel void normalize_lines(
    global const uchar *restrict upload, uint swap, ulong offset, global float *restrict target,
    ulong lines, ulong length, uint lines_each, uint mask, SCALING
) {
    ulong runs = (length + RUN - 1) / RUN, line = get_global_id(0) / runs;
    if (line >= lines) return;
    ulong x = (get_global_id(0) - line * runs) * RUN, place = line * length + x;
    ulong example = lines_each ? line / lines_each : line;

    global const BITS *source = (global const BITS *)(upload + offset);
    float8 run = to_float(in_order(LOAD_RUN(source + place), swap));
    if (channels == 1) run = SCALE(run, ONE, 0);
    else if (lines_each) run = SCALE(run, ONE, line - example * lines_each);
    else run = SCALE(run, EIGHT, x);
    if (mask != NO_MASK) {
        uchar8 kept = vload8(0, upload + (mask == MASK_BY_STEP ? example * length + x : place));
        run = select((float8)0, run, convert_int8(kept) != 0);
    }
    store(run, target + place, length - x);
}
#else
kernel void swap_in_place(global BITS *elements, ulong count) {
    ulong start = get_global_id(0) * (ulong)RUN;
    if (start + RUN <= count) {
        store(in_order(LOAD_RUN(elements + start), 1), elements + start, RUN);
    } else {
        for (ulong i = start; i < count; i++) elements[i] = in_order((BITS8)elements[i], 1).s0;
    }
}
#endif

// Images [N, planes, rows, columns]. The side table holds their viewports. Each image has
// `groups_each` work-groups, and a work-item takes the same run from every plane.
kernel void transform_images(
    global const uchar *restrict upload, uint swap, ulong offset, global RESULT *restrict target,
    uint groups_each, uint planes, uint source_rows, uint source_columns, uint rows, uint columns
#ifdef STORED
    , SCALING
#endif
) {
    uint group = get_group_id(0), example = group / groups_each, runs = (columns + RUN - 1) / RUN;
    uint item = (group - example * groups_each) * get_local_size(0) + get_local_id(0);
    int y = item / runs, x = (item - y * runs) * RUN;
    if (y >= (int)rows) return;

    viewport view = ((global const viewport *)upload)[example];
    int end = y >= view.first_row && y < view.end_row ? view.end_column : 0;
    int8 xs = x + (int8)(0, 1, 2, 3, 4, 5, 6, 7);
    BITS8 inside = TO_BITS((xs >= view.first_column) & (xs < end));
    bool is_all_padding = max(x, view.first_column) >= min(x + RUN, end);
    int left = view.left + (view.direction > 0 ? x : -x - (RUN - 1));

    ulong source_size = (ulong)source_rows * source_columns, size = (ulong)rows * columns;
    global const BITS *source = (global const BITS *)(upload + offset);
    source += example * (planes * source_size);
    source += is_all_padding ? 0 : (long)(view.top + y) * source_columns + left;
    target += example * (planes * size) + (ulong)y * columns + x;
    for (uint plane = 0; plane < planes; plane++, source += source_size, target += size) {
        BITS8 bits = LOAD_RUN(source);
        bits = in_order((view.direction > 0 ? bits : bits.s76543210) & inside, swap);
#ifdef STORED
        store(SCALE(to_float(bits), ONE, channels == 1 ? 0 : plane), target, columns - x);
#else
        store(bits, target, columns - x);
#endif
    }
}

#define POSITION(tap) ((tap) >> 9)
#define WEIGHT(tap) ((tap) & 511)  // in 256ths

static BITS sample(
    global const BITS *plane, uint width, uint swap, global const int *ys, global const int *xs,
    uint taps
) {
#if defined(BLENDS_UINT8) || defined(BLENDS_FLOAT32)
    float sum = 0;  // down each column, and then across them, to round as NumPy does
    for (uint j = 0; j < taps; j++) {
        if (!WEIGHT(xs[j])) continue;
        float part = 0;
        for (uint i = 0; i < taps; i++) {
            BITS stored = plane[(ulong)POSITION(ys[i]) * width + POSITION(xs[j])];
#ifdef BLENDS_UINT8
            float value = stored;
#else
            float value = as_float(in_order((BITS8)stored, swap).s0);
#endif
            if (WEIGHT(ys[i])) part += value * (WEIGHT(ys[i]) * 0x1p-8f);
        }
        sum += part * (WEIGHT(xs[j]) * 0x1p-8f);
    }
#ifdef BLENDS_UINT8
    return (BITS)(sum + 0.5f);
#else
    return as_uint(sum);
#endif
#else
    BITS stored = plane[(ulong)POSITION(*ys) * width + POSITION(*xs)];
    return WEIGHT(*ys) && WEIGHT(*xs) ? in_order((BITS8)stored, swap).s0 : 0;
#endif
}

// As transform_images, for moves of which one resizes. For each example, the side table holds the
// `taps` of every row of the result, and then those of every column.
kernel void resample_images(
    global const uchar *restrict upload, uint swap, ulong offset, global RESULT *restrict target,
    uint groups_each, uint planes, uint source_rows, uint source_columns, uint rows, uint columns,
    uint taps
#ifdef STORED
    , SCALING
#endif
) {
    uint group = get_group_id(0), example = group / groups_each, runs = (columns + RUN - 1) / RUN;
    uint item = (group - example * groups_each) * get_local_size(0) + get_local_id(0);
    uint y = item / runs, x = (item - y * runs) * RUN;
    if (y >= rows) return;

    global const int *view = (global const int *)upload + (ulong)example * (rows + columns) * taps;
    ulong source_size = (ulong)source_rows * source_columns, size = (ulong)rows * columns;
    global const BITS *source = (global const BITS *)(upload + offset);
    source += example * (planes * source_size);
    target += example * (planes * size) + (ulong)y * columns + x;
    for (uint plane = 0; plane < planes; plane++, source += source_size, target += size) {
        BITS lanes[RUN];
        for (uint i = 0; i < RUN; i++) {
            global const int *xs = view + (rows + min(x + i, columns - 1)) * taps;
            lanes[i] = sample(source, source_columns, swap, view + y * taps, xs, taps);
        }
        BITS8 bits = LOAD_RUN(lanes);
#ifdef STORED
        store(SCALE(to_float(bits), ONE, channels == 1 ? 0 : plane), target, columns - x);
#else
        store(bits, target, columns - x);
#endif
    }
}
