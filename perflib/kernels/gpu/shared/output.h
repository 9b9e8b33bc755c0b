// From a finished sum to D: outer scales, alpha and beta, the output's type and layout, and
// split-K's last step.
#include "jobs.h"
#include "../../scales.h"

constexpr int OUT_BYTES = OUT_BITS / 8;

// One output matrix, and the C that goes with it.
struct Output {
  const Arguments& args;
  char* d;
  const char* c;
  u32 matrix;

  DEVICE Output(const Arguments& args, u32 matrix) : args(args), matrix(matrix) {
    d = args.d + batch_offset(&args, &args.d_strides, matrix) * OUT_BYTES;
#if HAS_C
    c = args.c + batch_offset(&args, &args.c_strides, matrix) * OUT_BYTES;
#endif
  }

  static DEVICE Sum factor(double value) { return SUMS_INTEGERS ? (Sum)(i32)value : (Sum)value; }

  DEVICE float scale(u32 row, u32 column, int further) const {
    return outer_scale(&args, false, matrix, row + (C_ORDER == COLUMNS) * further) *
           outer_scale(&args, true, matrix, column + (C_ORDER != COLUMNS) * further);
  }

  static DEVICE Sum scaled(Sum sum, float scale) {
    return SCALES_INTEGERS ? sum_of_float((i32)sum * scale) : sum * (Sum)scale;
  }

  // Of a sum that has its scales, or of an element of C.
  static DEVICE Sum times(double weight, Sum sum) {
    return SCALES_INTEGERS ? sum_of_float((float)weight * float_of_sum(sum)) : factor(weight) * sum;
  }
  static DEVICE Sum plus(Sum one, Sum other) {
    return SCALES_INTEGERS ? sum_of_float(float_of_sum(one) + float_of_sum(other)) : one + other;
  }

  // alpha * scales * sum + beta * C, for the element `further` past (row, column) in C's memory.
  // For one that is not `inside` the matrix, the result means nothing.
  DEVICE Sum finish(Sum sum, u32 row, u32 column, bool inside = true, int further = 0) const {
    if (HAS_OUTER_SCALES) sum = scaled(sum, scale(row, column, further));
    return finish_scaled(sum, row, column, inside, further);
  }

  DEVICE Sum finish_scaled(Sum sum, u32 row, u32 column, bool inside, int further) const {
    sum = times(args.alpha, sum);
#if HAS_C
    const i64 offset = element_offset(C_ORDER, OUT_NZ_BLOCK, &args.c_strides, row, column);
    const char* from = address_if(inside, c + offset * OUT_BYTES, args.c);
    if (loads_if(inside))
      sum = plus(sum, times(args.beta, decode<OUT_TYPE>(load_element<OUT_BITS>(from, further))));
#endif
    return sum;
  }

  DEVICE char* address(u32 row, u32 column) const {
    return d + element_offset(D_ORDER, OUT_NZ_BLOCK, &args.d_strides, row, column) * OUT_BYTES;
  }

  // `count` finished neighbours of one row. Several must be one aligned piece of memory.
  template <int count>
  DEVICE void store(const Sum* values, u32 row, u32 column) const {
    encode<OUT_TYPE, count>(values).store(address(row, column));
    if constexpr (IS_NZ(D_ORDER)) {
      // Whoever writes a stored row's last element also writes the zeros that pad it.
      const u32 end = D_ORDER == NZ_ROWS ? column + count : row + 1;
      if (end != (D_ORDER == NZ_ROWS ? args.n : args.m)) return;
      ROLLED (int pad = 0; (end + pad) % OUT_NZ_BLOCK; pad++)
        Pack<OUT_BITS, 1>{}.store(address(row, column) + (count + pad) * OUT_BYTES);
    }
  }
};

// A workgroup copies bytes `start` to `end` of LDS to the same place past the aligned `to`: whole
// chunks, and then the two ends, unless it is known that there are `only_chunks`.
template <int threads, int most_bytes, bool only_chunks = false>
DEVICE void store_run(char* to, const char* lds, u32 start, u32 end) {
  UNROLLED (int slot = 0; slot < ceil_div(most_bytes + 15, 16 * threads); slot++) {
    const u32 byte = (slot * threads + thread_id()) * 16;
    if (byte >= start && byte + 16 <= end) Chunk::load(lds + byte).store(to + byte);
  }
  if (only_chunks || thread_id() >= 32 / OUT_BYTES) return;
  const bool is_head = thread_id() < 16 / OUT_BYTES;
  const u32 byte = (is_head ? 0 : end & ~15) + thread_id() * OUT_BYTES % 16;
  if (byte >= start && byte < end && is_head == (start > 0 && byte < 16))
    Pack<OUT_BITS, 1>::load(lds + byte).store(to + byte);
}

// Under split-K the workspace is Sum[slices][batch][the panel's rows][its columns, rounded up to
// 4]. Groups are one matrix there.
DEVICE Sum* partial_sums(const Arguments& args, u32 slice, u32 matrix, u32 row, u32 column) {
  const i64 line = (HAS_OFFSETS ? slice : slice * args.batch + matrix) * args.panel.rows +
                   (row - args.panel.row);
  return (Sum*)args.workspace + line * ((args.panel.columns + 3) & ~3) +
         (column - args.panel.column);
}

#if SPLIT_K
#if HAS_OFFSETS
DEVICE u32 group_of_row(const Arguments& args, u32 row) {
  return last_group_where(args, [&](u32 group) { return start_of_group(&args, group) <= row; });
}
#endif

// One thread an output. It adds the slices in a fixed order, so a result repeats bit for bit.
KERNEL(256, 1) void sum_slices(BY_VALUE Arguments args) {
  const u32 index = workgroup_id() * 256 + thread_id();
  const u32 line = index / (u32)args.panel.columns;
  u32 matrix = line / (u32)args.panel.rows;
  const u32 row = args.panel.row + line % (u32)args.panel.rows;
  const u32 column = args.panel.column + index % (u32)args.panel.columns;
  follow_previous_kernel();
#if HAS_OFFSETS
  if (matrix > 0 || row >= end_of_group(&args, args.groups - 1)) return;
  matrix = B_SCALE_BITS ? group_of_row(args, row) : 0;
#endif
  if (matrix >= args.batch) return;
  Sum sum = 0;
  PARTLY_UNROLLED (u32 slice = 0; slice < args.schedule.slices.value; slice++)
    sum += *partial_sums(args, slice, matrix, row, column);
  const Output output(args, matrix);
  sum = output.finish(sum, row, column);
  output.store<1>(&sum, row, column);
}
#endif
