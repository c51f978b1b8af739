// The parts of the public API that find a GPU by its name.

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "common/package/contents.h"
#include "common/package/serialize.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/gpu/gpu.h"

namespace kiln {
namespace {

const gpu::Api* find_api(std::string_view backend) {
  const auto found = std::ranges::find(gpu_apis(), backend, &gpu::Api::backend);
  return found == gpu_apis().end() ? nullptr : *found;
}

gpu::Gpu& open_gpu(std::string_view name) {
  const size_t colon = name.find(':');
  const std::string_view number = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  const gpu::Api* api = find_api(name.substr(0, colon));
  int index = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), index);
  if (!api || error != std::errc() || end != number.end()) {
    fail("'{}' is not the name of a GPU, such as cuda:0 or opencl:0", name);
  }
  return gpu::Gpu::shared(*api, index);
}

/// Returns whether any partition moved.
bool move_to_gpus(std::vector<Partition>& partitions, const std::vector<int>& numbers) {
  std::map<std::string, std::set<int>> used;
  for (const Partition& partition : partitions)
    used[partition.backend].insert(partition.placement.index);
  bool has_moved = false;
  for (Partition& partition : partitions) {
    if (!find_api(partition.backend)) continue;
    const std::set<int>& own = used[partition.backend];
    if (own.size() > numbers.size()) {
      fail("the package needs {} GPUs of the backend '{}', not {}", own.size(), partition.backend,
           numbers.size());
    }
    const int number = numbers[std::distance(own.begin(), own.find(partition.placement.index))];
    has_moved |= std::exchange(partition.placement.index, number) != number;
  }
  return has_moved;
}

}  // namespace

Package Package::on_gpus(const std::vector<int>& numbers) const {
  const std::set<int> distinct(numbers.begin(), numbers.end());
  if (distinct.size() < numbers.size() || (!distinct.empty() && *distinct.begin() < 0)) {
    fail("the GPUs' numbers must all differ, and none may be negative");
  }
  PackageContents moved = *contents_;
  if (!move_to_gpus(moved.partitions, numbers)) return *this;
  if (moved.decoder) {
    for (auto* part : {&moved.decoder->step, &moved.decoder->source}) {
      if (!*part) continue;
      const auto copy = std::make_shared<PackageContents>(**part);
      move_to_gpus(copy->partitions, numbers);
      *part = copy;
    }
  }
  // A package that was read is saved as its blobs, of which these two kinds hold placements.
  const std::vector<Blob> fresh = moved.blobs.empty() ? moved.blobs : serialize(moved);
  for (Blob& blob : moved.blobs) {
    if (blob.kind() == Blob::Kind::kMetadata || blob.kind() == Blob::Kind::kDecoder)
      blob = *std::ranges::find(fresh, blob.kind(), &Blob::kind);
  }
  return make_package(std::move(moved));
}

DeviceMemory& gpu_named(std::string_view name) { return open_gpu(name); }

DeviceMemory* memory_of(const Partition& partition) {
  const gpu::Api* api = find_api(partition.backend);
  return api ? &gpu::Gpu::shared(*api, partition.placement.index) : nullptr;
}

DeviceTensor::DeviceTensor(std::string_view device, DType dtype, Tensor::Shape shape)
    : DeviceTensor(open_gpu(device).allocate_tensor(dtype, std::move(shape))) {}

DeviceTensor::DeviceTensor(std::string_view device, const Tensor& values)
    : DeviceTensor(copy_to(&open_gpu(device), values).device_tensor()) {}

DeviceTensor DeviceTensor::view(std::string_view device, DType dtype, Tensor::Shape shape,
                                DeviceHandle handle, std::shared_ptr<const void> owner) {
  return open_gpu(device).borrow_tensor(dtype, std::move(shape), handle, std::move(owner));
}

int device_count(std::string_view backend) {
  const gpu::Api* api = find_api(backend);
  if (!api) fail("'{}' is not a GPU backend; those are cuda and opencl", backend);
  return static_cast<int>(api->list_if_any().size());
}

void* import_queue(std::string_view device) { return open_gpu(device).imports().handle(); }

void synchronize(std::string_view device) {
  if (!open_gpu(device).driver().finish_all()) fail("{} cannot wait for all of its work", device);
}

}  // namespace kiln
