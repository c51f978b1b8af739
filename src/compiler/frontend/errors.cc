#include "compiler/frontend/errors.h"

namespace kiln::frontend {

void rethrow_within(std::string_view context) {
  const auto extended = [&](const Error& error) {
    return fmt::format("{}: {}", context, error.what());
  };
  try {
    throw;
  } catch (const RanksDiffer& error) {
    throw RanksDiffer(extended(error), error.needs);
  } catch (const Refusal& error) {
    throw Refusal(extended(error), error.needs);
  } catch (const Error& error) {
    throw Error(extended(error));
  }
}

std::string quoted_list(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "'" : ", '") + name + "'";
  return text;
}

}  // namespace kiln::frontend
