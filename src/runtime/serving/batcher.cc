#include "runtime/serving/batcher.h"

#include <algorithm>

#include "common/base/convert.h"
#include "runtime/core/inputs.h"
#include "runtime/serving/blocks.h"
#include "runtime/serving/output_sizes.h"

namespace kiln::serving {
namespace {

void append_size(std::string& key, int64_t size) {
  key.append(reinterpret_cast<const char*>(&size), sizeof size);
}

void append_elements(std::string& key, const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) {
    if (tensor.size() > 0) key.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
    return;
  }
  for (const std::string_view text : tensor.elements<std::string_view>()) {
    append_size(key, std::ssize(text));
    key += text;
  }
}

Ints count_tokens(const Tensor& mask) {
  const Tensor flags = converted(mask, DType::kBool);
  const int64_t length = mask.shape()[1];
  Ints counts;
  for (int64_t row = 0; row < mask.shape()[0]; ++row)
    counts.push_back(
        std::ranges::count(flags.elements<bool>().subspan(row * length, length), true));
  return counts;
}

bool is_whole(const Rows& part) { return part.count() == part.shape->rows; }

}  // namespace

Ints Batcher::lengths_of(std::span<const Datum> inputs) const {
  Ints lengths(padded_axes_.size(), kNone);
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs_[i].lengths.size(); ++axis) {
      const int index = inputs_[i].lengths[axis];
      if (index == kNone || inputs[i].kind() != Kind::kTensor) continue;
      const int64_t size = inputs[i].tensor().shape()[axis];
      if (lengths[index] != kNone && lengths[index] != size) return {};
      lengths[index] = size;
    }
  }
  return lengths;
}

bool Batcher::can_trim(std::span<const Datum> inputs, IntsView lengths) const {
  std::vector<TracedShape> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind() != Kind::kTensor) continue;
    for (const int64_t size : inputs[i].tensor().shape()) shapes[i].push_back({size});
  }
  shapes = trace_output_sizes(contents_of(package_), std::move(shapes));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    for (size_t axis = 0; axis < outputs_[i].lengths.size(); ++axis) {
      const int index = outputs_[i].lengths[axis];
      if (index != kNone && shapes[i][axis].value != lengths[index]) return false;
    }
  }
  return true;
}

BatchShape Batcher::shape_of(std::span<const Datum> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs_[i].anchor, inputs[i]);
  BatchShape shape{.lengths = lengths_of(inputs)};
  if (!shape.lengths.empty() && !can_trim(inputs, shape.lengths)) shape.lengths.clear();
  const bool is_padded = !shape.lengths.empty();
  shape.key = is_padded ? "padded" : "exact";

  const Anchor* first = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Layout& input = inputs_[i];
    if (input.is_frozen) continue;
    const Tensor& tensor = inputs[i].tensor();
    if (input.anchor.is_padding_mask) shape.tokens = count_tokens(tensor);
    if (!is_padded || !input.padding) {
      for (int axis = 0; axis < std::ssize(tensor.shape()); ++axis) {
        if (axis != input.batch_axis) append_size(shape.key, tensor.shape()[axis]);
      }
    }
    if (input.batch_axis == kNone) {
      append_elements(shape.key, tensor);
      continue;
    }
    const int64_t rows = tensor.shape()[input.batch_axis];
    if (first && rows != shape.rows) {
      fail("input '{}' has a batch of {}, but input '{}' has {}", input.anchor.name, rows,
           first->name, shape.rows);
    }
    if (!first) first = &input.anchor;
    shape.rows = rows;
  }
  return shape;
}

int64_t Batcher::rows_in_run(std::span<const Rows> parts) const {
  if (fixed_rows_ != Axis::kDynamic) return fixed_rows_;
  int64_t rows = 0;
  for (const Rows& part : parts) rows += part.count();
  return rows;
}

Tensor Batcher::gather_input(size_t index, std::span<const Rows> parts) const {
  const Layout& input = inputs_[index];
  const int axis = input.batch_axis;
  const auto block_of = [&](const Rows& part) {
    Tensor::Shape block = part.inputs[index].tensor().shape();
    block[axis] = part.count();
    return block;
  };

  Tensor::Shape shape = block_of(parts[0]);
  bool is_ragged = false;
  for (const Rows& part : parts) {
    const Tensor::Shape& sizes = part.inputs[index].tensor().shape();
    for (int i = 0; i < std::ssize(shape); ++i) {
      is_ragged |= i != axis && sizes[i] != shape[i];
      shape[i] = std::max(shape[i], sizes[i]);
    }
  }
  shape[axis] = rows_in_run(parts);
  Tensor batch(input.anchor.dtype, shape);
  if (is_ragged) fill(batch, input.padding.value());

  int64_t row = 0;
  for (const Rows& part : parts) {
    copy_block(part.inputs[index].tensor(), batch, block_of(part), {axis, part.begin, row});
    row += part.count();
  }
  if (row == 0) {
    // No request has a row, so any valid values will do: their results are all trimmed away. One
    // is a valid divisor, mask and length, and nearly always a valid index.
    if (is_real(batch.dtype())) fill(batch, to_tensor(Ints{1}, batch.dtype()));
    return batch;
  }
  // A real row fills a fixed batch, since zeros may be no valid index, divisor or length.
  for (shape[axis] = 1; row < batch.shape()[axis]; ++row) {
    copy_block(batch, batch, shape, {axis, 0, row});
  }
  return batch;
}

std::vector<Datum> Batcher::gather(std::span<const Rows> parts) const {
  std::vector<Datum> inputs(parts[0].inputs.begin(), parts[0].inputs.end());
  if (is_whole(parts[0]) && parts[0].count() == rows_in_run(parts)) return inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].batch_axis != kNone) inputs[i] = gather_input(i, parts);
  }
  return inputs;
}

std::vector<std::vector<Datum>> Batcher::scatter(std::span<const Rows> parts,
                                                 std::vector<Datum> outputs) const {
  const int64_t rows = rows_in_run(parts);
  std::vector<std::vector<Datum>> shares(parts.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Layout& output = outputs_[i];
    const Tensor& batch = outputs[i].tensor();
    if (batch.shape()[output.batch_axis] != rows) {
      fail("output '{}' has shape {} for a batch of {}, so the model cannot be batched",
           output.anchor.name, shape_text(batch.shape()), rows);
    }
    int64_t row = 0;
    for (size_t p = 0; p < parts.size(); ++p) {
      const Ints& lengths = parts[p].shape->lengths;
      Tensor::Shape shape = batch.shape();
      shape[output.batch_axis] = parts[p].count();
      for (size_t axis = 0; axis < shape.size() && !lengths.empty(); ++axis) {
        const int index = output.lengths[axis];
        if (index != kNone) shape[axis] = std::min(shape[axis], lengths[index]);
      }
      if (parts[p].count() == rows) {
        shares[p].push_back(std::move(outputs[i]));
        break;
      }
      Tensor share(batch.dtype(), shape);
      copy_block(batch, share, shape, {output.batch_axis, row, 0});
      shares[p].emplace_back(self_contained(std::move(share)));
      row += parts[p].count();
    }
  }
  return shares;
}

std::vector<Datum> Batcher::join(std::vector<std::vector<Datum>> parts) const {
  if (parts.size() == 1) return std::move(parts[0]);
  std::vector<Datum> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const int axis = outputs_[i].batch_axis;
    const Tensor& first = parts[0][i].tensor();
    Tensor::Shape shape = first.shape();
    int64_t rows = 0;
    for (const std::vector<Datum>& part : parts) {
      const Tensor::Shape& sizes = part[i].tensor().shape();
      rows += shape[axis] = sizes[axis];
      if (sizes == shape) continue;
      fail("the request was split, and its parts give output '{}' the shapes {} and {}",
           outputs_[i].anchor.name, shape_text(first.shape()), shape_text(sizes));
    }
    shape[axis] = rows;
    Tensor whole(first.dtype(), shape);
    int64_t row = 0;
    for (const std::vector<Datum>& part : parts) {
      const Tensor& share = part[i].tensor();
      copy_block(share, whole, share.shape(), {axis, 0, row});
      row += share.shape()[axis];
    }
    outputs.emplace_back(self_contained(std::move(whole)));
  }
  return outputs;
}

}  // namespace kiln::serving
