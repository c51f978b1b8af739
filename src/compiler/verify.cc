#include "compiler/verify.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "backends/reference/reference_backend.h"
#include "base/convert.h"
#include "compiler/compile.h"
#include "compiler/partitioned.h"
#include "compiler/pipeline.h"
#include "compiler/runner_options.h"
#include "ir/structure.h"
#include "kiln/io.h"
#include "ops/shape.h"

namespace kiln {
namespace {

/// A tensor of smaller values is taken to hold only the rounding errors of larger ones.
constexpr double kSmallestScale = 1e-4;

double default_tolerance(DType dtype) {
  return dtype == DType::kFloat64 ? 1e-6 : dtype == DType::kFloat32 ? 1e-3 : 2e-2;
}

std::string position_text(int64_t index, IntsView shape) {
  Ints position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return shape_text(position);
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString)
    return fmt::format("'{}'", tensor.elements<std::string_view>()[index]);
  if (is_float(dtype)) return fmt::format("{:.7g}", to_vector<double>(tensor)[index]);
  if (is_signed_integer(dtype)) return std::to_string(to_vector<int64_t>(tensor)[index]);
  if (is_integer(dtype) || dtype == DType::kBool) {
    return std::to_string(to_vector<uint64_t>(tensor)[index]);
  }
  return "a complex number";
}

/// How one element differs, or nothing if all agree.
using Mismatch = std::optional<std::string>;

std::string describe(const Tensor& actual, const Tensor& expected, int64_t index) {
  return fmt::format("element {} is {}, and should be {}", position_text(index, actual.shape()),
                     element_text(actual, index), element_text(expected, index));
}

Mismatch compare_exactly(const Tensor& actual, const Tensor& expected) {
  const size_t width = element_size(actual.dtype());
  const auto bytes = [&](const Tensor& tensor, int64_t i) {
    if (tensor.dtype() == DType::kString) return tensor.elements<std::string_view>()[i];
    return std::string_view(static_cast<const char*>(tensor.data()) + i * width, width);
  };
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (bytes(actual, i) != bytes(expected, i)) return describe(actual, expected, i);
  }
  return std::nullopt;
}

/// Compares tensors in turn, and keeps the tally.
class Comparer {
 public:
  explicit Comparer(std::optional<double> tolerance) : tolerance_(tolerance) {}

  /// Does nothing once a difference has been found.
  void add(const std::string& name, const Datum& actual, const Datum& expected) {
    if (result_.difference) return;
    names_.insert(name);
    result_.tensors_compared = static_cast<int>(names_.size());
    if (const Mismatch mismatch = compare(actual, expected)) result_.difference = {name, *mismatch};
  }

  const Verification& result() const { return result_; }

 private:
  Mismatch compare(const Datum& actual, const Datum& expected) {
    if (actual.kind() != expected.kind()) return "only one of the two is empty";
    if (actual.kind() == Kind::kTensor) return compare(actual.tensor(), expected.tensor());
    const size_t count = actual.items().size();
    if (count != expected.items().size()) {
      return fmt::format("it has {} tensors, and should have {}", count, expected.items().size());
    }
    for (size_t i = 0; i < count; ++i) {
      if (const Mismatch mismatch = compare(actual.items()[i], expected.items()[i])) {
        return fmt::format("in its tensor {}, {}", i, *mismatch);
      }
    }
    return std::nullopt;
  }

  Mismatch compare(const Tensor& actual, const Tensor& expected) {
    if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
      return fmt::format("it is {}{}, and should be {}{}", dtype_name(actual.dtype()),
                         shape_text(actual.shape()), dtype_name(expected.dtype()),
                         shape_text(expected.shape()));
    }
    return is_float(actual.dtype()) ? compare_floats(actual, expected)
                                    : compare_exactly(actual, expected);
  }

  Mismatch compare_floats(const Tensor& actual, const Tensor& expected) {
    const std::vector<double> found = to_vector<double>(actual);
    const std::vector<double> wanted = to_vector<double>(expected);
    double scale = kSmallestScale;
    double worst = 0;
    int64_t worst_index = 0;
    for (int64_t i = 0; i < actual.size(); ++i) {
      if (std::isfinite(wanted[i])) scale = std::max(scale, std::abs(wanted[i]));
      if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
      double error = std::abs(found[i] - wanted[i]);
      if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
      if (error > worst) worst = error, worst_index = i;
    }
    const double error = worst / scale;
    const double tolerance = tolerance_.value_or(default_tolerance(actual.dtype()));
    result_.largest_error = std::max(result_.largest_error, error);
    if (error <= tolerance) return std::nullopt;
    return fmt::format("{} (an error of {:.1e}, where {:.1e} is allowed)",
                       describe(actual, expected, worst_index), error, tolerance);
  }

  std::optional<double> tolerance_;
  std::set<std::string> names_;
  Verification result_;
};

/// A model's outputs, and the named tensors that it computes on the way.
struct NamedValues {
  /// In the order of computing.
  std::vector<std::string> names;
  /// Null for a name that several values have.
  std::map<std::string, Value> values;

  explicit NamedValues(const onnx::ImportedModel& model) {
    for (const Node& node : *model.graph) {
      if (node.op().as<Input>() || node.op().as<Constant>()) continue;
      for (const Value value : node.outputs()) {
        if (value.name().empty() || !value.type().is_tensor()) continue;
        // The same tensor may also survive in its own layout, which comes later.
        const Value earlier = find(value.name());
        const bool is_unique =
            !values.contains(value.name()) || (earlier && !earlier.name_perm().empty());
        set(value.name(), is_unique ? value : Value());
      }
    }
    for (size_t i = 0; i < model.output_names.size(); ++i) {
      set(model.output_names[i], model.graph->outputs()[i]);
    }
  }

  void set(const std::string& name, Value value) {
    if (values.insert_or_assign(name, value).second) names.push_back(name);
  }

  Value find(const std::string& name) const {
    const auto found = values.find(name);
    return found == values.end() ? Value() : found->second;
  }
};

/// Gives both models the same outputs: every named value that they have in common.
void expose_common_values(onnx::ImportedModel& reference, onnx::ImportedModel& candidate) {
  const NamedValues in_reference(reference);
  const NamedValues in_candidate(candidate);
  std::vector<std::string> names;
  Values reference_outputs;
  Values candidate_outputs;
  for (const std::string& name : in_reference.names) {
    if (!in_reference.find(name) || !in_candidate.find(name)) continue;
    names.push_back(name);
    reference_outputs.push_back(in_reference.find(name));
    const Value value = in_candidate.find(name);
    const bool is_transposed = value.name() == name && !value.name_perm().empty();
    candidate_outputs.push_back(is_transposed ? transpose(value, value.name_perm()) : value);
  }
  reference.graph->set_outputs(std::move(reference_outputs));
  candidate.graph->set_outputs(std::move(candidate_outputs));
  reference.output_names = candidate.output_names = names;
}

Package to_package(const onnx::ImportedModel& model, const Backend& backend) {
  return Package(std::make_shared<const PackageContents>(lower(model, backend)));
}

Verification compare(const onnx::ImportedModel& reference, const std::vector<Package>& packages,
                     const NamedData& inputs, const VerifyOptions& options) {
  const NamedData feeds = generate_inputs(packages.back(), inputs);
  const RunnerOptions runner = runner_options(options);
  const NamedData expected =
      Runner(to_package(reference, ReferenceBackend()), {.threads = 1, .plugins = runner.plugins})
          .run(feeds);
  Comparer comparer(options.tolerance);
  for (const Package& package : packages) {
    const NamedData actual = Runner(package, runner).run(feeds);
    for (const Anchor& output : package.outputs()) {
      comparer.add(output.name, actual.at(output.name), expected.at(output.name));
    }
  }
  return comparer.result();
}

/// Null unless the partitioner has a part in compiling it. Inner tensors would not fit the devices,
/// so only the outputs are compared.
std::optional<Verification> verify_partitioned(const std::function<onnx::ImportedModel()>& read,
                                               const NamedData& inputs,
                                               const VerifyOptions& options) {
  const Package package(
      std::make_shared<const PackageContents>(compile_for_devices(read(), options.compile)));
  if (package.partitions()[0].forecast.reason.empty()) return std::nullopt;
  const onnx::ImportedModel reference = read();
  optimize(*reference.graph, ReferenceBackend());
  return compare(reference, {package}, inputs, options);
}

}  // namespace

Verification verify_backend(const std::function<onnx::ImportedModel()>& read_model,
                            const Backend& backend, const NamedData& inputs,
                            const VerifyOptions& options) {
  const ReferenceBackend reference_backend;
  onnx::ImportedModel reference = read_model();
  optimize(*reference.graph, reference_backend);
  onnx::ImportedModel candidate = read_model();
  optimize(*candidate.graph, backend);

  // Extra outputs come after the graph's passes, and so cannot hide their faults. They do change
  // how memory is shared, so the package is also run as a user would get it.
  const Package unexposed = to_package(candidate, backend);
  expose_common_values(reference, candidate);
  return compare(reference, {to_package(candidate, backend), unexposed}, inputs, options);
}

Verification verify(const std::filesystem::path& model, const NamedData& inputs,
                    const VerifyOptions& options) {
  const std::unique_ptr<Backend> backend = make_backend(options.compile);
  const auto read = [&] { return read_model(model_in_file(model), options.compile); };
  return with_context([&] { return model.string(); },
                      [&] {
                        if (options.compile.partition.devices || !backend->shares_host_memory()) {
                          if (auto result = verify_partitioned(read, inputs, options))
                            return *std::move(result);
                        }
                        return verify_backend(read, *backend, inputs, options);
                      });
}

}  // namespace kiln
