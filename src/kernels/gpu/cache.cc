#include "common/op_defs/cache.h"

#include <algorithm>

#include "kernels/gpu/plan.h"
#include "kernels/interface/ragged_batch.h"

// Attention over a paged cache, which it reads and writes in place. Pages are laid out as on the
// host: for each head, keys [depth][token] and then values [token][stride].

namespace kiln::gpu {
namespace {

/// A token sees the keys in [begin, end), and `pages` is the first of its sequence's in the table.
KILN_GPU_STRUCT(TokenKeys, int begin; int end; int pages;);
KILN_GPU_STRUCT(PagePlace, i64 offset; int slab; int unused;);
KILN_GPU_STRUCT(LayerSlot, int type; int offset; int heads; int key_depth; int value_depth;
                int value_stride;);

enum CacheKernel : uint8_t { kAppendKernel, kAttendKernel };

/// A work-group takes so many keys at a time, and a head has about as many columns.
constexpr int kAttendThreads = 64;

/// OpenCL cannot follow a pointer that it reads from memory, so each slab is a parameter.
std::string cache_functions() {
  std::string parameters, choice;
  for (size_t i = 0; i < kMaxSlabs; ++i) {
    parameters += fmt::format(", BUFFER(slab{})", i);
    choice += i + 1 < kMaxSlabs ? fmt::format("(i) == {0} ? slab{0}_memory + slab{0}_offset : ", i)
                                : fmt::format("slab{0}_memory + slab{0}_offset", i);
  }
  return fmt::format(R"({}{}{}{}{}
#define CACHE BUFFER(tokens), BUFFER(pages), LayerSlot slot{}
#define SLAB(i) ({})
#define PAGE(place) (SLAB((place).slab) + (place).offset)
#define KEYS(head) ((slot.offset + (head) * (slot.key_depth + slot.value_stride)) * PAGE_TOKENS)
#define VALUES(head) (KEYS(head) + slot.key_depth * PAGE_TOKENS)
)",
                     any_type_access(), define("PAGE_TOKENS", kPageTokens), TokenKeys::kSource,
                     PagePlace::kSource, LayerSlot::kSource, parameters, choice);
}

constexpr std::string_view kAppend = R"(
KERNEL(append)(CACHE, BUFFER(k), BUFFER(v), int count) {
  INPUT(TokenKeys, tokens); INPUT(PagePlace, pages); INPUT(float, k); INPUT(float, v);
  if (ELEMENT >= count) return;
  const int row = ELEMENT / (slot.key_depth + slot.value_depth);
  const int i = ELEMENT % (slot.key_depth + slot.value_depth);
  const int column = i - slot.key_depth;
  const int head = row % slot.heads;
  const TokenKeys token = tokens[row / slot.heads];
  const PagePlace place = pages[token.pages + (token.end - 1) / PAGE_TOKENS];
  const int within = (token.end - 1) % PAGE_TOKENS;
  float value = column < 0 ? k[row * slot.key_depth + i] : v[row * slot.value_depth + column];
  if (slot.type == FLOAT16) value = MINIMUM(MAXIMUM(value, -65504.0f), 65504.0f);
  store_float(PAGE(place), column < 0 ? KEYS(head) + i * PAGE_TOKENS + within
                                      : VALUES(head) + within * slot.value_stride + column,
              slot.type, value);
}
)";

// A work-group takes one head of one token. Each thread scores one key, and then adds all the
// weighted values to its own columns of the result, rescaling them as the largest score grows.
constexpr std::string_view kAttend = R"(
KERNEL(attend)(CACHE, BUFFER(q), BUFFER(bias), BUFFER(sinks), BUFFER(y), int heads, int bias_length,
               int bias_stride, float scale, float softcap) {
  INPUT(TokenKeys, tokens); INPUT(PagePlace, pages); INPUT(float, q); INPUT(float, bias);
  INPUT(float, sinks); OUTPUT(float, y);
  SHARED float scores[THREADS];
  SHARED float weights[THREADS];
  const TokenKeys token = tokens[GROUP / heads];
  const int head = GROUP % heads;
  const int shared_head = head / (heads / slot.heads);
  q += GROUP * slot.key_depth;
  y += GROUP * slot.value_depth;
  float peak = sinks_memory ? sinks[head] : -3.402823466e38f;
  float total = sinks_memory ? 1.0f : 0.0f;

  int first = token.begin;
  do {
    const int count = min(THREADS, token.end - first);
    float score = -INFINITY;
    if (THREAD < count) {
      const int key = first + THREAD;
      const PagePlace place = pages[token.pages + key / PAGE_TOKENS];
      GLOBAL const char* page = PAGE(place);
      score = 0.0f;
      for (int i = 0; i < slot.key_depth; ++i) {
        score += q[i] * load_float(page, KEYS(shared_head) + i * PAGE_TOKENS + key % PAGE_TOKENS, slot.type);
      }
      score *= scale;
      if (softcap > 0.0f) score = softcap * tanh(score / softcap);
      if (bias_memory) score += bias[head * bias_stride + min(token.end - 1 - key, bias_length - 1)];
    }
    scores[THREAD] = score;
    SYNC();

    const float before = peak;
    for (int i = 0; i < count; ++i) peak = fmax(peak, scores[i]);
    const float decay = peak == before ? 1.0f : exp(before - peak);
    weights[THREAD] = exp(score - peak);
    SYNC();

    float added = 0.0f;
    for (int i = 0; i < count; ++i) added += weights[i];
    total = total * decay + added;
    for (int column = THREAD; column < slot.value_depth; column += THREADS) {
      float sum = 0.0f;
      for (int key = first; key < first + count;) {
        const PagePlace place = pages[token.pages + key / PAGE_TOKENS];
        GLOBAL const char* page = PAGE(place);
        do {
          const int at = VALUES(shared_head) + key % PAGE_TOKENS * slot.value_stride + column;
          sum += weights[key - first] * load_float(page, at, slot.type);
        } while (++key < first + count && key % PAGE_TOKENS != 0);
      }
      if (first > token.begin) sum += y[column] * decay;
      y[column] = first + count == token.end ? sum / total : sum;
    }
    SYNC();
    first += THREADS;
  } while (first < token.end);
}
)";

PagePlace place_of(const std::byte* page, Slabs slabs) {
  const auto slab = std::ranges::find_if(slabs, [&](std::span<std::byte> each) {
    return !std::less()(page, each.data()) && std::less()(page, each.data() + each.size());
  });
  KILN_ASSERT(slab != slabs.end());
  return {page - slab->data(), static_cast<int>(slab - slabs.begin()), 0};
}

/// Those of `CACHE`.
std::vector<Argument> cache_arguments(const CachedAttention& op, const RaggedBatch& batch,
                                      Queue& queue) {
  const Slabs slabs = op.reads_source ? batch.source_slabs : batch.slabs;
  std::vector<TokenKeys> tokens;
  std::vector<PagePlace> pages;
  for (const RaggedBatch::Sequence& sequence : batch.sequences) {
    for (int64_t i = 0; i < sequence.count; ++i) {
      const int64_t end = op.reads_source ? sequence.source_length : sequence.past + i + 1;
      const int64_t begin =
          op.window > 0 && !op.reads_source ? std::max<int64_t>(end - op.window, 0) : 0;
      tokens.push_back({to_int32(begin), to_int32(end), to_int32(std::ssize(pages))});
    }
    for (const std::byte* page : op.reads_source ? sequence.source_pages : sequence.pages)
      pages.push_back(place_of(page, slabs));
  }
  const CacheSlot& slot = op.slot;
  to_int32(slot.end() * kPageTokens);
  std::vector<Argument> arguments = {
      queue.upload(std::as_bytes(std::span(tokens))), queue.upload(std::as_bytes(std::span(pages))),
      LayerSlot{static_cast<int>(batch.dtype), to_int32(slot.offset), to_int32(slot.heads),
                to_int32(slot.key_depth), to_int32(slot.value_depth),
                to_int32(slot.value_stride())}};
  for (size_t i = 0; i < kMaxSlabs; ++i)
    arguments.emplace_back(Address{i < slabs.size() ? slabs[i].data() : nullptr});
  return arguments;
}

void attend_to_cache(const CachedAttention& op, const KernelCall& call, Queue& queue) {
  const RaggedBatch* batch = call.ragged_batch();
  if (!batch || op.slot.end() > (op.reads_source ? batch->source_width : batch->width)) {
    fail("it has no cache that suits it");
  }
  std::vector<Argument> arguments = cache_arguments(op, *batch, queue);
  if (call.has_input(1)) {
    const int64_t count = call.input(1).size + call.input(2).size;
    std::vector<Argument> appending = arguments;
    appending.insert(appending.end(), {call.input(1), call.input(2), count});
    queue.launch(kAppendKernel, queue.groups_for(count, kAppendKernel), appending);
  }
  const TensorView q = call.input(0);
  const int64_t bias_length = call.has_input(3) ? call.input(3).dim(1) : 0;
  const int64_t bias_stride = call.has_input(3) && call.input(3).dim(0) > 1 ? bias_length : 0;
  arguments.insert(arguments.end(),
                   {q, optional_input(call, 3), optional_input(call, 4), call.output(0), q.dim(1),
                    bias_length, bias_stride, op.scale, op.softcap});
  queue.launch(kAttendKernel, q.dim(0) * q.dim(1), arguments);
}

Plan plan(const CachedAttention& op, DType /*dtype*/) {
  const std::string functions = cache_functions();
  return {{Source("append", {functions, kAppend}),
           Source("attend", {functions, kAttend}, kAttendThreads)},
          [op](KernelCall& call, Queue& queue) { attend_to_cache(op, call, queue); }};
}

}  // namespace

PlanList cache_plans() { return {plan_entry<CachedAttention, plan>()}; }

}  // namespace kiln::gpu
