// Runs any operator on device tensors with its CPU kernel.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>

#include "adaptations.h"
#include "fallbacks.h"
#include "generator.h"
#include "limits.h"
#include "shapes.h"
#include "views.h"

namespace npu {

inline bool among(const std::string& name, std::initializer_list<const char*> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

class Bridge final : public c10::OperatorKernel {
 public:
  Bridge(const c10::OperatorName& op, DispatchKey cpu_key)
      : name_(c10::toString(op)), cpu_key_(cpu_key), adaptation_(adaptation_of(name_)), check_(op) {}

  void operator()(const c10::OperatorHandle& op, DispatchKeySet, c10::Stack* stack) {
    use_device();
    auto arguments = Arguments(*stack).last(op.schema().arguments().size());
    auto target = find_device(op.schema(), arguments);
    auto treatment = check_(arguments);
    if (takes_detour(treatment)) return take_detour(op, stack);
    if (cpu_key_ == DispatchKey::CPU && !Inside::now && !machine.as_cuda && edition_ != Fallbacks::edition) {
      edition_ = Fallbacks::edition.load();
      Fallbacks::get().warn_once(name_);
    }
    shapes::serve(op, *stack, target.second ? target.first : c10::Device(c10::kCPU), treatment,
                  [&] { compute(op, stack, target.first, target.second, treatment); });
  }

 private:
  void compute(const c10::OperatorHandle& op, c10::Stack* stack, c10::Device device, bool result_on_device,
               Treatment treatment) const {
    const auto& schema = op.schema();
    size_t first = stack->size() - schema.arguments().size();
    auto arguments = Arguments(*stack).subspan(first);
    c10::impl::ExcludeDispatchKeyGuard below(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                             c10::autocast_dispatch_keyset);
    Scope scope(device.index());
    Views views(device);
    for (size_t i = 0; i < arguments.size(); i++) lower(arguments[i], schema.arguments()[i], device, views);
    auto narrow = adapt(schema, arguments);
    op.redispatchBoxed(DispatchKeySet(cpu_key_), stack);
    views.write_back();
    for (size_t i = first; i < stack->size() && result_on_device; i++) {
      const auto& returned = schema.returns()[i - first];
      auto dtype = narrow && returned.name() != "logsumexp" ? narrow : std::nullopt;
      if (treatment.dtype) dtype = c10::ScalarType(treatment.dtype - 1);
      bool packs = treatment.contiguous && !returned.alias_info();
      change_tensors((*stack)[i], [&](const Tensor& result) {
        if (!result.defined()) return result;
        if (packs && is_dense(result) && !result.is_contiguous())
          return views.up(result.to(dtype.value_or(result.scalar_type())).contiguous());
        return dtype ? views.up(result.to(*dtype)) : views.up(result);
      });
    }
  }

  // Makes the device current, and counts the kernel's allocations against it.
  struct Scope {
    explicit Scope(c10::DeviceIndex device)
        : current(std::exchange(current_device, device)),
          computing(std::exchange(CheckingAllocator::computing_for, device)) {}
    ~Scope() {
      current_device = current;
      CheckingAllocator::computing_for = computing;
    }
    c10::DeviceIndex current, computing;
  };

  bool may_stay_on_cpu(const Tensor& tensor, const c10::Argument& argument) const {
    if (crosses_devices()) return true;
    if (!tensor.is_cpu()) return false;
    if (tensor.dim() == 0 && !is_written(argument)) return true;
    return (argument.name() == "indices" && argument.type()->kind() == c10::TypeKind::ListType) ||
           among(argument.name(), {"input_lengths", "target_lengths", "scalars", "nested_size", "nested_strides",
                                   "offsets_cpu", "cpu_nested_shape_example"}) ||
           (argument.name() == "offsets" && name_.find("nested") != std::string::npos);
  }

  static bool is_written(const c10::Argument& argument) {
    return argument.alias_info() && argument.alias_info()->isWrite();
  }

  // The one device of the call, and whether the results belong there.
  std::pair<c10::Device, bool> find_device(const c10::FunctionSchema& schema, Arguments arguments) const {
    std::optional<c10::Device> common, npu, asked;
    for (size_t i = 0; i < arguments.size(); i++) {
      if (arguments[i].isDevice()) asked = arguments[i].toDevice();
      const auto& argument = schema.arguments()[i];
      for_each_tensor(arguments[i], [&](const Tensor& tensor) {
        if (tensor.is_privateuseone()) {
          if (is_dense(tensor) && adaptation_ != Adaptation::kTakesFreedMemory) check_allocated(tensor);
          if (!npu) npu = tensor.device();
          if (crosses_devices()) return;
        } else if (may_stay_on_cpu(tensor, argument)) {
          return;
        }
        if (!common) common = tensor.device();
        TORCH_CHECK(*common == tensor.device(), "Expected all tensors to be on the same device, but got ",
                    argument.name(), " is on ", tensor.device(), ", different from other tensors on ", *common,
                    " (when checking argument in method wrapper_NPU__",
                    schema.name().substr(schema.name().find("::") + 2), ")");
      });
    }
    bool asked_npu = asked && asked->type() == kNpu;
    auto index = asked_npu ? asked->index() : npu ? npu->index() : -1;
    TORCH_CHECK(npu || asked || common == std::nullopt, "Expected a 'cpu' device type for generator but found 'npu'");
    bool copies_to_host = crosses_devices() && !arguments[0].toTensor().is_privateuseone();
    return {c10::Device(kNpu, resolve(index)), (asked_npu || !asked) && !copies_to_host};
  }

  bool crosses_devices() const { return adaptation_ == Adaptation::kCrossesDevices; }

  // Returns the dtype that the results must be cast back to, if any.
  std::optional<c10::ScalarType> adapt(const c10::FunctionSchema& schema, Arguments arguments) const {
    if (adaptation_ == Adaptation::kWidens && cpu_key_ == DispatchKey::CPU) return widen(schema, arguments);
    if (adaptation_ == Adaptation::kCountsIntegers) return as_floats(arguments[0]);
    if (adaptation_ == Adaptation::kReadsRequiresGrad && c10::GradMode::is_enabled())
      arguments[1].toTensor().set_requires_grad(true);
    return std::nullopt;
  }

  static void lower(IValue& value, const c10::Argument& argument, c10::Device device, Views& views) {
    if (value.isDevice()) {
      if (value.toDevice().type() == kNpu) value = c10::Device(c10::kCPU);
    } else if (value.isGenerator() || (value.isNone() && argument.name() == "generator")) {
      auto generator = value.isNone() ? default_generator(device.index()) : value.toGenerator();
      TORCH_CHECK(generator.device().type() == kNpu, "Expected a 'npu' device type for generator but found '",
                  c10::DeviceTypeName(generator.device().type(), true), "'");
      value = generator.get<Generator>()->next_stream();
    } else if (value.isTensor() || value.isList()) {
      change_tensors(value, [&](const Tensor& tensor) { return views.down(tensor, is_written(argument)); });
    }
  }

  // Most CPUs multiply 16-bit matrices very slowly, and a few 16-bit kernels are missing. Those for float32 accumulate
  // just as precisely.
  static std::optional<c10::ScalarType> widen(const c10::FunctionSchema& schema, Arguments arguments) {
    auto dtype = arguments[0].toTensor().scalar_type();
    bool alike = dtype == c10::kHalf || dtype == c10::kBFloat16;
    for (size_t i = 0; i < arguments.size() && alike; i++)
      if (!among(schema.arguments()[i].name(), {"logsumexp", "attn_mask"}))
        for_each_tensor(arguments[i], [&](const Tensor& tensor) { alike &= tensor.scalar_type() == dtype; });
    if (!alike) return std::nullopt;
    for (auto& value : arguments)
      change_tensors(value, [&](const Tensor& t) { return t.defined() && t.dtype() == dtype ? t.to(c10::kFloat) : t; });
    return dtype;
  }

  // Code for accelerators, such as a mixture of experts, counts integers with histc. The CPU's takes only floats.
  static std::optional<c10::ScalarType> as_floats(IValue& value) {
    auto dtype = value.toTensor().scalar_type();
    if (!c10::isIntegralType(dtype, false)) return std::nullopt;
    value = value.toTensor().to(c10::kDouble);
    return dtype;
  }

  const std::string name_;
  const DispatchKey cpu_key_;
  const Adaptation adaptation_;
  Check check_;
  std::atomic<int> edition_{-1};
};

// For operators that were registered after the device, such as torchvision's.
inline void bridge_unknown(const c10::OperatorHandle& op, DispatchKeySet keys, c10::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(DispatchKey::CPU), "Could not run '", op.operator_name(),
                              "' with arguments from the 'npu' backend: it has a kernel for neither the NPU nor "
                              "the CPU. (emulated)");
  Bridge(op.operator_name(), DispatchKey::CPU)(op, keys, stack);
}

}  // namespace npu
