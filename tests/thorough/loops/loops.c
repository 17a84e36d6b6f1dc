/* Loops of the kinds that test a vectoriser. Each marks the body of its busiest loop with TRIP. */
#include "loops.h"

#ifdef COUNT_TRIPS
#define TRIP trips++
#else
#define TRIP (void)0
#endif
#pragma clang diagnostic ignored "-Wunused-parameter"
#define LOOP(name) void name(PARAMETERS(restrict))
#define LOOP_THAT_MAY_OVERLAP(name) void name(PARAMETERS())
#define EACH(i, first, end) for (int i = first; i < end; i++)

/* Independent iterations. */
LOOP(plain) { EACH(i, 0, N) TRIP, a[i] = b[i] + c[i]; }
LOOP_THAT_MAY_OVERLAP(guarded) { EACH(i, 0, N) TRIP, a[i] += b[i] * c[i]; }
LOOP_THAT_MAY_OVERLAP(bound_at_run_time) { EACH(i, 0, n) TRIP, a[i] = b[i] - c[i]; }
LOOP(odd_length) { EACH(i, 0, N + 5) TRIP, a[i] = b[i] * 3; }
LOOP(backwards) { for (int i = N - 1; i >= 0; i--) TRIP, a[i] = b[i] + 2; }
LOOP(mirrored) { EACH(i, 0, N) TRIP, a[i] = b[N - i] * c[i]; }
LOOP(polynomial) { EACH(i, 0, N) TRIP, a[i] = ((b[i] * 2 + 3) * b[i] + 5) * b[i] + 7; }
LOOP(two_results) { EACH(i, 0, N) TRIP, a[i] = c[i] + 1, b[i] = c[i] * c[i]; }
LOOP(from_the_index) { EACH(i, 0, N) TRIP, a[i] = (float)i * b[i]; }
LOOP(fill) { EACH(i, 0, N) TRIP, a[i] = 2.5f; }
LOOP(exchange) { EACH(i, 0, N) { TRIP; float kept = a[i]; a[i] = b[i]; b[i] = kept; } }
LOOP(quotient) { EACH(i, 0, N) TRIP, a[i] = b[i] / c[i]; }
LOOP(root) { EACH(i, 0, N) TRIP, a[i] = __builtin_sqrtf(__builtin_fabsf(b[i])); }
LOOP(by_pointers) { for (float *end = a + N; a != end;) TRIP, *a++ = *b++ * *c++; }

/* Strides. */
LOOP(every_other) { for (int i = 0; i < 2 * N; i += 2) TRIP, a[i] = b[i] + 1; }
LOOP(spread) { EACH(i, 0, N) TRIP, a[3 * i] = b[i] * c[i]; }
LOOP(thinned) { EACH(i, 0, N) TRIP, a[i] = b[2 * i] + c[i]; }
LOOP(pairs) { EACH(i, 0, N) TRIP, a[i] = b[2 * i] * b[2 * i + 1]; }
LOOP(odd_from_even) { EACH(i, 0, N) TRIP, a[2 * i + 1] = a[2 * i] + b[2 * i]; }
LOOP(stride_at_run_time) { long step = order[N]; EACH(i, 0, N) TRIP, a[i * step] += b[i * step]; }
LOOP(sum_of_every_other) { int s = 0; EACH(i, 0, N) TRIP, s += whole[2 * i]; *order = s; }
LOOP(second_counter) { int j = 1; EACH(i, 0, N) TRIP, a[j] = b[i] - c[j], j += 2; }

/* Dependences. */
LOOP(running_sum) { EACH(i, 1, N + 1) TRIP, a[i] = a[i - 1] + b[i]; }
LOOP(recurrence_that_divides) { EACH(i, 1, N) TRIP, a[i] = b[i] / (a[i - 1] + 3); }
LOOP(four_behind) { EACH(i, 4, N + 4) TRIP, a[i] = a[i - 4] * b[i]; }
LOOP(two_behind) { EACH(i, 2, N + 2) TRIP, a[i] = a[i - 2] - b[i]; }
LOOP(one_ahead) { EACH(i, 0, N) TRIP, a[i] = a[i + 1] + b[i]; }
LOOP(from_the_middle) { EACH(i, 0, N) TRIP, a[i] = a[N / 2] + b[i]; }
LOOP(crossed) { EACH(i, 1, N) TRIP, a[i] = b[i - 1] * c[i], b[i] = a[i] + c[i + 1]; }
LOOP(last_value) { float t = 0; EACH(i, 0, N) TRIP, a[i] = b[i] + t, t = b[i]; }
LOOP(stencil) { EACH(i, 1, N + 1) TRIP, a[i] = b[i - 1] + 2 * b[i] + b[i + 1]; }
LOOP(no_array) { float x = *b; EACH(i, 0, N) TRIP, x = x * 0.5f + 1; *a = x; }

/* Reductions and searches. */
LOOP(sum) { float s = 0; EACH(i, 0, N) TRIP, s += b[i]; *a = s; }
LOOP(inner_product) { float s = 0; EACH(i, 0, N) TRIP, s += b[i] * c[i]; *a = s; }
LOOP(sum_of_positives) { float s = 0; EACH(i, 0, N) { TRIP; if (b[i] > 0) s += b[i]; } *a = s; }
LOOP(largest) { float m = *b; EACH(i, 1, N + 1) { TRIP; if (b[i] > m) m = b[i]; } *a = m; }
LOOP(place_of_least) { int at = 0; EACH(i, 1, N) { TRIP; if (b[i] < b[at]) at = i; } *order = at; }
LOOP(integer_sum) { int s = 0; EACH(i, 0, N) TRIP, s += whole[i]; *order = s; }
LOOP(count_of_negatives) { int s = 0; EACH(i, 0, N) TRIP, s += b[i] < 0; *order = s; }
LOOP(parity) { int s = 0; EACH(i, 0, N) TRIP, s ^= whole[i]; *order = s; }
LOOP_THAT_MAY_OVERLAP(sum_in_memory) { EACH(i, 0, N) TRIP, *a += b[i]; }
LOOP(search) { EACH(i, 0, N) { TRIP; if (b[i] > 100) { *order = i; return; } } }
LOOP(until_zero) { int i = 0; while (bytes[i] > 0 && bytes[i] != 255) TRIP, i++; *order = i; }

/* Control flow and indirection. */
LOOP(masked) { EACH(i, 0, N) { TRIP; if (b[i] > 0) a[i] = b[i] * c[i]; } }
LOOP(either) { EACH(i, 0, N) { TRIP; if (b[i] > c[i]) a[i] += b[i]; else a[i] -= c[i] * 2; } }
LOOP(packed) { int j = 0; EACH(i, 0, N) { TRIP; if (b[i] > 0) a[j++] = b[i]; } }
LOOP(gather) { EACH(i, 0, N) TRIP, a[i] = b[order[i]] + c[i]; }
LOOP(scatter) { EACH(i, 0, N) TRIP, a[order[i]] = b[i] * 2; }
LOOP(histogram) { EACH(i, 0, N) TRIP, whole[bytes[i]]++; }
LOOP(chase) { int at = 0; EACH(i, 0, N) TRIP, at = order[at]; *whole = at; }
LOOP(cases) {
  EACH(i, 0, N) switch (TRIP, order[i] & 7) {
    case 0: a[i] += b[i]; break;
    case 1: a[i] *= c[i]; break;
    case 2: b[i] = a[i] / 3; break;
    case 3: c[i] = 1; break;
    case 5: a[i] -= 4; break;
  }
}

/* Other types. */
LOOP(doubles) { EACH(i, 0, N) TRIP, wide[i] = wide[i] * 3 + 1; }
LOOP(widened) { EACH(i, 0, N) TRIP, wide[i] = b[i] * 0.1; }
LOOP(narrowed) { EACH(i, 0, N) TRIP, a[i] = (float)wide[i]; }
LOOP(shorts) { EACH(i, 0, N) TRIP, narrow[i] = (short)(narrow[i] * 5 + 1); }
LOOP(halved_bytes) { EACH(i, 0, N) TRIP, bytes[i] >>= 1; }
LOOP(from_bytes) { EACH(i, 0, N) TRIP, a[i] = bytes[i] * 0.5f; }
LOOP(to_bytes) { EACH(i, 0, N) TRIP, bytes[i] = (unsigned char)(whole[i] >> 3); }
LOOP(quantised_product) { int s = 0; EACH(i, 0, N) TRIP, s += bytes[i] * bytes[N + i]; *order = s; }

/* Nests. */
LOOP(along_rows) { EACH(r, 0, ROWS) EACH(i, 0, COLUMNS) TRIP, grid[r][i] += other[r][i] * b[r]; }
LOOP(down_columns) { EACH(r, 0, ROWS) EACH(i, 0, COLUMNS) TRIP, grid[i][r] += other[i][r]; }
LOOP(transposed) { EACH(r, 0, ROWS) EACH(i, 0, COLUMNS) TRIP, grid[r][i] = other[i][r] + 1; }
LOOP(from_above) { EACH(r, 1, ROWS) EACH(i, 0, COLUMNS) TRIP, grid[r][i] = grid[r - 1][i] * b[i]; }
LOOP(wavefront) { EACH(r, 1, ROWS) EACH(i, 1, COLUMNS + 1) TRIP, grid[r][i] = grid[r - 1][i] - grid[r][i - 1]; }
LOOP(diagonal) { EACH(r, 0, ROWS) EACH(i, 0, COLUMNS) TRIP, grid[i][i] += b[r] * other[i][i]; }
LOOP(matrix_times_vector) {
  EACH(r, 0, ROWS) { float s = 0; EACH(i, 0, COLUMNS) TRIP, s += grid[r][i] * b[i]; a[r] = s; }
}
LOOP(rows_at_run_time) { long width = n / ROWS; EACH(r, 0, ROWS) EACH(i, 0, width) TRIP, a[r * width + i] += b[i]; }
