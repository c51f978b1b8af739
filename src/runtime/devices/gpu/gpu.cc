#include "runtime/devices/gpu/gpu.h"

#include <algorithm>
#include <bit>
#include <map>

#include "common/base/memory.h"
#include "runtime/devices/gpu/gpu_queue.h"

namespace kiln::gpu {
namespace {

constexpr size_t kMaxSpareBytes = size_t{64} << 20;
constexpr size_t kMaxSpares = 64;

/// Blocks that may become spares come in eight sizes for each doubling, so that a tensor that grows
/// a little from run to run finds the one that it left.
size_t block_size(size_t bytes) {
  const size_t step = bytes > kMaxSpareBytes ? 0 : std::bit_floor(bytes) / 8;
  return round_up(std::max<int64_t>(bytes, 1), std::max<int64_t>(step, kAlignment));
}

}  // namespace

Gpu::Gpu(std::string name, std::unique_ptr<Driver> driver)
    : name_(std::move(name)),
      driver_(std::move(driver)),
      kernels_(*driver_, kernel_folder()),
      imports_(driver_->open_queue()) {}

Gpu& Gpu::shared(const Api& api, int index) {
  struct Opened {
    std::mutex mutex;
    std::map<std::string, Gpu> by_label;
  };
  static Opened& opened = *new Opened;
  refuse_if_forked();
  const std::scoped_lock lock(opened.mutex);
  const std::string label = fmt::format("{}:{}", api.backend, index);
  if (const auto found = opened.by_label.find(label); found != opened.by_label.end()) {
    return found->second;
  }
  if (const int64_t count = std::ssize(api.list()); index < 0 || index >= count) {
    fail("there is no device {}; the last is {}:{}", label, api.backend, count - 1);
  }
  return opened.by_label.try_emplace(label, label, api.open(index)).first->second;
}

Driver& Gpu::driver() const {
  refuse_if_forked();
  return *driver_;
}

CommandQueue& Gpu::imports() const {
  refuse_if_forked();
  return *imports_;
}

std::unique_ptr<DeviceQueue> Gpu::open_queue() { return std::make_unique<GpuQueue>(*this); }

std::unique_ptr<CommandQueue> Gpu::take_queue() {
  refuse_if_forked();
  const std::scoped_lock lock(mutex_);
  if (idle_queues_.empty()) return driver_->open_queue();
  std::unique_ptr<CommandQueue> queue = std::move(idle_queues_.back());
  idle_queues_.pop_back();
  return queue;
}

void Gpu::give_back(std::unique_ptr<CommandQueue> queue) {
  const std::scoped_lock lock(mutex_);
  idle_queues_.push_back(std::move(queue));
}

std::shared_ptr<std::byte> Gpu::borrow(DeviceHandle handle, size_t bytes) {
  return driver().borrow(handle, bytes);
}

DeviceHandle Gpu::lend(const void* address, bool is_own) {
  const DeviceHandle handle = driver().handle_of(address);
  const std::scoped_lock lock(mutex_);
  if (is_own) lent_.insert(address);
  return handle;
}

const SizedKernel& Gpu::kernel(const Source& source) {
  refuse_if_forked();
  return kernels_.get(source);
}

std::shared_ptr<std::byte> Gpu::allocate(size_t bytes) {
  refuse_if_forked();
  const size_t size = block_size(bytes);
  return {static_cast<std::byte*>(take(size)),
          [this, size](std::byte* address) { give_back({address, size}); }};
}

void* Gpu::take(size_t size) {
  const std::scoped_lock lock(mutex_);
  const Hardware& hardware = driver_->hardware();
  void* address = nullptr;
  if (const auto spare = std::ranges::find(spares_, size, &Block::size); spare != spares_.end()) {
    address = spare->address;
    spare_bytes_ -= size;
    spares_.erase(spare);
  } else if (size <= hardware.memory - used_bytes_) {
    // OpenCL may promise more than it has, so the count is kept here too.
    release_spares(hardware.memory - used_bytes_ - size, kMaxSpares);
    if (!(address = driver_->allocate(size))) {
      release_spares(0, 0);
      address = driver_->allocate(size);
    }
  }
  if (!address) {
    fail(
        "device {} ({}) is out of memory: it has no block of {} bytes, with {} of its {} in use "
        "by Kiln; use smaller inputs, or spread the model over more devices",
        name_, hardware.name, size, used_bytes_, hardware.memory);
  }
  used_bytes_ += size;
  return address;
}

void Gpu::give_back(Block block) {
  if (is_forked()) return;
  std::unique_lock lock(mutex_);
  bool is_idle = true;
  if (lent_.erase(block.address) > 0) {
    lock.unlock();
    is_idle = driver_->finish_all();
    lock.lock();
  }
  used_bytes_ -= block.size;
  if (!is_idle || block.size > kMaxSpareBytes) return driver_->release(block.address);
  spares_.push_back(block);
  spare_bytes_ += block.size;
  release_spares(kMaxSpareBytes, kMaxSpares);
}

void Gpu::release_spares(size_t keep_bytes, size_t keep_count) {
  for (; spare_bytes_ > keep_bytes || spares_.size() > keep_count; spares_.pop_front()) {
    driver_->release(spares_.front().address);
    spare_bytes_ -= spares_.front().size;
  }
}

}  // namespace kiln::gpu
