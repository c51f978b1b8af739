#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Partitioning as a problem of bytes and seconds, which knows nothing of ops or backends.

namespace kiln::partition {

inline constexpr int kNone = -1;
inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 4;

/// A backend may have a faster form of some weights that is also larger, as Winograd's is.
enum Form : uint8_t { kFast, kSmall };

/// What a node, or several in turn, ask of one kind of device.
struct Work {
  bool is_supported = true;
  double seconds = 0;
  /// How much larger packing makes the weights.
  int64_t packing = 0;
  int64_t scratch = 0;

  Work& operator+=(const Work& next);
};

struct Problem {
  struct Device {
    std::string name;
    /// Devices of one kind run the same nodes at the same speed.
    int kind = 0;
    int64_t memory = kUnlimited;
    int64_t input_limit = kUnlimited;
    /// Bytes a second, to and from the device.
    double link_bandwidth = 1e10;
    /// Devices of one family run the same executables, and so can hold copies of one part.
    int family = 0;
  };

  struct Tensor {
    int64_t bytes = 0;
    /// A weight is stored with each part that reads it. An input of the model has no producer.
    bool is_weight = false;
    int producer = kNone;
    bool is_model_output = false;
    /// Ascending, with no repeats.
    std::vector<int> readers;
  };

  /// The unit of placing: a node of the model, or a few that are best kept together.
  struct Node {
    std::string name;
    /// Tensors, with no repeats.
    std::vector<int> inputs;
    std::vector<int> outputs;
    /// By kind of device, then by form.
    std::vector<std::array<Work, 2>> work;
    /// The weight, among the inputs, of which it looks up a few rows.
    int table = kNone;
  };

  /// In order of preference.
  std::vector<Device> devices;
  std::vector<Tensor> tensors;
  /// In an order in which they can run.
  std::vector<Node> nodes;
  /// How many requests each part may be running at once.
  int contexts = 1;

  /// Appends a node, and lists it in its tensors.
  void add(Node node);
  const Work& work(int node, int device, Form form) const {
    return nodes[node].work[devices[device].kind][form];
  }
  int node_count() const { return static_cast<int>(nodes.size()); }
  int device_count() const { return static_cast<int>(devices.size()); }
};

/// Nodes that run as one executable.
struct Part {
  /// In an order in which they can run.
  std::vector<int> nodes;
  /// Each holds a copy.
  std::vector<int> devices;
  Form form = kSmall;
  /// Copies on each of those devices, which share their weights.
  int replicas = 1;
};

/// A part reads only what earlier parts write.
using Plan = std::vector<Part>;

/// The tensors of a part, in bytes but for `input_count`.
struct Footprint {
  int64_t weights = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  /// The most that are alive at once, of those that stay inside.
  int64_t activations = 0;
  int input_count = 0;
};

/// Follows the footprint of a part as it grows.
class FootprintMeter {
 public:
  explicit FootprintMeter(const Problem& problem);

  void clear();
  /// The node's producers, if they belong to the part, must have been added.
  void add(int node);
  const Footprint& footprint() const { return footprint_; }

 private:
  const Problem& problem_;
  Footprint footprint_;
  int64_t peak_ = 0;
  int generation_ = 0;
  /// By tensor: the last generation that met it, and how many of its readers are still to come.
  std::vector<int> met_;
  std::vector<int> unread_;
};

/// What parts take of a device.
struct Load {
  int64_t memory = 0;
  int64_t inputs = 0;
  /// For each request, transfers included.
  double seconds = 0;
  bool is_supported = true;

  Load operator+(const Load& other) const;
  bool fits(const Problem::Device& device) const {
    return is_supported && memory <= device.memory && inputs <= device.input_limit;
  }
};

Load load_of(const Footprint& footprint, const Work& work, const Problem::Device& device,
             int contexts);

/// Answers questions about whole parts, in time that grows with the part and not the problem.
class LoadEstimator {
 public:
  explicit LoadEstimator(const Problem& problem) : problem_(problem), meter_(problem) {}

  Footprint footprint(std::span<const int> nodes);
  /// Of one copy of the part.
  Load load(const Part& part, int device);
  Load load_alone(int node, int device) { return load({{node}}, device); }
  /// By device. The copies of a part share its time.
  std::vector<Load> loads(const Plan& plan);
  bool fits(const Plan& plan);

 private:
  const Problem& problem_;
  FootprintMeter meter_;
};

/// Tells which nodes can run as others are done.
class Readiness {
 public:
  explicit Readiness(const Problem& problem);

  /// Those that wait for no other.
  std::vector<int> roots() const;
  /// Returns the nodes that were waiting only for this one, until the next call.
  std::span<const int> finish(int node);

 private:
  const Problem& problem_;
  std::vector<int> awaited_;
  std::vector<int> released_;
};

/// Asserts that the plan holds each node once, after its producers, on devices that support it.
void verify_plan(const Problem& problem, const Plan& plan);

}  // namespace kiln::partition
