// Asks the catalogue, which is read in Python, what the chip would do with a call. It remembers the answers.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/bit_cast.h>

#include "arguments.h"
#include "machine.h"
#include "tally.h"

namespace npu {

// How the chip's way of running a call differs from the CPU's.
struct Treatment {
  uint8_t whole : 1;       // torch_npu has one kernel for it, so the chip never runs the parts that torch would
  uint8_t contiguous : 1;  // the results do not keep the input's strides
  uint8_t dtype : 6;       // one more than the result's ScalarType, where that differs
};

// A workaround takes the call. Such an answer is never remembered, so it needs no bit of its own.
constexpr uint8_t kDetour = 63;
inline bool takes_detour(Treatment treatment) { return treatment.dtype == kDetour; }
inline void take_detour(const c10::OperatorHandle& op, c10::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::TESTING_ONLY_GenericMode, *stack);  // `KEY` of workarounds.py
}

// A hash of all that a limit can depend on: each argument's type, dtype and rank, and the whole of a watched one.
class Signature {
 public:
  Signature(uint64_t seed, Arguments arguments, uint64_t watched) : hash_(seed) {
    mix(watched);
    for (size_t i = 0; i < arguments.size(); i++) add(arguments[i], watched >> i & 1);
  }
  uint64_t hash() const { return hash_; }

 private:
  void mix(uint64_t value) {
    hash_ = (hash_ ^ value) * 0x9e3779b97f4a7c15;
    hash_ ^= hash_ >> 29;
  }

  void add(const at::Tensor& tensor, bool watched) {
    if (!tensor.defined()) return mix(0);
    bool dense = tensor.layout() == c10::kStrided && !tensor.is_nested();
    mix(uint64_t(tensor.dim()) << 16 | int(tensor.scalar_type()) << 8 | dense << 3 | tensor.is_privateuseone() << 2 |
        tensor.unsafeGetTensorImpl()->is_wrapped_number() << 1 | 1);
    if (!watched || !dense) return;
    for (auto size : tensor.sizes()) mix(size);
    for (auto stride : tensor.strides()) mix(stride);
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
      mix(std::hash<std::string_view>()(
          {static_cast<const char*>(tensor.const_data_ptr()), size_t(tensor.itemsize())}));
  }

  void add(const IValue& value, bool watched) {
    if (value.isTensor()) return add(value.toTensor(), watched);
    mix(value.isNone() << 8 | value.isInt() << 9 | value.isDouble() << 10 | value.isBool() << 11);
    if (value.isList()) {
      for (const auto& item : value.toListRef()) add(item, watched);
      mix(value.toListRef().size());
    } else if (watched && (value.isInt() || value.isDouble() || value.isBool() || value.isString())) {
      mix(IValue::hash(value));
    }
  }

  uint64_t hash_;
};

// While one is alive, this thread's operators are parts of a larger one, and are not checked.
class Inside {
 public:
  static inline thread_local bool now = false;
  explicit Inside(bool whole) : before_(std::exchange(now, now || whole)) {}
  ~Inside() { now = before_; }

 private:
  bool before_;
};

// The check of one operator. It may raise, and runs nothing.
class Check {
 public:
  static inline std::atomic<uint64_t> edition{1};  // raised when the answers may have changed

  explicit Check(const char* name, const char* overload = "")
      : Check(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).operator_name()) {}
  explicit Check(c10::OperatorName op) : op_(std::move(op)), id_(std::hash<c10::OperatorName>()(op_)), counter_(op_) {}

  c10::OperatorHandle handle() const { return *c10::Dispatcher::singleton().findOp(op_); }

  Treatment operator()(Arguments arguments) {
    bool counts = tally::figures.on.load(std::memory_order_relaxed);
    if (counts) counter_.weigh(arguments, Inside::now);
    if (Inside::now) return {};
    uint64_t seed = id_ + edition.load(std::memory_order_relaxed);
    uint64_t hash = Signature(seed, arguments, watched_.load(std::memory_order_relaxed)).hash();
    uint64_t known = slot(hash).load(std::memory_order_relaxed);
    auto treatment = known >> 8 == hash >> 8 ? c10::bit_cast<Treatment>(uint8_t(known)) : ask(seed, arguments);
    if (counts && !takes_detour(treatment)) counter_.count(op_);
    return treatment;
  }

 private:
  // An entry holds the top 56 bits of a hash, and its treatment. A collision of slots only costs another question.
  static std::atomic<uint64_t>& slot(uint64_t hash) {
    static std::atomic<uint64_t> answers[1 << 15];
    return answers[hash >> 49];
  }

  Treatment ask(uint64_t seed, Arguments arguments) {
    static auto review = c10::Dispatcher::singleton().findSchemaOrThrow("npu_emulator::review", "");
    if (!review.hasKernelForDispatchKey(c10::DispatchKey::CPU)) return {};  // Python is shutting down
    c10::Stack stack{c10::toString(op_), with_dtypes_named(arguments)};
    review.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
    if (stack[5].toBool()) return {false, false, kDetour};
    uint64_t watched = watched_ = stack[0].toInt();
    Treatment treatment{stack[2].toBool(), stack[3].toBool(), uint8_t(stack[4].isNone() ? 0 : stack[4].toInt() + 1)};
    if (bool settled = stack[1].toBool(); settled) {
      uint64_t hash = Signature(seed, arguments, watched).hash();
      slot(hash) = hash >> 8 << 8 | c10::bit_cast<uint8_t>(treatment);
    }
    return treatment;
  }

  // On the stack a dtype is only a number.
  c10::List<IValue> with_dtypes_named(Arguments arguments) const {
    const auto& schema = c10::Dispatcher::singleton().findOp(op_)->schema();
    c10::List<IValue> values(c10::AnyType::get());
    for (size_t i = 0; i < arguments.size(); i++) {
      bool is_dtype = arguments[i].isInt() && schema.arguments()[i].real_type()->str().starts_with("ScalarType");
      values.push_back(is_dtype ? IValue(c10::getDtypeNames(arguments[i].toScalarType()).first) : arguments[i]);
    }
    return values;
  }

  const c10::OperatorName op_;
  const uint64_t id_;
  tally::Counter counter_;
  std::atomic<uint64_t> watched_{0};  // a bit for each argument
};

// Waiting for the device is no operator, but the profile must see it.
inline void note_wait() {
  static Check check("npu_emulator::synchronize");
  check({});
}

// Checks an operator that torch would take apart above the device.
class Gate final : public c10::OperatorKernel {
 public:
  Gate(const c10::OperatorName& op, c10::DispatchKey composite) : check_(op), composite_(composite) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, c10::Stack* stack) {
    const auto& schema = op.schema();
    size_t first = stack->size() - schema.arguments().size();
    Arguments arguments(stack->data() + first, schema.arguments().size());
    auto treatment = is_traced(arguments) ? Treatment{} : check_(arguments);
    if (takes_detour(treatment)) return take_detour(op, stack);
    Inside inside(treatment.whole);
    op.callBoxedForDispatchKey(composite_, *stack);
    if (!treatment.contiguous || schema.is_mutable()) return;
    for (size_t i = first; i < stack->size(); i++)
      change_tensors((*stack)[i], [](const at::Tensor& result) {
        return result.defined() && result.layout() == c10::kStrided ? result.contiguous() : result;
      });
  }

 private:
  // A fake tensor is not the program's call, and a subclass will call the operators on its plain tensors.
  static bool is_traced(Arguments arguments) {
    constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Python, c10::DispatchKey::Functionalize});
    bool traced = false;
    for (const auto& value : arguments)
      for_each_tensor(value, [&](const at::Tensor& tensor) { traced |= tensor.key_set().has_any(kWrappers); });
    return traced;
  }

  Check check_;
  const c10::DispatchKey composite_;
};

}  // namespace npu
