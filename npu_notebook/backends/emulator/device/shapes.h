// With shapes only: decides whether an operator runs, or only gets results of the right shapes.
#pragma once

#include <c10/core/DeviceGuard.h>

#include "shapes_plan.h"

namespace npu::shapes {

// What an operator does with values, by its name without the overload.
enum class Role {
  kComputes,
  kTouchesNoValues,
  kOverwrites,    // it does not read its first argument
  kLeavesAlone,   // with unknown values it never runs, so that no overflow is found and no assertion fails
  kReadsANumber,  // into Python
  kCompares,
  kHoldsForAll,  // its placeholder is true, so that checks such as `x.isfinite().all()` pass
};

inline Role role_of(const c10::OperatorHandle& op) {
  static const auto& table = *new std::unordered_map<std::string, Role>{
      {"aten::resize_", Role::kTouchesNoValues},
      {"aten::set_", Role::kTouchesNoValues},
      {"aten::is_set_to", Role::kTouchesNoValues},
      {"aten::empty", Role::kTouchesNoValues},
      {"aten::empty_strided", Role::kTouchesNoValues},
      {"aten::_fused_sdp_choice", Role::kTouchesNoValues},
      {"aten::fill_", Role::kOverwrites},
      {"aten::zero_", Role::kOverwrites},
      {"aten::_amp_foreach_non_finite_check_and_unscale_", Role::kLeavesAlone},
      {"aten::_assert_async", Role::kLeavesAlone},
      {"aten::_local_scalar_dense", Role::kReadsANumber},
      {"aten::equal", Role::kCompares},
      {"aten::all", Role::kHoldsForAll},
      {"aten::_is_all_true", Role::kHoldsForAll},
  };
  if (auto found = table.find(op.operator_name().name); found != table.end()) return found->second;
  const auto& returns = op.schema().returns();
  bool is_view = !returns.empty() && returns[0].alias_info() && !returns[0].alias_info()->isWrite();
  return is_view ? Role::kTouchesNoValues : Role::kComputes;
}

class Call {
 public:
  Call(const c10::OperatorHandle& op, c10::Stack& stack, Role role)
      : op_(op), stack_(stack), role_(role), first_(stack.size() - op.schema().arguments().size()) {
    for (size_t i = first_; i < stack.size(); i++) {
      const auto& argument = op.schema().arguments()[i - first_];
      bool written = argument.alias_info() && argument.alias_info()->isWrite();
      bool read = !argument.is_out() && !(role == Role::kOverwrites && i == first_);
      has_out_ |= argument.is_out();
      for_each_tensor(stack[i], [&](const Tensor& tensor) {
        tensors_.push_back({tensor, read, written});
        auto values = values_of(tensor);
        plain_ &= is_plain(tensor);
        unknown_ |= read && values != kKnown;
        unfilled_ |= values == kUnfilled || (is_plain(tensor) && is_large(tensor));
        bytes_ += is_plain(tensor) ? tensor.numel() * tensor.itemsize() : 0;
        broadcast_ *= is_plain(tensor) ? tensor.numel() : 1;
      });
    }
  }

  template <typename Compute>
  void serve(c10::Device device, Treatment treatment, Compute&& compute) {
    if (role_ == Role::kReadsANumber || role_ == Role::kCompares || !plain_) return read(compute);
    if (role_ == Role::kLeavesAlone && (unknown_ || unfilled_)) {
      for (const auto& each : tensors_)
        if (each.written) leave_unknown(each.tensor, std::nullopt);
      return stack_.resize(first_);
    }
    c10::Stack arguments(stack_.begin() + first_, stack_.end());
    std::shared_ptr<const Plan> plan;
    auto planned = [&] { return plan ? plan : plan = plan_for(op_, arguments); };
    bool sized_by_values = op_.hasTag(at::Tag::dynamic_output_shape);

    if (unfilled_ || (shapes_only && may_grow() && has_large_result(*planned()))) {
      if (!planned()->failure) return skip(*plan, device, treatment);
      // The CPU's kernel has no need of a meta kernel, and has the better words for a wrong call.
      if (bytes_ > kMostToCompute) std::rethrow_exception(plan->failure);
      unknown_ |= std::any_of(tensors_.begin(), tensors_.end(), [](auto& each) { return values_of(each.tensor); });
    }
    try {
      really(compute);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error&) {  // placeholders can be wrong for an operator, as a singular matrix is
      if (!unknown_ || planned()->failure) throw;
      return skip(*plan, device, treatment);
    }
    if (unknown_ && sized_by_values && (planned()->failure || plan->guessed)) note_guess("made-up size", op_);
    follow_results();
  }

 private:
  static constexpr size_t kMostToCompute = 256 << 20;
  struct Argument {
    Tensor tensor;
    bool read, written;
  };

  // Meta kernels are slow, so one is not asked where the results cannot be large.
  bool may_grow() const {
    if (op_.hasTag(at::Tag::pointwise)) return broadcast_ * sizeof(double) > kSmallBytes;
    return has_out_ || !op_.schema().is_mutable();
  }

  static bool has_large_result(const Plan& plan) {
    bool large = false;
    for (const auto& result : plan.results) for_each_tensor(result, [&](const Tensor& t) { large |= is_large(t); });
    return large;
  }

  // The values leave the tensors whose marks are followed.
  template <typename Compute>
  void read(Compute&& compute) {
    bool skipped = role_ == Role::kCompares && unfilled_ && plain_;
    if (unknown_ || skipped) note_guess("made-up value", op_);
    if (skipped) {
      stack_.resize(first_);
      return stack_.push_back(tensors_[0].tensor.is_set_to(tensors_[1].tensor));
    }
    really(compute);
    follow_results();
  }

  template <typename Compute>
  void really(Compute&& compute) {
    for (const auto& each : tensors_)
      if (each.written) earlier.before_writing(each.tensor);
    Computing computing;
    compute();
  }

  void follow_results() {
    auto follow = [&](const Tensor& tensor) {
      if (!is_plain(tensor)) return;
      mark(tensor, std::max(kPlaceholders, values_of(tensor)));
      if (!tensor.is_floating_point() || tensor.itemsize() < 2 || !tensor.is_non_overlapping_and_dense()) return;
      Computing computing;
      host(tensor).nan_to_num_(1, 1, -1);  // a made-up overflow would send the program down an unusual path
    };
    for (const auto& each : tensors_) {
      if (each.written && unknown_)
        follow(each.tensor);
      else if (each.written && !each.read && is_whole(each.tensor))
        mark(each.tensor, kKnown);
    }
    for (size_t i = first_; i < stack_.size() && unknown_; i++) for_each_tensor(stack_[i], follow);
  }

  void skip(const Plan& plan, c10::Device device, Treatment treatment) {
    if (plan.guessed) note_guess("made-up size", op_);
    c10::DeviceGuard guard(device);
    auto placeholder = [&](const Tensor& t) { return role_ == Role::kHoldsForAll ? 1 : placeholder_for(t); };
    for (size_t i = 0; i < tensors_.size(); i++) {
      const auto& [tensor, read, written] = tensors_[i];
      const auto& meta = plan.metas[i];
      if (!written) continue;
      if (tensor.sizes() != meta.sizes()) tensor.resize_(meta.sizes());
      leave_unknown(tensor, read ? std::nullopt : std::optional(placeholder(tensor)));
    }
    stack_.resize(first_);
    for (IValue result : plan.results) {
      change_tensors(result, [&](const Tensor& meta) {
        if (!meta.defined()) return meta;
        for (size_t i = 0; i < tensors_.size(); i++)
          if (tensors_[i].written && meta.is_same(plan.metas[i])) return tensors_[i].tensor;
        auto dtype = treatment.dtype ? c10::ScalarType(treatment.dtype - 1) : meta.scalar_type();
        auto* allocator = device.is_cpu() ? c10::GetCPUAllocator() : &device_allocator;
        DispatchKeySet key(device.is_cpu() ? DispatchKey::CPU : DispatchKey::PrivateUse1);
        Tensor made = treatment.contiguous || !meta.is_non_overlapping_and_dense()
                          ? at::detail::empty_generic(meta.sizes(), allocator, key, dtype, std::nullopt)
                          : at::detail::empty_strided_generic(meta.sizes(), meta.strides(), allocator, key, dtype);
        leave_unknown(made, placeholder(made));
        return made;
      });
      stack_.push_back(std::move(result));
    }
  }

  const c10::OperatorHandle& op_;
  c10::Stack& stack_;
  const Role role_;
  const size_t first_;
  c10::SmallVector<Argument, 6> tensors_;
  bool plain_ = true, unknown_ = false, unfilled_ = false, has_out_ = false;
  size_t bytes_ = 0;
  double broadcast_ = 1;
};

// `compute` runs the operator on the stack.
template <typename Compute>
void serve(const c10::OperatorHandle& op, c10::Stack& stack, c10::Device device, Treatment treatment,
           Compute&& compute) {
  Role role = active() ? role_of(op) : Role::kTouchesNoValues;
  if (role == Role::kTouchesNoValues) return compute();
  c10::impl::ExcludeDispatchKeyGuard unobserved(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                c10::autocast_dispatch_keyset | c10::python_ks);
  Call(op, stack, role).serve(device, treatment, compute);
}

}  // namespace npu::shapes
