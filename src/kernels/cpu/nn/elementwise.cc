#include "kernels/cpu/nn/elementwise.h"

#include <algorithm>

#include "kernels/cpu/nn/elementwise_loops.h"

namespace kiln::cpu {
namespace {

constexpr int kMaxInputs = ElementwiseProgram::kMaxInputs;
constexpr int kMaxSteps = ElementwiseProgram::kMaxSteps;

/// Elements that go through all the steps together. A dozen tiles fit in a 32 KB L1 cache.
constexpr int64_t kTile = 512;
/// Shorter rows share a tile, as copying them costs less than a call for each (Skylake-SP).
constexpr int64_t kLongRow = 128;
/// Elements times steps that are worth waking another thread for (Skylake-SP).
constexpr int64_t kProgramGrain = 16384;

/// A tile's worth of one value: an array, or a single element that stands for all.
struct Operand {
  const float* data;
  bool is_scalar;
};

/// If both operands are scalars, `count` must be 1.
inline void run_binary(const ElementwiseLoops::BinaryForms& forms, const Operand& a,
                       const Operand& b, float* output, int64_t count) {
  const auto loop = b.is_scalar ? forms.scalar_b : a.is_scalar ? forms.scalar_a : forms.arrays;
  loop(a.data, b.data, output, count);
}

/// Runs the program on `count` elements: at most `kTile`, unless it has only one step.
void run_tile(const ElementwiseProgram& program, const ElementwiseLoops& loops,
              const Operand* inputs, float* output, int64_t count) {
  alignas(kAlignment) float tiles[kMaxSteps][kTile];
  Operand results[kMaxSteps];
  const int first_result = program.inputs + static_cast<int>(program.constants.size());
  const auto operand = [&](int index) -> Operand {
    if (index < program.inputs) return {inputs[index].data, inputs[index].is_scalar};
    if (index < first_result) return {&program.constants[index - program.inputs], true};
    return {results[index - first_result].data, results[index - first_result].is_scalar};
  };

  const int last = static_cast<int>(program.steps.size()) - 1;
  for (int i = 0; i <= last; ++i) {
    const ElementwiseProgram::Step& step = program.steps[i];
    const Operand a = operand(step.a), b = step.is_unary() ? a : operand(step.b);
    const bool is_scalar = a.is_scalar && b.is_scalar;
    float* to = i == last && !is_scalar ? output : tiles[i];
    const int64_t length = is_scalar ? 1 : count;
    if (step.is_unary()) {
      loops.unary[step.fn](a.data, to, 1, length, 0);
    } else {
      run_binary(loops.binary[step.fn], a, b, to, length);
    }
    results[i] = {to, is_scalar};
    if (i == last && is_scalar) loops.repeat_column(to, output, 1, count);
  }
}

/// Runs the program on any number of consecutive elements.
void run_span(const ElementwiseProgram& program, const ElementwiseLoops& loops,
              const Operand* inputs, float* output, int64_t count) {
  if (count <= kTile || program.steps.size() == 1) {
    return run_tile(program, loops, inputs, output, count);
  }
  for (int64_t done = 0; done < count; done += kTile) {
    Operand tile[kMaxInputs];
    for (int i = 0; i < program.inputs; ++i) {
      tile[i] = {inputs[i].data + (inputs[i].is_scalar ? 0 : done), inputs[i].is_scalar};
    }
    run_tile(program, loops, tile, output + done, std::min(kTile, count - done));
  }
}

/// A program and its tensors. Any inputs that are not float32 are as large as the output.
struct Job {
  const ElementwiseProgram& program;
  const ElementwiseLoops& loops;
  const ElementwiseInput* inputs;
  void* output;
  bool gives_bytes;
  bool has_bytes;

  /// Null for bytes.
  const float* floats(int input) const {
    return inputs[input].dtype == DType::kFloat32 ? static_cast<const float*>(inputs[input].data)
                                                  : nullptr;
  }

  /// Computes the elements from `begin` on. The operands of bytes are not used.
  void run(const Operand* operands, int64_t begin, int64_t count) const {
    if (has_bytes) return run_with_bytes(operands, begin, count);
    run_span(program, loops, operands, static_cast<float*>(output) + begin, count);
  }

  void run_with_bytes(const Operand* operands, int64_t begin, int64_t count) const {
    alignas(kAlignment) float wide[kMaxInputs + 1][kTile];
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t first = begin + done, length = std::min(kTile, count - done);
      Operand tile[kMaxInputs];
      for (int i = 0; i < program.inputs; ++i) {
        if (floats(i)) {
          tile[i] = {operands[i].data + (operands[i].is_scalar ? 0 : done), operands[i].is_scalar};
          continue;
        }
        loops.widen(inputs[i].dtype, static_cast<const uint8_t*>(inputs[i].data) + first, wide[i],
                    length);
        tile[i] = {wide[i], false};
      }
      float* results = gives_bytes ? wide[kMaxInputs] : static_cast<float*>(output) + first;
      run_tile(program, loops, tile, results, length);
      if (gives_bytes) loops.narrow(results, static_cast<uint8_t*>(output) + first, length);
    }
  }
};

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

/// The output's axes, innermost first, merged wherever the same inputs vary along neighbors. There
/// are at least two, called columns and rows.
struct Axes {
  int count = 0;
  int64_t size[kMaxElementwiseRank];
  int64_t stride[kMaxElementwiseRank][kMaxInputs];  ///< Zero where the input is broadcast.

  Axes(std::span<const ElementwiseInput> inputs, std::span<const int64_t> shape) {
    int64_t dense_stride[kMaxInputs];
    std::fill_n(dense_stride, kMaxInputs, 1);
    unsigned previous = ~0u;
    for (size_t back = 1; back <= shape.size(); ++back) {
      const int64_t length = shape[shape.size() - back];
      if (length == 1) continue;
      unsigned varying = 0;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const std::span<const int64_t> own = inputs[i].shape;
        const bool varies = back <= own.size() && own[own.size() - back] != 1;
        KILN_ASSERT(!varies || own[own.size() - back] == length);
        stride[count][i] = varies ? dense_stride[i] : 0;
        if (varies) varying |= 1u << i, dense_stride[i] *= length;
      }
      if (varying != previous) size[count++] = 1;
      size[count - 1] *= length;
      previous = varying;
    }
    for (; count < 2; ++count) {
      size[count] = 1;
      std::fill_n(stride[count], kMaxInputs, 0);
    }
  }
};

/// Computes a range of the output's elements. It keeps copies of short broadcast rows.
class RangeRunner {
 public:
  RangeRunner(const Job& job, const Axes& axes)
      : job_(job), program_(job.program), loops_(job.loops), axes_(axes) {}

  void run(int64_t begin, int64_t end) {
    const int64_t columns = axes_.size[0];
    seek(begin);
    while (begin < end) {
      if (columns >= kLongRow && index_[0] == 0 && end - begin >= columns) {
        const int64_t rows = std::min((end - begin) / columns, axes_.size[1] - index_[1]);
        run_long_rows(begin, rows);
        begin += rows * columns;
        advance(rows);
        continue;
      }
      const int64_t rows =
          columns >= kLongRow || index_[0] != 0 ? 1 : whole_rows(std::min(end - begin, kTile));
      const int64_t count = rows > 1 ? rows * columns : std::min(columns - index_[0], end - begin);
      Operand operands[kMaxInputs];
      for (int i = 0; i < program_.inputs; ++i) operands[i] = operand(i, rows);
      job_.run(operands, begin, count);
      begin += count;
      advance(rows);
    }
  }

 private:
  void run_long_rows(int64_t begin, int64_t rows) {
    const int64_t columns = axes_.size[0];
    Operand operands[kMaxInputs];
    for (int i = 0; i < program_.inputs; ++i) operands[i] = operand(i, 1);
    const ElementwiseProgram::Step& step = program_.steps[0];
    const bool one_binary_step = program_.steps.size() == 1 && !step.is_unary() &&
                                 !job_.has_bytes && std::max(step.a, step.b) < program_.inputs &&
                                 !(operands[step.a].is_scalar && operands[step.b].is_scalar);
    for (int64_t row = 0; row < rows; ++row, begin += columns) {
      if (one_binary_step) {
        run_binary(loops_.binary[step.fn], operands[step.a], operands[step.b],
                   static_cast<float*>(job_.output) + begin, columns);
      } else {
        job_.run(operands, begin, columns);
      }
      for (int i = 0; i < program_.inputs; ++i) {
        if (operands[i].data) operands[i].data += axes_.stride[1][i];
      }
    }
  }

  void seek(int64_t element) {
    for (int axis = 0; axis < axes_.count; ++axis) {
      index_[axis] = element == 0 ? 0 : element % axes_.size[axis];
      if (element != 0) element /= axes_.size[axis];
    }
  }

  void advance(int64_t rows) {
    index_[0] = 0;
    index_[1] += rows;
    for (int axis = 1; axis + 1 < axes_.count && index_[axis] == axes_.size[axis]; ++axis) {
      index_[axis] = 0;
      ++index_[axis + 1];
    }
  }

  /// How many short rows fit in `room` elements, and at least one.
  int64_t whole_rows(int64_t room) const {
    const int64_t fit = static_cast<uint32_t>(room) / static_cast<uint32_t>(axes_.size[0]);
    return std::clamp<int64_t>(fit, 1, axes_.size[1] - index_[1]);
  }

  Operand operand(int input, int64_t rows) {
    const float* data = job_.floats(input);
    if (!data) return {};
    for (int axis = 0; axis < axes_.count; ++axis) data += index_[axis] * axes_.stride[axis][input];
    const bool along_row = axes_.stride[0][input] != 0, along_column = axes_.stride[1][input] != 0;
    if (rows == 1 || along_row == along_column) return {data, !along_row};

    const int64_t columns = axes_.size[0];
    Copy& copy = copies_[input];
    if (copy.source != data || copy.rows < rows) {
      if (along_row) {
        loops_.copy_rows(data, 0, copy.tile, columns, rows, columns);
      } else {
        loops_.repeat_column(data, copy.tile, rows, columns);
      }
      copy.source = data, copy.rows = rows;
    }
    return {copy.tile, false};
  }

  struct Copy {
    alignas(kAlignment) float tile[kTile];
    const float* source = nullptr;
    int64_t rows;
  };

  const Job& job_;
  const ElementwiseProgram& program_;
  const ElementwiseLoops& loops_;
  const Axes& axes_;
  int64_t index_[kMaxElementwiseRank];
  Copy copies_[kMaxInputs];
};

}  // namespace

void elementwise(const ElementwiseProgram& program, std::span<const ElementwiseInput> inputs,
                 void* output, std::span<const int64_t> shape, Workspace& workspace,
                 bool gives_bytes) {
  KILN_ASSERT(inputs.size() == program.inputs && inputs.size() <= kMaxInputs);
  KILN_ASSERT(!program.steps.empty() && program.steps.size() <= kMaxSteps);
  KILN_ASSERT(shape.size() <= kMaxElementwiseRank);
  const int64_t elements = element_count(shape), steps = program.steps.size();
  if (elements == 0) return;
  const bool small = elements * steps < 2 * kProgramGrain;

  ElementwiseInput own[kMaxInputs];
  Job job = {program, elementwise_loops(), own, output, gives_bytes, gives_bytes};
  // Small models are made of small operations on whole tensors and scalars, which need no plan.
  Operand operands[kMaxInputs];
  bool flat = small;
  for (int i = 0; i < program.inputs; ++i) {
    own[i] = inputs[i];
    const int64_t count = element_count(inputs[i].shape);
    // Bytes that broadcast are read many times, so they are widened once.
    if (!job.floats(i) && count != elements) {
      float* wide = workspace.scratch<float>(count);
      job.loops.widen(inputs[i].dtype, static_cast<const uint8_t*>(inputs[i].data), wide, count);
      own[i] = {wide, inputs[i].shape};
    }
    job.has_bytes |= !job.floats(i);
    operands[i] = {job.floats(i), count != elements};
    flat &= count == 1 || count == elements;
  }
  if (flat) return job.run(operands, 0, elements);

  const Axes axes(inputs, shape);
  const auto run_range = [&](int64_t begin, int64_t end, int) {
    RangeRunner(job, axes).run(begin, end);
  };
  if (small) return run_range(0, elements, 0);
  workspace.parallel_ranges(elements, round_up(kProgramGrain / steps, kTile), run_range);
}

void apply_in_place(const ElementwiseProgram& program, float* data, int64_t rows, int64_t columns,
                    int64_t row_stride) {
  if (rows == 0 || columns == 0 || program.steps.empty()) return;
  if (row_stride == columns) columns *= rows, rows = 1;
  const ElementwiseLoops& loops = elementwise_loops();
  const ElementwiseProgram::Step& first = program.steps[0];
  if (program.steps.size() == 1 && first.is_unary() && first.a == 0) {
    return loops.unary[first.fn](data, data, rows, columns, row_stride);
  }

  KILN_ASSERT(program.inputs == 1 && program.steps.size() <= kMaxSteps);
  if (rows == 1 || columns >= kLongRow) {
    for (int64_t row = 0; row < rows; ++row, data += row_stride) {
      const Operand input = {data, false};
      run_span(program, loops, &input, data, columns);
    }
    return;
  }
  alignas(kAlignment) float tile[kTile];
  const Operand input = {tile, false};
  const int64_t tile_rows = static_cast<uint32_t>(kTile) / static_cast<uint32_t>(columns);
  for (int64_t row = 0; row < rows; row += tile_rows) {
    const int64_t count = std::min(tile_rows, rows - row);
    loops.copy_rows(data + row * row_stride, row_stride, tile, columns, count, columns);
    run_tile(program, loops, &input, tile, count * columns);
    loops.copy_rows(tile, columns, data + row * row_stride, row_stride, count, columns);
  }
}

}  // namespace kiln::cpu
