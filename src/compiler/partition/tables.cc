// The strategy for recommendation models: a few huge tables of which a request reads little, and a
// small dense network.

#include <algorithm>
#include <map>

#include "compiler/partition/greedy.h"
#include "compiler/partition/strategies.h"

namespace kiln::partition {
namespace {

/// Above this, a table's size matters more to its placing than the cost of its lookups.
constexpr int64_t kLargeTable = int64_t{100} << 20;

/// All the lookups in one table.
struct Table {
  Part lookups;
  /// By device.
  std::vector<Load> loads;
};

enum class TablePlacement : uint8_t {
  kSpread,    ///< Large tables to the emptiest device, and the rest to the least busy.
  kTightest,  ///< Each to the device that it leaves fullest.
};

class Placer {
 public:
  explicit Placer(const Problem& problem) : problem_(problem), scales_(problem) {
    std::map<int, Part> by_table;
    for (int node = 0; node < problem.node_count(); ++node) {
      const int table = problem.nodes[node].table;
      (table == kNone ? dense_ : by_table[table]).nodes.push_back(node);
    }
    for (auto& [table, lookups] : by_table) {
      tables_.push_back({lookups, {}});
      for (int device = 0; device < problem.device_count(); ++device) {
        tables_.back().loads.push_back(scales_.load(lookups, device));
      }
    }
  }

  /// Keeps room for the dense nodes on up to `copies` devices, the largest first.
  std::optional<Plan> place(TablePlacement placement, int copies) {
    std::vector<Load> loads(problem_.devices.size());
    const std::vector<int> hosts = dense_hosts(copies);
    if (hosts.empty()) return std::nullopt;
    for (const int host : hosts) {
      loads[host] = scales_.load(dense_, host);
      loads[host].seconds /= hosts.size();
    }

    const int dense_label = problem_.device_count();
    std::vector<int> labels(problem_.nodes.size(), dense_label);
    for (const Table* table : in_order(placement)) {
      const int device = choose_device(*table, placement, loads);
      if (device == kNone) return std::nullopt;
      loads[device] = loads[device] + table->loads[device];
      for (const int node : table->lookups.nodes) labels[node] = device;
    }
    Plan plan = gather_by_label(problem_, labels);
    for (Part& part : plan) {
      if (part.devices[0] == dense_label) part.devices = hosts;
    }
    return scales_.fits(plan) ? std::optional(plan) : std::nullopt;
  }

 private:
  static bool is_large(const Table& table) { return table.loads[0].memory > kLargeTable; }

  std::vector<int> dense_hosts(int most) {
    std::vector<int> hosts;
    for (int device = 0; device < problem_.device_count(); ++device) {
      if (scales_.load(dense_, device).fits(problem_.devices[device])) hosts.push_back(device);
    }
    std::ranges::stable_sort(hosts, std::greater(),
                             [&](int device) { return problem_.devices[device].memory; });
    if (hosts.empty()) return hosts;
    std::erase_if(hosts, [&, first = hosts[0]](int device) {
      return problem_.devices[device].family != problem_.devices[first].family;
    });
    hosts.resize(std::min<size_t>(hosts.size(), most));
    return hosts;
  }

  std::vector<const Table*> in_order(TablePlacement placement) const {
    std::vector<const Table*> order;
    for (const Table& table : tables_) order.push_back(&table);
    std::ranges::stable_sort(order, std::greater(), [&](const Table* table) {
      const bool goes_by_size = placement == TablePlacement::kTightest || is_large(*table);
      return std::pair(goes_by_size ? table->loads[0].memory : 0, table->loads[0].seconds);
    });
    return order;
  }

  int choose_device(const Table& table, TablePlacement placement,
                    const std::vector<Load>& loads) const {
    int best = kNone;
    double least = 0;
    for (int device = 0; device < problem_.device_count(); ++device) {
      const Load load = loads[device] + table.loads[device];
      if (!load.fits(problem_.devices[device])) continue;
      const double spare = problem_.devices[device].memory - load.memory;
      const double demerit = placement == TablePlacement::kTightest ? spare
                             : is_large(table)                      ? -spare
                                                                    : load.seconds;
      if (best == kNone || demerit < least) best = device, least = demerit;
    }
    return best;
  }

  const Problem& problem_;
  LoadEstimator scales_;
  Part dense_;
  std::vector<Table> tables_;
};

}  // namespace

std::optional<Plan> plan_tables(const Problem& problem) {
  Placer placer(problem);
  for (int copies = problem.device_count(); copies > 0; copies /= 2) {
    for (const TablePlacement placement : {TablePlacement::kSpread, TablePlacement::kTightest}) {
      if (std::optional<Plan> plan = placer.place(placement, copies)) {
        use_fast_weights(problem, *plan);
        return plan;
      }
    }
  }
  return plan_by_memory(problem);
}

}  // namespace kiln::partition
