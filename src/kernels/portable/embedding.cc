#include "kernels/portable/embedding.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

void read_row(const EmbeddingBag& op, const TensorView& table, int64_t row, double* values) {
  const auto* bytes = table.as<uint8_t>() + row * table.dim(1) * element_size(table.dtype);
  if (op.rows == EmbeddingBag::Rows::kFloats) {
    return convert_elements(table.dtype, bytes, DType::kFloat64, values, op.width);
  }
  std::array<float, 2> scale_and_offset{};
  std::memcpy(scale_and_offset.data(), bytes + table.dim(1) - EmbeddingBag::kTrailerBytes,
              EmbeddingBag::kTrailerBytes);
  for (int64_t i = 0; i < op.width; ++i) {
    const int level =
        op.rows == EmbeddingBag::Rows::kBytes ? bytes[i] : bytes[i / 2] >> i % 2 * 4 & 15;
    values[i] = level * double{scale_and_offset[0]} + scale_and_offset[1];
  }
}

void run(const EmbeddingBag& op, KernelCall& call) {
  const Bags bags = read_bags(op, call);
  const float* weights = call.has_input(2) ? call.input(2).as<float>() : nullptr;
  const WriteAs<double> output(call.output(0), call);
  auto* row = call.workspace().scratch<double>(op.width);
  for (int64_t bag = 0; bag < call.output(0).dim(0); ++bag) {
    double* sums = &output[bag * op.width];
    std::fill_n(sums, op.width, 0);
    for (int64_t at = bags.begins[bag]; at < bags.ends[bag]; ++at) {
      if (bags.rows[at] < 0) continue;
      read_row(op, call.input(0), bags.rows[at], row);
      for (int64_t i = 0; i < op.width; ++i) sums[i] += row[i] * (weights ? weights[at] : 1);
    }
    const auto length = static_cast<double>(bags.ends[bag] - bags.begins[bag]);
    for (int64_t i = 0; op.averages && i < op.width; ++i) sums[i] /= length;
  }
}

}  // namespace

Bags read_bags(const EmbeddingBag& op, KernelCall& call) {
  const TensorView given = call.input(1);
  const int64_t count = call.output(0).dim(0);
  Workspace& workspace = call.workspace();
  auto* begins = workspace.scratch<int64_t>(count);
  auto* ends = workspace.scratch<int64_t>(count);
  if (call.has_input(3)) {
    const auto clamped = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + given.size : at, 0, given.size);
    };
    const int64_t* starts = read_as<int64_t>(call.input(3), call);
    const int64_t* stops = read_as<int64_t>(call.input(4), call);
    for (int64_t bag = 0; bag < count; ++bag) {
      begins[bag] = clamped(starts[bag]);
      ends[bag] = std::max(begins[bag], clamped(stops[bag]));
    }
  } else {
    for (int64_t bag = 0; bag < count; ++bag) {
      begins[bag] = bag * given.dim(1);
      ends[bag] = begins[bag] + given.dim(1);
    }
  }

  const int64_t* indices = read_as<int64_t>(given, call);
  const int64_t total_rows = call.size(op.total_rows);
  const int64_t own_rows = call.input(0).dim(0);
  auto* rows = workspace.scratch<int64_t>(given.size);
  std::fill_n(rows, given.size, -1);
  for (int64_t bag = 0; bag < count; ++bag) {
    for (int64_t at = begins[bag]; at < ends[bag]; ++at) {
      const int64_t row = checked_index(indices[at], total_rows) - op.first_row;
      if (row >= 0 && row < own_rows) rows[at] = row;
    }
  }
  return {rows, begins, ends};
}

struct EmbeddingKernels {
  static constexpr std::array kEntries = {kernel<EmbeddingBag, run>()};
};

KernelList embedding_kernels() { return list_of<EmbeddingKernels>(); }

}  // namespace kiln::portable
