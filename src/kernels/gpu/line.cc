#include <algorithm>
#include <bit>

#include "common/op_defs/index.h"
#include "common/op_defs/math.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/reduce.h"
#include "kernels/gpu/plan.h"

// Kernels that reduce or scan lines: the middle axis of [outer, size, inner]. Each line has a team
// of threads within one work-group, who sum their shares and then combine them in shared memory.

namespace kiln::gpu {
namespace {

KILN_GPU_STRUCT(Lines, int count; int size; int inner; int team;);

constexpr std::string_view kTeams = R"(
// One thread's view of its line. A thread past the last line has an empty one.
typedef struct { int index; int size; int first; int member; int spacing; int team; } Line;

// Neighboring threads read neighboring elements: of one line if it is contiguous, else of the next.
FUNCTION Line find_line(Lines lines) {
  const int per_group = THREADS / lines.team;
  const bool is_row = lines.inner == 1;
  Line line;
  line.team = lines.team;
  line.member = is_row ? THREAD % lines.team : THREAD / per_group;
  line.spacing = is_row ? 1 : per_group;
  line.index = GROUP * per_group + (is_row ? THREAD / lines.team : THREAD % per_group);
  line.size = line.index < lines.count ? lines.size : 0;
  line.first = line.index / lines.inner * line.size * lines.inner + line.index % lines.inner;
  return line;
}

#define FOR_EACH_IN_LINE(i) for (int i = line.member; i < line.size; i += line.team)
#define AT(i) (line.first + (i) * lines.inner)
#define LEADER (THREAD - line.member * line.spacing)

FUNCTION number identity(int fn) {
  return fn == MAX ? LOWEST : fn == MIN ? HIGHEST : fn == PRODUCT ? (number)1 : (number)0;
}

FUNCTION number combine(int fn, number a, number b) {
  if (fn == MAX) return MAXIMUM(a, b);
  if (fn == MIN) return MINIMUM(a, b);
  return (number)(fn == PRODUCT ? (wrapping)a * (wrapping)b : (wrapping)a + (wrapping)b);
}

FUNCTION Sum accumulate(int fn, Sum total, number x) {
  if (!IS_INTEGER && (fn == SUM || fn == MEAN)) return add_to(total, x);
  return sum_of(combine(fn, total.value, x));
}

// Gives every member the combination of the team's values.
FUNCTION number combine_team(IN_SHARED number* shares, Line line, int fn, number value) {
  shares[THREAD] = value;
  SYNC();
  for (int reach = THREADS / 2; reach > 0; reach /= 2) {
    if (reach < line.team && line.member < reach) {
      shares[THREAD] = combine(fn, shares[THREAD], shares[THREAD + reach * line.spacing]);
    }
    SYNC();
  }
  value = shares[LEADER];
  SYNC();
  return value;
}
)";

constexpr std::string_view kReduce = R"(
KERNEL(reduce)(BUFFER(x), BUFFER(y), Lines lines, int fn) {
  INPUT(stored, x); OUTPUT(stored, y);
  SHARED number shares[THREADS];
  const Line line = find_line(lines);
  Sum share = sum_of(identity(fn));
  FOR_EACH_IN_LINE(i) share = accumulate(fn, share, load(x, AT(i)));
  number total = combine_team(shares, line, fn, share.value);
  if (fn == MEAN && (lines.size > 0 || !IS_INTEGER)) total /= (number)lines.size;
  if (line.member == 0 && line.index < lines.count) store(y, line.index, total);
}
)";

// Each member takes one stretch of the line, and starts from the totals of the stretches before it.
constexpr std::string_view kScan = R"(
#define STEP(i) AT(reverse ? line.size - 1 - (i) : (i))

KERNEL(scan)(BUFFER(x), BUFFER(y), Lines lines, int fn, int exclusive, int reverse) {
  INPUT(stored, x); OUTPUT(stored, y);
  SHARED number shares[THREADS];
  const Line line = find_line(lines);
  const int stretch = (line.size + line.team - 1) / line.team;
  const int begin = min(line.member * stretch, line.size);
  const int end = min(begin + stretch, line.size);
  Sum total = sum_of(identity(fn));
  for (int i = begin; i < end && line.team > 1; ++i) total = accumulate(fn, total, load(x, STEP(i)));
  shares[THREAD] = total.value;
  SYNC();
  total = sum_of(identity(fn));
  for (int i = 0; i < line.member; ++i) total = accumulate(fn, total, shares[LEADER + i * line.spacing]);
  for (int i = begin; i < end; ++i) {
    const number before = total.value;
    total = accumulate(fn, total, load(x, STEP(i)));
    store(y, STEP(i), exclusive ? before : total.value);
  }
}
)";

constexpr std::string_view kArgExtreme = R"(
KERNEL(arg_extreme)(BUFFER(x), BUFFER(y), Lines lines, int fn, int last) {
  INPUT(stored, x); OUTPUT(i64, y);
  SHARED number shares[THREADS];
  SHARED int ranks[THREADS];
  const Line line = find_line(lines);
  ranks[THREAD] = lines.size;
  number best = identity(fn);
  FOR_EACH_IN_LINE(i) best = combine(fn, best, load(x, AT(i)));
  best = combine_team(shares, line, fn, best);

  // Of the elements that equal the best, the one of the lowest rank wins.
  int rank = lines.size;
  FOR_EACH_IN_LINE(i) {
    const number value = load(x, AT(i));
    if (value == best || value != value) rank = min(rank, last ? lines.size - 1 - i : i);
  }
  ATOMIC_MIN(&ranks[LEADER], rank);
  SYNC();
  if (line.member == 0 && line.index < lines.count) {
    y[line.index] = last ? lines.size - 1 - ranks[THREAD] : ranks[THREAD];
  }
}
)";

constexpr std::string_view kSoftmax = R"(
KERNEL(softmax)(BUFFER(x), BUFFER(y), Lines lines, int is_log) {
  INPUT(stored, x); OUTPUT(stored, y);
  SHARED float shares[THREADS];
  const Line line = find_line(lines);
  float peak = LOWEST;
  FOR_EACH_IN_LINE(i) peak = combine(MAX, peak, load(x, AT(i)));
  peak = combine_team(shares, line, MAX, peak);
  Sum share = sum_of(0.0f);
  FOR_EACH_IN_LINE(i) share = add_to(share, exp(load(x, AT(i)) - peak));
  const float total = combine_team(shares, line, SUM, share.value);
  const float log_total = log(total);
  FOR_EACH_IN_LINE(i) {
    const float shifted = load(x, AT(i)) - peak;
    store(y, AT(i), is_log ? shifted - log_total : exp(shifted) / total);
  }
}
)";

// The gain and bias run along each line, or else, given `channels`, from line to line.
constexpr std::string_view kNormalize = R"(
KERNEL(normalize)(BUFFER(x), BUFFER(gain), BUFFER(bias), BUFFER(y), Lines lines, int channels,
                  int center, float epsilon) {
  INPUT(stored, x); INPUT(stored, gain); INPUT(stored, bias); OUTPUT(stored, y);
  SHARED float shares[THREADS];
  const Line line = find_line(lines);
  Sum share = sum_of(0.0f);
  if (center) FOR_EACH_IN_LINE(i) share = add_to(share, load(x, AT(i)));
  float mean = combine_team(shares, line, SUM, share.value) / lines.size;
  // The mean of equal values must be exact, or the division would magnify its rounding.
  share = sum_of(0.0f);
  if (center) FOR_EACH_IN_LINE(i) share = add_to(share, load(x, AT(i)) - mean);
  mean += combine_team(shares, line, SUM, share.value) / lines.size;
  share = sum_of(0.0f);
  FOR_EACH_IN_LINE(i) {
    const float deviation = load(x, AT(i)) - mean;
    share = add_to(share, deviation * deviation);
  }
  const float scale = 1.0f / sqrt(combine_team(shares, line, SUM, share.value) / lines.size + epsilon);
  FOR_EACH_IN_LINE(i) {
    const int channel = channels > 0 ? line.index % channels : i;
    float value = (load(x, AT(i)) - mean) * scale;
    if (gain_memory) value *= load(gain, channel);
    if (bias_memory) value += load(bias, channel);
    store(y, AT(i), value);
  }
}
)";

Source line_source(std::string_view name, DType dtype, std::string_view kernel) {
  using enum Reduce::Fn;
  return {name,
          {storage(dtype), compensated_sums(), define("IS_INTEGER", is_float(dtype) ? 0 : 1),
           is_float(dtype) ? "typedef float wrapping;\n" : "typedef u64 wrapping;\n",
           define("SUM", kSum), define("MEAN", kMean), define("PRODUCT", kProduct),
           define("MAX", kMax), define("MIN", kMin), Lines::kSource, kTeams, kernel}};
}

/// The lines that run along the axes in [begin, end).
Lines lines_of(const Queue& queue, const TensorView& x, int64_t begin, int64_t end) {
  constexpr uint64_t kMinShare = 4;
  // The threads that read memory together.
  constexpr uint64_t kWarp = 32;
  const uint64_t size = x.size_between(begin, end);
  const uint64_t inner = x.size_between(end, x.rank());
  const uint64_t threads = queue.threads(0);
  const uint64_t team = std::min(std::bit_ceil(size / kMinShare),
                                 threads / std::min({std::bit_ceil(inner), kWarp, threads}));
  return {to_int32(x.size_between(0, begin) * inner), to_int32(size), to_int32(inner),
          to_int32(team)};
}

int64_t groups_for_lines(const Queue& queue, const Lines& lines) {
  return ceil_div(lines.count, queue.threads(0) / lines.team);
}

/// The axes must be neighbors.
Plan plan(const Reduce& op, DType dtype) {
  const int64_t begin = op.axes.empty() ? 0 : op.axes.front();
  const int64_t end = begin + std::ssize(op.axes);
  if (op.axes != axis_range(begin, end)) fail("a GPU reduces only neighboring axes at once");
  return {{line_source("reduce", dtype, kReduce)}, [=](KernelCall& call, Queue& queue) {
            const Lines lines = lines_of(queue, call.input(0), begin, end);
            queue.launch(groups_for_lines(queue, lines),
                         {call.input(0), call.output(0), lines, op.fn});
          }};
}

Plan plan(const Cumulative& op, DType dtype) {
  return {{line_source("scan", dtype, kScan)}, [op](KernelCall& call, Queue& queue) {
            Lines lines = lines_of(queue, call.input(0), op.axis, op.axis + 1);
            // A stretch's own product may overflow where the running one does not.
            if (op.product) lines.team = 1;
            const Reduce::Fn fn = op.product ? Reduce::Fn::kProduct : Reduce::Fn::kSum;
            queue.launch(groups_for_lines(queue, lines),
                         {call.input(0), call.output(0), lines, fn, op.exclusive, op.reverse});
          }};
}

Plan plan(const ArgExtreme& op, DType dtype) {
  return {{line_source("arg_extreme", dtype, kArgExtreme)}, [op](KernelCall& call, Queue& queue) {
            const Lines lines = lines_of(queue, call.input(0), op.axis, op.axis + 1);
            if (lines.size == 0) {
              fail("axis {} is empty, so it has no largest or smallest element", op.axis);
            }
            const Reduce::Fn fn = op.largest ? Reduce::Fn::kMax : Reduce::Fn::kMin;
            queue.launch(groups_for_lines(queue, lines),
                         {call.input(0), call.output(0), lines, fn, op.last});
          }};
}

Plan plan(const Softmax& op, DType dtype) {
  return {{line_source("softmax", dtype, kSoftmax)}, [op](KernelCall& call, Queue& queue) {
            const Lines lines = lines_of(queue, call.input(0), op.axis, op.axis + 1);
            queue.launch(groups_for_lines(queue, lines),
                         {call.input(0), call.output(0), lines, op.log});
          }};
}

void normalize(const LayerNorm& norm, const Lines& lines, int64_t channels, const KernelCall& call,
               Queue& queue) {
  queue.launch(groups_for_lines(queue, lines),
               {call.input(0), optional_input(call, 1), optional_input(call, 2), call.output(0),
                lines, channels, norm.center, norm.epsilon});
}

Plan plan(const LayerNorm& op, DType dtype) {
  return {{line_source("normalize", dtype, kNormalize)}, [op](KernelCall& call, Queue& queue) {
            const TensorView x = call.input(0);
            normalize(op, lines_of(queue, x, x.rank() - 1, x.rank()), 0, call, queue);
          }};
}

Plan plan(const InstanceNorm& op, DType dtype) {
  return {{line_source("normalize", dtype, kNormalize)}, [op](KernelCall& call, Queue& queue) {
            const TensorView x = call.input(0);
            const int first = op.channels_last ? 1 : 2;
            normalize({op.epsilon}, lines_of(queue, x, first, first + x.rank() - 2),
                      x.dim(op.channels_last ? -1 : 1), call, queue);
          }};
}

}  // namespace

PlanList line_plans() {
  return {plan_entry<Reduce, plan>(),     plan_entry<Cumulative, plan>(),
          plan_entry<ArgExtreme, plan>(), plan_entry<Softmax, plan>(),
          plan_entry<LayerNorm, plan>(),  plan_entry<InstanceNorm, plan>()};
}

}  // namespace kiln::gpu
