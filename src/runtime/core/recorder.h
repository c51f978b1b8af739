#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "kiln/trace.h"
#include "runtime/core/device.h"

namespace kiln {

/// Times the instructions of one call with its device's own clock.
class Recorder {
 public:
  /// `queue` is null on the host.
  Recorder(Trace trace, DeviceQueue* queue);

  /// Calls nest, since instructions have regions. `layer` is as in `Trace::Event`.
  void begin(const Instruction& instruction, int layer);
  /// Calls `describe` if the trace wants details.
  void end(FunctionRef<Trace::Event::Details()> describe);

  /// Waits for the device, and adds the events to the trace.
  void finish(const std::string& device_name);

 private:
  struct Record {
    const Instruction* instruction;
    int layer;
    int first_stamp;
    int last_stamp;
    int depth;
    std::optional<Trace::Event::Details> details;
  };

  int stamp();

  Trace trace_;
  std::unique_ptr<Timeline> timeline_;
  int stamps_ = 0;
  /// Whether nothing has run since the last stamp, which then serves again.
  bool is_stamp_fresh_ = false;
  std::vector<Record> records_;
  /// For each instruction that has begun and not ended: its record, or -1.
  std::vector<int> open_;
};

}  // namespace kiln
