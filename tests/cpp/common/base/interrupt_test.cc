#include "common/base/interrupt.h"

#include <gtest/gtest.h>

#include <exception>
#include <thread>

namespace kiln {
namespace {

struct CtrlC : std::exception {};

TEST(Interrupt, OnlyTheInnermostScopeOfTheThreadCounts) {
  const InterruptScope outer([] { throw CtrlC(); });
  {
    const InterruptScope inner(nullptr);
    EXPECT_NO_THROW(poll_interrupt());
  }
  std::jthread([] { EXPECT_NO_THROW(poll_interrupt()); }).join();
  EXPECT_THROW(poll_interrupt(), CtrlC);
}

}  // namespace
}  // namespace kiln
