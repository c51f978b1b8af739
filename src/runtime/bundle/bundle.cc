#include "runtime/bundle/bundle.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "common/package/serialize.h"
#include "kernels/interface/kernel.h"

namespace kiln {
namespace {

/// All that is the same in every run.
struct LoadedBundle {
  explicit LoadedBundle(const BundleImage& image)
      : executable(read_bare_executable(image.executable)), sizes(fixed_sizes(executable)) {
    for (const Buffer& buffer : executable.buffers) {
      Ints& shape = shapes.emplace_back();
      for (const int size : buffer.shape) shape.push_back(sizes[size]);
    }
    const KernelEntry* const* entry = image.kernels;
    for (Routine& routine : executable.routines) {
      std::vector<Kernel>& prepared = kernels.emplace_back();
      for (Instruction& instruction : routine.instructions) {
        const auto is_empty = [&](int output) { return product(shapes[output]) == 0; };
        const bool is_idle = !*entry || (!instruction.outputs.empty() &&
                                         std::ranges::all_of(instruction.outputs, is_empty));
        prepared.push_back(is_idle ? Kernel() : (*entry)->prepare(instruction.attributes));
        instruction.attributes = Attributes();
        ++entry;
      }
    }
  }

  Executable executable;
  Ints sizes;
  std::vector<Ints> shapes;
  std::vector<std::vector<Kernel>> kernels;
};

/// What one calling thread keeps between its runs.
class BundleContext {
 public:
  BundleContext(const LoadedBundle& loaded, int threads)
      : loaded_(loaded), pool_(threads), addresses_(loaded.executable.slots.size()) {
    for (const Routine& routine : loaded.executable.routines) {
      results_.emplace_back(routine.results.size());
    }
  }

  int threads() const { return pool_.size(); }

  void run(const BundleImage& image, const std::array<uint8_t*, 3>& regions) {
    const auto at = [&](const BundlePlace& place) { return regions[place.region] + place.offset; };
    std::transform(image.places, image.places + addresses_.size(), addresses_.begin(), at);
    run_routine(0, {});
    for (const BundleCopy& copy : std::span(image.copies, image.copy_count)) {
      std::copy_n(at(copy.from), copy.bytes, at(copy.to));
    }
    // The scratch memory grows now, and not in the next run.
    workspace_.release_scratch();
  }

 private:
  class Call final : public KernelCall {
   public:
    Call(BundleContext& context, const Instruction& instruction)
        : context_(context), instruction_(instruction) {}

    int input_count() const override { return static_cast<int>(instruction_.inputs.size()); }
    int output_count() const override { return static_cast<int>(instruction_.outputs.size()); }
    bool has_input(int index) const override {
      return index < input_count() && instruction_.inputs[index] != Instruction::kAbsent;
    }
    TensorView input(int index) const override { return context_.view(instruction_.inputs[index]); }
    TensorView output(int index) const override {
      return context_.view(instruction_.outputs[index]);
    }
    int64_t size(const Dim& dim) const override {
      return dim.is_constant() ? dim.offset() : context_.loaded_.sizes[dim.symbol_id().value_or(0)];
    }
    void bind(IntsView values) override { KILN_ASSERT(values.empty()); }
    std::string_view keep(std::string /*text*/) override { fail("a bundle has no strings"); }
    std::span<const TensorView> run_region(int index,
                                           std::span<const TensorView> arguments) override {
      return context_.run_routine(instruction_.regions[index], arguments);
    }
    Workspace& workspace() const override { return context_.workspace_; }

   private:
    BundleContext& context_;
    const Instruction& instruction_;
  };

  TensorView view(int index) const {
    const Buffer& buffer = loaded_.executable.buffers[index];
    const Ints& shape = loaded_.shapes[index];
    return {buffer.dtype, shape, product(shape), addresses_[buffer.slot]};
  }

  std::span<const TensorView> run_routine(int index, std::span<const TensorView> arguments) {
    const Routine& routine = loaded_.executable.routines[index];
    for (size_t i = 0; i < arguments.size(); ++i) {
      addresses_[loaded_.executable.buffers[routine.arguments[i]].slot] = arguments[i].data;
    }
    const Kernel* kernel = loaded_.kernels[index].data();
    for (const Instruction& instruction : routine.instructions) {
      const Workspace::Scope scratch(workspace_);
      Call call(*this, instruction);
      if (*kernel) with_context([&] { return describe(instruction); }, [&] { (*kernel)(call); });
      ++kernel;
    }
    std::ranges::transform(routine.results, results_[index].begin(),
                           [&](int result) { return view(result); });
    return results_[index];
  }

  const LoadedBundle& loaded_;
  ThreadPool pool_;
  Workspace workspace_{pool_};
  std::vector<void*> addresses_;
  std::vector<std::vector<TensorView>> results_;
};

std::atomic<int> bundle_threads = 1;
thread_local std::array<char, 512> bundle_message{};

int bundle_status(FunctionRef<void()> body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::strncpy(bundle_message.data(), error.what(), bundle_message.size() - 1);
    return 1;
  }
}

void check_region(const uint8_t* region, std::string_view name) {
  if (!region || reinterpret_cast<uintptr_t>(region) % kAlignment != 0) {
    fail("{} must be an address that is a multiple of {}", name, kAlignment);
  }
}

}  // namespace

Ints fixed_sizes(const Executable& executable) {
  Ints sizes(executable.sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = evaluate(executable.sizes[i], sizes);
  return sizes;
}

int run_bundle(const BundleImage& image, uint8_t* constants, uint8_t* mutables,
               uint8_t* activations) noexcept {
  return bundle_status([&] {
    check_region(constants, "constantWeight");
    check_region(mutables, "mutableWeight");
    check_region(activations, "activations");
    if (std::memcmp(constants, &image.weights_checksum, sizeof image.weights_checksum) != 0) {
      fail("constantWeight does not hold the weights that were written with this bundle");
    }
    // Never destroyed, since a run may outlast `main`.
    static const auto* loaded = std::make_unique<LoadedBundle>(image).release();
    thread_local std::unique_ptr<BundleContext> context;
    if (const int threads = bundle_threads; !context || context->threads() != threads) {
      context = std::make_unique<BundleContext>(*loaded, threads);
    }
    context->run(image, {constants, mutables, activations});
  });
}

int set_bundle_threads(int threads) noexcept {
  return bundle_status([&] { bundle_threads = ThreadPool(threads).size(); });
}

const char* bundle_error() noexcept { return bundle_message.data(); }

}  // namespace kiln
