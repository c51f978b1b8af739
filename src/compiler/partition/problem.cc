#include "compiler/partition/problem.h"

#include <algorithm>

#include "common/base/error.h"

namespace kiln::partition {
namespace {

/// Of handing a request from one device's thread to another's. Measured on Skylake-SP.
constexpr double kHandoverSeconds = 20e-6;

/// Sizes stop here, beyond any device, so that sums of them cannot overflow.
constexpr int64_t kVast = kUnlimited / 2;

int64_t capped(double bytes) {
  return static_cast<int64_t>(std::min<double>(bytes, static_cast<double>(kVast)));
}

}  // namespace

Work& Work::operator+=(const Work& next) {
  is_supported = is_supported && next.is_supported;
  seconds += next.seconds;
  packing += next.packing;
  scratch = std::max(scratch, next.scratch);
  return *this;
}

void Problem::add(Node node) {
  for (const int input : node.inputs) tensors[input].readers.push_back(node_count());
  for (const int output : node.outputs) tensors[output].producer = node_count();
  nodes.push_back(std::move(node));
}

FootprintMeter::FootprintMeter(const Problem& problem)
    : problem_(problem), met_(problem.tensors.size(), -1), unread_(problem.tensors.size()) {}

void FootprintMeter::clear() {
  footprint_ = {};
  peak_ = 0;
  ++generation_;
}

void FootprintMeter::add(int node) {
  // Whatever is alive when the part ends leaves it, so `outputs` is also the count of the living.
  int64_t& alive = footprint_.outputs;
  int64_t dying = 0;
  for (const int input : problem_.nodes[node].inputs) {
    const Problem::Tensor& tensor = problem_.tensors[input];
    if (met_[input] != generation_) {
      met_[input] = generation_;
      unread_[input] = 0;
      (tensor.is_weight ? footprint_.weights : footprint_.inputs) += tensor.bytes;
      // A tensor of no bytes only stands for an order.
      if (!tensor.is_weight && tensor.bytes > 0) ++footprint_.input_count;
    } else if (--unread_[input] == 0 && !tensor.is_model_output) {
      dying += tensor.bytes;
    }
  }
  // The node's results are counted as activations only when the part goes on past it.
  footprint_.activations = peak_;
  if (dying > 0) footprint_.activations = std::max(peak_, alive);
  for (const int output : problem_.nodes[node].outputs) {
    const Problem::Tensor& tensor = problem_.tensors[output];
    met_[output] = generation_;
    unread_[output] = static_cast<int>(tensor.readers.size());
    alive += tensor.bytes;
    if (tensor.readers.empty() && !tensor.is_model_output) dying += tensor.bytes;
  }
  if (dying > 0) peak_ = std::max(peak_, alive);
  alive -= dying;
}

Load Load::operator+(const Load& other) const {
  return {std::min(memory + other.memory, kVast), inputs + other.inputs, seconds + other.seconds,
          is_supported && other.is_supported};
}

Load load_of(const Footprint& footprint, const Work& work, const Problem::Device& device,
             int contexts) {
  const double traffic = footprint.inputs + footprint.outputs;
  return {capped(footprint.weights + work.packing +
                 contexts * (traffic + footprint.activations + work.scratch)),
          int64_t{contexts} * footprint.input_count,
          work.seconds + traffic / device.link_bandwidth + kHandoverSeconds, work.is_supported};
}

Footprint LoadEstimator::footprint(std::span<const int> nodes) {
  meter_.clear();
  for (const int node : nodes) meter_.add(node);
  return meter_.footprint();
}

Load LoadEstimator::load(const Part& part, int device) {
  Work work;
  for (const int node : part.nodes) work += problem_.work(node, device, part.form);
  return load_of(footprint(part.nodes), work, problem_.devices[device],
                 problem_.contexts * part.replicas);
}

std::vector<Load> LoadEstimator::loads(const Plan& plan) {
  std::vector<Load> totals(problem_.devices.size());
  for (const Part& part : plan) {
    for (const int device : part.devices) {
      Load share = load(part, device);
      share.seconds /= part.devices.size();
      totals[device] = totals[device] + share;
    }
  }
  return totals;
}

bool LoadEstimator::fits(const Plan& plan) {
  return std::ranges::equal(loads(plan), problem_.devices, &Load::fits);
}

Readiness::Readiness(const Problem& problem) : problem_(problem), awaited_(problem.nodes.size()) {
  for (const Problem::Tensor& tensor : problem.tensors) {
    if (tensor.producer == kNone) continue;
    for (const int reader : tensor.readers) ++awaited_[reader];
  }
}

std::vector<int> Readiness::roots() const {
  std::vector<int> nodes;
  for (int node = 0; node < problem_.node_count(); ++node) {
    if (awaited_[node] == 0) nodes.push_back(node);
  }
  return nodes;
}

std::span<const int> Readiness::finish(int node) {
  released_.clear();
  for (const int output : problem_.nodes[node].outputs) {
    for (const int reader : problem_.tensors[output].readers) {
      if (--awaited_[reader] == 0) released_.push_back(reader);
    }
  }
  return released_;
}

void verify_plan(const Problem& problem, const Plan& plan) {
  std::vector<bool> is_done(problem.nodes.size());
  for (const Part& part : plan) {
    KILN_ASSERT(!part.devices.empty());
    for (const int node : part.nodes) {
      KILN_ASSERT(!is_done.at(node));
      for (const int input : problem.nodes[node].inputs) {
        const int producer = problem.tensors[input].producer;
        KILN_ASSERT(producer == kNone || is_done[producer]);
      }
      for (const int device : part.devices) {
        KILN_ASSERT(problem.work(node, device, part.form).is_supported);
      }
      is_done[node] = true;
    }
  }
  KILN_ASSERT(std::ranges::count(is_done, false) == 0);
}

}  // namespace kiln::partition
