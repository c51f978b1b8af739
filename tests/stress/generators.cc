// Many threads share a generator whose cache is too small for them all, and cancel one another.
// Each request must give the tokens that it gives alone.

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <thread>

#include "kiln/generator.h"
#include "stress.h"

namespace kiln {
namespace {

constexpr int kPrompts = 12;
constexpr int kChatters = 6;
constexpr int kChatsEach = 50;
constexpr int64_t kAnswerTokens = 12;

using Tokens = std::vector<int64_t>;

/// Each shares its beginning with the others.
Tokens prompt_number(int number) {
  Tokens prompt(1 + 6 * number);
  for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = 7 * i % 100;
  prompt.push_back(200 + number);
  return prompt;
}

Generation start_chat(const Generator& generator, int number) {
  return generator.generate(prompt_number(number), {.max_tokens = kAnswerTokens, .seed = number});
}

Tokens read_tokens(Generation& generation, int64_t most) {
  Tokens tokens;
  for (std::optional<int64_t> token; std::ssize(tokens) < most && (token = generation.next());)
    tokens.push_back(*token);
  return tokens;
}

void chat(const Generator& generator, const std::vector<Tokens>& answers, unsigned seed) {
  std::minstd_rand random(seed);
  for (int i = 0; i < kChatsEach; ++i) {
    const auto number = static_cast<int>(random() % kPrompts);
    Generation generation = start_chat(generator, number);
    const bool is_cancelled = random() % 4 == 0;
    const int64_t wanted = random() % 4 == 0 ? 3 : kAnswerTokens;
    std::jthread canceller;
    if (is_cancelled) canceller = std::jthread([&] { generation.cancel(); });
    const Tokens tokens = read_tokens(generation, wanted);
    require(is_cancelled || std::ssize(tokens) == wanted, "a request to get all its tokens");
    require(std::equal(tokens.begin(), tokens.end(), answers[number].begin()),
            "a request's own tokens");
  }
}

}  // namespace

void stress_generators(const std::filesystem::path& folder) {
  const Package package = Package::load(folder / "decoder.kiln");
  std::vector<Tokens> answers;
  for (int number = 0; number < kPrompts; ++number) {
    Generation alone = start_chat(Generator(package, {.threads = 1}), number);
    answers.push_back(read_tokens(alone, kAnswerTokens));
  }
  const Generator generator(package, {.threads = 2, .cache_bytes = 125'000});
  {
    std::vector<std::jthread> chatters(kChatters);
    for (int i = 0; i < kChatters; ++i)
      chatters[i] = std::jthread([&, i] { chat(generator, answers, i + 1); });
  }
  fmt::print("{} chats\n", kChatters * kChatsEach);
}

}  // namespace kiln
