#include "compiler/quantize/blocks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "common/base/convert.h"
#include "common/base/integer.h"
#include "common/base/interrupt.h"
#include "common/op_defs/normalize.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/blocks.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"
#include "kernels/cpu/blocks/quantize.h"

namespace kiln {
namespace {

/// Of the mean importance. Other inputs may use the channels that a profile's left idle.
constexpr double kLeastImportance = 0.01;
/// Of the mean layer's size.
constexpr double kSmallLayer = 0.3;
/// A table with fewer rows is hardly a vocabulary, and saves little.
constexpr int64_t kLeastVocabulary = 4096;

/// The tensors of `BlockOperands`, which each graph that uses them needs constants of its own for.
struct RoundedMatrix {
  BlockFormat format;
  Tensor levels;
  Tensor scales;

  BlockOperands in(Graph& graph) const {
    return {format, graph.add_constant(levels), graph.add_constant(scales)};
  }
};

bool is_transpose_of(const Tensor& table, const Tensor& matrix) {
  const int64_t rows = table.shape()[0], depth = table.shape()[1];
  if (matrix.shape() != Ints{depth, rows}) return false;
  const std::span<const float> ours = table.elements<float>(), theirs = matrix.elements<float>();
  constexpr int64_t kStrip = 16;
  for (int64_t first = 0; first < rows; first += kStrip) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t row = first; row < std::min(first + kStrip, rows); ++row) {
        if (ours[row * depth + k] != theirs[k * rows + row]) return false;
      }
    }
  }
  return true;
}

/// Whether its results reach an output through nothing but elementwise ops and reshapes.
bool is_output_layer(const Node& node, int steps_left = 8) {
  return steps_left > 0 && std::ranges::any_of(node.output().uses(), [&](Value::Use use) {
           const Node& user = *use.user;
           if (user.output_count() == 0) return &user == &*std::prev(user.graph().end());
           return (is_elementwise(user.op()) || user.op().as<Reshape>()) &&
                  is_output_layer(user, steps_left - 1);
         });
}

/// How much an error in each row of a layer's weights counts: the mean square of that input.
/// Without a profile, the gain of a norm that made the input is the best guess.
std::vector<float> importance_of(const LayerPlan& plan) {
  const Value x = plan.node->input(0);
  const int64_t depth = plan.node->input(1).dim(0).offset();
  std::vector<float> squares(depth, 1);
  Value source = x;
  while (source.match<Reshape>() || source.match<Gather>()) source = source.node().input(0);
  const auto norm = source.match<LayerNorm>();
  if (plan.input && std::ssize(plan.input->mean_squares) == depth) {
    squares = plan.input->mean_squares;
  } else if (norm && norm->input(1) && norm->input(1).constant() &&
             norm->input(1).type().size() == depth) {
    squares = to_vector<float>(*norm->input(1).constant());
    for (float& gain : squares) gain *= gain;
  }
  const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / depth;
  for (float& square : squares) square = std::isnormal(mean) ? square / mean + kLeastImportance : 1;
  return squares;
}

class BlockQuantizer {
 public:
  BlockQuantizer(const std::vector<LayerPlan>& plans, const QuantizeOptions& options)
      : options_(options), pool_(available_cores()) {
    for (const LayerPlan& plan : plans) {
      if (plan.treatment == LayerPlan::Treatment::kBlocks) layers_.push_back(&plan);
    }
  }

  void run() {
    if (layers_.empty()) return;
    const std::vector<int64_t> bits = choose_bits();
    std::vector<Node*> lookups = find_lookups();
    for (size_t i = 0; i < layers_.size(); ++i) {
      poll_interrupt();
      Node& layer = *layers_[i]->node;
      const Tensor& weights = *layer.input(1).constant();
      const auto tied = std::ranges::partition(lookups, [&](const Node* lookup) {
        return !is_transpose_of(*lookup->input(0).constant(), weights);
      });
      const RoundedMatrix matrix = tied.empty()
                                       ? round(weights, false, bits[i], importance_of(*layers_[i]))
                                       : round(weights, false, 8);
      for (Node* lookup : tied) replace_lookup(*lookup, matrix);
      lookups.erase(tied.begin(), tied.end());
      layer.graph().insert_before(layer);
      // The error of a nibble dwarfs what an activation loses by its few missing levels.
      const int64_t limit = matrix.format.bits == 4 ? kNibbleLimit : kByteLimit;
      replace(layer, 1, block_matmul(layer.input(0), matrix.in(layer.graph()), true, limit));
    }
    for (Node* lookup : lookups) {
      const Tensor& table = *lookup->input(0).constant();
      if (table.shape()[0] >= kLeastVocabulary && is_finite(table))
        replace_lookup(*lookup, round(table, true, 8));
    }
  }

 private:
  /// Eight bits go where they buy the most: to the output layer, whose errors nothing averages, and
  /// to the layers that are far smaller than the rest, such as those of keys and values.
  std::vector<int64_t> choose_bits() const {
    double total = 0, inner = 0;
    for (const LayerPlan* plan : layers_) {
      if (is_output_layer(*plan->node)) continue;
      total += static_cast<double>(plan->summary.weight_count);
      ++inner;
    }
    std::vector<int64_t> bits;
    for (const LayerPlan* plan : layers_) {
      const bool matters = is_output_layer(*plan->node)
                               ? inner > 0
                               : plan->summary.weight_count * inner < total * kSmallLayer;
      bits.push_back(matters || options_.weights == DType::kInt8 ? 8 : 4);
    }
    return bits;
  }

  std::vector<Node*> find_lookups() const {
    std::vector<Node*> lookups;
    std::set<const Graph*> seen;
    for (const LayerPlan* plan : layers_) {
      if (options_.tables || !seen.insert(&plan->node->graph()).second) continue;
      for (Node& node : plan->node->graph()) {
        const auto* lookup = node.op().as<Gather>();
        if (lookup && lookup->axis == 0 && node.origin().op_type == "Gather" &&
            node.input(0).constant() && node.input(0).rank() == 2 &&
            node.output().dtype() == DType::kFloat32 &&
            node.input(0).dim(1).offset() >= kActivationBlock && !is_exempt(node, options_)) {
          lookups.push_back(&node);
        }
      }
    }
    return lookups;
  }

  /// A table's rows become the matrix's, and otherwise the weights' columns do.
  RoundedMatrix round(const Tensor& weights, bool is_table, int64_t bits,
                      std::vector<float> importance = {}) {
    const int64_t rows = weights.shape()[is_table ? 0 : 1],
                  depth = weights.shape()[is_table ? 1 : 0];
    const BlockFormat format{bits, std::min(options_.block_size, round_up(depth, kActivationBlock)),
                             depth};
    RoundedMatrix matrix{format, Tensor(DType::kUint8, {rows, format.row_bytes()}),
                         Tensor(DType::kFloat32, {rows, format.blocks()})};
    importance.resize(depth, 1);
    cpu::quantize_blocks(
        {.format = format,
         .columns = rows,
         .weights = weights.elements<float>().data(),
         .strides = is_table ? cpu::MatrixStrides{1, depth} : cpu::MatrixStrides{rows, 1},
         .importance = importance.data(),
         .levels = matrix.levels.elements<uint8_t>().data(),
         .scales = matrix.scales.elements<float>().data()},
        pool_);
    return matrix;
  }

  static void replace_lookup(Node& lookup, const RoundedMatrix& matrix) {
    lookup.graph().insert_before(lookup);
    replace(lookup, 0, block_rows(lookup.input(1), matrix.in(lookup.graph())));
  }

  /// The float weights go at once, so that a large model is never in memory twice.
  static void replace(Node& node, int weights_input, Value result) {
    Graph& graph = node.graph();
    Node& weights = node.input(weights_input).node();
    graph.replace_uses(node.output(), result);
    graph.insert_at_end();
    graph.erase(node);
    if (!weights.is_used()) graph.erase(weights);
  }

  const QuantizeOptions& options_;
  ThreadPool pool_;
  std::vector<const LayerPlan*> layers_;
};

}  // namespace

bool asks_for_blocks(const QuantizeOptions& options) {
  return options.activations == Activations::kDynamic && options.weights &&
         is_integer(*options.weights);
}

void quantize_in_blocks(const std::vector<LayerPlan>& plans, const QuantizeOptions& options) {
  BlockQuantizer(plans, options).run();
}

void round_inputs_of_blocks(Graph& graph, const QuantizeOptions& options) {
  rewrite(graph, {Rule([&](Node& node) {
            const auto* op = node.op().as<BlockMatMul>();
            if (!op || op->rounds_input || is_exempt(node, options)) return Values();
            return graph.add_all(BlockMatMul{op->format, true}, node.inputs());
          })});
}

}  // namespace kiln
