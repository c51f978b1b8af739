#include "compiler/bundle/layout.h"

#include <algorithm>
#include <map>

#include "common/base/hash.h"
#include "common/op_defs/trace.h"
#include "common/package/checksum.h"
#include "runtime/core/execution_frame.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/cpu/cpu_device.h"

namespace kiln::bundle {
namespace {

void require_fixed_tensor(const Anchor& anchor) {
  const bool is_input = anchor.direction == Anchor::Direction::kInput;
  const std::string subject = fmt::format("{} '{}'", is_input ? "input" : "output", anchor.name);
  if (anchor.kind != Kind::kTensor || anchor.optional || anchor.dtype == DType::kString) {
    fail("{} is not a tensor of numbers, which is all that a bundle has", subject);
  }
  for (size_t i = 0; i < anchor.shape.size(); ++i) {
    if (anchor.shape[i].size != Axis::kDynamic) continue;
    fail("a bundle needs fixed sizes, but axis {} of {} {}", i, subject,
         is_input ? fmt::format("is dynamic; give --dim {}=N", anchor.shape[i].name)
                  : "depends on data");
  }
}

void require_fixed_tensors(const Executable& executable) {
  for (const Buffer& buffer : executable.buffers) {
    if (!buffer.is_container && buffer.dtype != DType::kString) continue;
    fail("'{}' is {}, and a bundle has only tensors of numbers", buffer.name, buffer.type);
  }
  for (const SizeRegister& size : executable.sizes) {
    if (size.op != SizeRegister::Op::kSymbol) continue;
    fail("a bundle needs fixed sizes, but {} depends on data", size.meaning);
  }
}

void require_bundle(const Package& package) {
  const PackageContents& contents = contents_of(package);
  if (contents.partitions.size() != 1 ||
      !runtime_registry().at(contents.partitions[0].backend).is_host()) {
    fail("a bundle runs on one CPU, and not on a GPU or several devices");
  }
  if (contents.find_program(Program::Role::kSave)) fail("a bundle cannot train");
  if (!contents.fixed_weights.empty() || !contents.weights.empty()) {
    fail("a bundle's weights cannot be replaceable");
  }
  if (const std::vector<std::string> plugins = package.plugins(); !plugins.empty()) {
    fail("a bundle cannot use the plugin '{}'", plugins[0]);
  }
  std::ranges::for_each(package.inputs(), require_fixed_tensor);
  std::ranges::for_each(package.outputs(), require_fixed_tensor);
}

/// A package lets the loading processor choose between Winograd and bfloat16. A bundle's weights
/// are packed ahead, so it takes the choice of a processor with AVX512-BF16.
void settle_convolutions(Executable& executable) {
  constexpr double kSpeedup = 2, kAlways = 0.5, kNever = 0;
  for (Routine& routine : executable.routines) {
    for (Instruction& instruction : routine.instructions) {
      for (Attribute& attribute : instruction.attributes) {
        if (!attribute.name.ends_with("format.bfloat16_from")) continue;
        double& from = std::get<std::vector<double>>(attribute.value).at(0);
        from = from > 0 && from <= kSpeedup ? kAlways : kNever;
      }
    }
  }
}

std::vector<Datum> load_variables(const PackageContents& contents,
                                  const std::shared_ptr<Device>& device) {
  std::vector<Datum> variables(contents.variable_count);
  const std::optional<int> load = contents.find_program(Program::Role::kLoad);
  if (!load) return variables;
  LoadedProgram program{contents, contents.programs[*load], contents.plans[*load]};
  for (const Call& call : program.plan.calls) {
    program.calls.push_back(std::make_shared<LoadedExecutable>(
        contents.executables[call.executable], device, Plugins()));
  }
  ExecutionFrame(program).run({}, variables, {});
  return variables;
}

class Placer {
 public:
  explicit Placer(Layout& layout)
      : layout_(layout), executable_(layout.executable), sizes_(fixed_sizes(executable_)) {
    take(BundlePlace::kConstant, sizeof layout.weights_checksum);
    places_.resize(executable_.slots.size());
  }

  BundlePlace add_weight(const Tensor& value) {
    const auto [found, is_new] = weights_.try_emplace(tensor_checksum(value));
    if (is_new) {
      found->second = take(BundlePlace::kConstant, value.byte_size());
      layout_.weights.push_back(value);
      layout_.weights_checksum = mix(layout_.weights_checksum, found->first);
    }
    return found->second;
  }

  BundlePlace add_placeholder(const Anchor& anchor) {
    Ints shape;
    for (const Axis& axis : anchor.shape) shape.push_back(axis.size);
    const BundlePlace place = take(BundlePlace::kMutable, bytes_of(anchor.dtype, shape));
    layout_.placeholders.push_back({anchor, shape, place.offset});
    return place;
  }

  /// Has the buffer computed at `place`, if nothing else has a claim on its memory.
  void offer(int buffer, const BundlePlace& place) {
    const int slot = executable_.buffers[buffer].slot;
    const Slot::Home home = executable_.slots[slot].home;
    if (!places_[slot] && (home == Slot::Home::kResult || home == Slot::Home::kArgument)) {
      places_[slot] = place;
    }
  }

  void place_the_rest() {
    Ints bytes(places_.size());
    for (const Buffer& buffer : executable_.buffers) {
      const Ints shape = pick(sizes_, Ints(buffer.shape.begin(), buffer.shape.end()));
      bytes[buffer.slot] = std::max(bytes[buffer.slot], bytes_of(buffer.dtype, shape));
    }
    for (size_t i = 0; i < places_.size(); ++i) {
      const Slot& slot = executable_.slots[i];
      if (slot.home == Slot::Home::kConstant) {
        places_[i] = add_weight(executable_.constants[slot.constant]);
      } else if (!places_[i] && slot.home != Slot::Home::kArgument) {
        places_[i] = take(BundlePlace::kActivations, bytes[i]);
      }
      layout_.places.push_back(places_[i].value_or(BundlePlace()));
    }
    // C has no empty arrays.
    for (int64_t& size : layout_.region_bytes) size = std::max<int64_t>(size, kAlignment);
  }

  static int64_t bytes_of(DType dtype, const Ints& shape) {
    return checked_mul(checked_element_count(shape), element_size(dtype));
  }

 private:
  BundlePlace take(BundlePlace::Region region, int64_t bytes) {
    int64_t& size = layout_.region_bytes[region];
    return {region, std::exchange(size, checked_add(size, round_up(bytes, kAlignment)))};
  }

  Layout& layout_;
  const Executable& executable_;
  Ints sizes_;
  std::vector<std::optional<BundlePlace>> places_;
  std::map<uint64_t, BundlePlace> weights_;
};

void place_tensors(const Package& package, const ExecutionPlan& plan,
                   const std::vector<Datum>& variables, Layout& layout) {
  const Routine& main = layout.executable.routines[0];
  Placer placer(layout);
  std::vector<BundlePlace> values;
  for (const Anchor& input : package.inputs()) values.push_back(placer.add_placeholder(input));
  for (const int read : plan.reads) {
    values.push_back(placer.add_weight(variables[read].tensor()));
  }
  for (size_t i = 0; i < main.arguments.size(); ++i) {
    placer.offer(main.arguments[i], values[plan.calls[0].arguments[i]]);
  }
  std::vector<BundlePlace> outputs;
  for (const Anchor& output : package.outputs()) {
    const int64_t result = plan.outputs[outputs.size()] - std::ssize(values);
    outputs.push_back(placer.add_placeholder(output));
    if (result >= 0) placer.offer(main.results[result], outputs.back());
  }
  placer.place_the_rest();

  for (const int result : main.results) {
    values.push_back(layout.places[layout.executable.buffers[result].slot]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const BundlePlace from = values[plan.outputs[i]], to = outputs[i];
    if (from.region == to.region && from.offset == to.offset) continue;
    const Placeholder& output = layout.placeholders[package.inputs().size() + i];
    layout.copies.push_back({from, to, Placer::bytes_of(output.anchor.dtype, output.shape)});
  }
}

void choose_kernels(const CpuDevice& device, Layout& layout) {
  for (const Routine& routine : layout.executable.routines) {
    for (const Instruction& instruction : routine.instructions) {
      layout.kernels.push_back(device.choose(instruction, layout.executable));
      if (layout.kernels.back() || instruction.kernel == TracePoint::kName) continue;
      fail("{}: this Kiln has no kernel '{}'", describe(instruction), instruction.kernel);
    }
  }
}

}  // namespace

Layout lay_out(const Package& package) {
  require_bundle(package);
  PackageContents contents = contents_of(package);
  std::ranges::for_each(contents.executables, settle_convolutions);
  const ExecutionPlan& plan = contents.plans[contents.main_program()];
  KILN_ASSERT(plan.calls.size() == 1);
  Layout layout{contents.executables[plan.calls[0].executable]};
  require_fixed_tensors(layout.executable);

  const std::shared_ptr<Device> device =
      runtime_registry().at(contents.partitions[0].backend).open_device({}, available_cores());
  choose_kernels(dynamic_cast<const CpuDevice&>(*device), layout);
  place_tensors(package, plan, load_variables(contents, device), layout);
  return layout;
}

}  // namespace kiln::bundle
