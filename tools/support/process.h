#pragma once

#include <functional>

// How the command's process ends when something outside it goes wrong.

namespace kiln::tool {

/// From here on, SIGINT, SIGTERM and SIGHUP are reported before they end the process, and a limit
/// on a file's size or a closed standard stream makes a write fail.
void prepare_process();

/// Runs `write`. One of those signals unwinds it, so that it removes its drafts, and only then ends
/// the process.
void while_writing(const std::function<void()>& write);

}  // namespace kiln::tool
