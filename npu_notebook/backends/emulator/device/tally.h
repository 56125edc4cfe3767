// Counts the device's operators and their work for `check`, on every thread. Python hears only of a few.
#pragma once

#include <ATen/SequenceNumber.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/util/hash.h>

#include <map>
#include <mutex>
#include <set>
#include <unordered_set>

#include "allocator.h"
#include "arguments.h"

namespace npu::tally {

// `Figures` of tally.py.
struct Figures {
  std::atomic<int64_t> on{0}, work{0}, to_locate{0}, counts_shapes{0}, shapes{0};
};
inline Figures figures;

// The bytes of a call's tensors stand for its work.
template <typename Values>
int64_t work_of(const Values& arguments) {
  int64_t bytes = 0;
  for (const auto& value : arguments)
    for_each_tensor(value, [&](const at::Tensor& tensor) {
      if (tensor.layout() == c10::kStrided) bytes += tensor.numel() * tensor.itemsize();
    });
  return bytes;
}

// Python implements the operators of `npu_tally`.
inline c10::Stack tell(const c10::OperatorHandle& listener, c10::Stack stack) {
  if (!figures.on || !listener.hasKernelForDispatchKey(c10::DispatchKey::CPU)) return {};
  listener.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack;
}

inline c10::OperatorHandle listener(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

inline void note_float64(c10::ScalarType dtype) {
  static auto made = listener("npu_tally::made_float64");
  if (figures.on && (dtype == c10::kDouble || dtype == c10::kComplexDouble)) tell(made, {});
}

inline void note_read(const at::Tensor& tensor) {
  static auto read = listener("npu_tally::read");
  if (figures.on) tell(read, {tensor});
}

// The work of this thread's latest operator, with its parts, can be charged to a finding about it.
inline thread_local int64_t latest_work = 0;
inline thread_local int64_t* charged = nullptr;

// A lookup touches only the rows that it names, and its table may be a whole data set.
inline int64_t untouched_of(Arguments arguments) {
  const auto& table = arguments[0].toTensor();
  if (table.layout() != c10::kStrided || table.is_nested() || !table.dim()) return 0;
  int64_t named = 0, rows = table.size(0);
  for (const auto& value : arguments.subspan(1))
    for_each_tensor(value, [&](const at::Tensor& each) { named += each.is_floating_point() ? 0 : each.numel(); });
  return named < rows ? table.numel() / rows * (rows - named) * table.itemsize() : 0;
}

// A chip that compiles at run time does so for each distinct operator, dtypes and shapes.
inline void note_shapes(const void* op, Arguments arguments) {
  static std::mutex mutex;
  static std::unordered_set<size_t> seen;
  size_t hash = std::hash<const void*>()(op);
  for (const auto& value : arguments)
    for_each_tensor(value, [&](const at::Tensor& each) {
      if (each.layout() != c10::kStrided || each.is_nested()) return;
      hash = c10::hash_combine(hash, size_t(each.scalar_type()));
      for (auto size : each.sizes()) hash = c10::hash_combine(hash, size_t(size));
    });
  std::lock_guard lock(mutex);
  if (seen.insert(hash).second) figures.shapes++;
}

class Counter {
 public:
  explicit Counter(const c10::OperatorName& op) : looks_up_(kLookups.count(op.name)) {}

  void weigh(Arguments arguments, bool is_part) {
    int64_t work = work_of(arguments) - (looks_up_ ? untouched_of(arguments) : 0);
    figures.work += work;
    if (is_part) {
      if (charged) *charged += work;
      return;
    }
    latest_work = work, charged = nullptr;
    if (figures.counts_shapes) note_shapes(this, arguments);
  }

  void count(const c10::OperatorName& op) {
    bool locates = figures.to_locate > 0 && figures.to_locate-- > 0;
    if (!locates && calls_) return void(++*calls_);
    static auto seen = listener("npu_tally::seen");
    auto answer = tell(seen, {c10::toString(op), locates});
    if (!answer.empty()) calls_ = reinterpret_cast<int64_t*>(answer[0].toInt());
  }

 private:
  static inline const std::set<std::string> kLookups{"aten::_index_put_impl_", "aten::embedding", "aten::index",
                                                     "aten::index_put_", "aten::index_select"};
  const bool looks_up_;
  int64_t* calls_ = nullptr;  // Python's own counter. Null where it must hear of every call.
};

// Two things never reach the device: the host's own products, and the making of autograd's nodes.
inline void watch_all_operators(bool (*is_part)()) {
  static auto inside = is_part;
  auto before = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    static const std::set<std::string_view> kHeavy{"aten::addmm", "aten::baddbmm", "aten::bmm", "aten::convolution",
                                                   "aten::mkldnn_rnn_layer", "aten::mm"};
    if (CheckingAllocator::computing_for >= 0 || !kHeavy.count(call.name()) || inside()) return nullptr;
    static auto on_host = listener("npu_tally::on_host");
    if (call.inputs()[0].toTensor().is_cpu()) tell(on_host, {std::string(call.name()), work_of(call.inputs())});
    return nullptr;
  };
  auto after = [](const at::RecordFunction&, at::ObserverContext*) {
    static thread_local uint64_t known = 0;
    static auto made_nodes = listener("npu_tally::made_nodes");
    if (auto now = at::sequence_number::peek(); std::exchange(known, now) != now) tell(made_nodes, {});
  };
  at::addGlobalCallback(at::RecordFunctionCallback(before, after).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

}  // namespace npu::tally
