// Works out the shapes of an operator's results with its meta kernel, and remembers them.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#include "limits.h"
#include "shapes_marks.h"

namespace npu::shapes {

struct Plan {
  std::vector<Tensor> metas;  // on the meta device, one for each tensor among the arguments, as the operator left them
  c10::Stack results;
  std::exception_ptr failure;
  bool guessed = false;  // a size is only the largest that is possible
};

inline Tensor meta_of(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::ScalarType dtype) {
  return at::detail::empty_strided_meta(sizes, strides, dtype);
}

// How many elements a mask selects. One that was never filled is taken to select all.
inline int64_t selected_by(const Tensor& mask, Plan& plan) {
  plan.guessed |= values_of(mask) != kKnown || is_large(mask);
  if (values_of(mask) == kUnfilled || is_large(mask)) return mask.numel();
  Computing computing;
  return host(mask).count_nonzero().item<int64_t>();
}

// A meta kernel cannot size what a mask selects. Returns whether the plan depends on values.
inline bool select_by_masks(const std::string& name, Arguments real, c10::Stack& metas, Plan& plan) {
  auto indices = [](int64_t count) { return meta_of({count}, {1}, c10::kLong); };
  if (name == "aten::nonzero") {
    const auto& mask = real[0].toTensor();
    plan.results = {meta_of({selected_by(mask, plan), mask.dim()}, {mask.dim(), 1}, c10::kLong)};
  } else if (name == "aten::masked_select") {
    const auto &self = real[0].toTensor(), &mask = real[1].toTensor();
    int64_t all = c10::multiply_integers(at::infer_size(self.sizes(), mask.sizes()));
    plan.results = {meta_of({all ? selected_by(mask, plan) * (all / mask.numel()) : 0}, {1}, self.scalar_type())};
  } else if (name == "aten::index.Tensor") {
    c10::List<std::optional<Tensor>> numbers;
    bool has_mask = false;
    for (size_t i = 0; i < real[1].toListRef().size(); i++) {
      auto index = real[1].toListRef()[i].toOptional<Tensor>().value_or(Tensor());
      if (index.defined() && (index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte)) {
        auto sizes = real[0].toTensor().sizes();
        TORCH_CHECK_INDEX(
            numbers.size() + index.dim() <= sizes.size() && sizes.slice(numbers.size(), index.dim()) == index.sizes(),
            "The shape of the mask ", index.sizes(), " does not match the indexed tensor ", sizes);
        for (int64_t count = selected_by(index, plan), dim = 0; dim < index.dim(); dim++)
          numbers.push_back(indices(count));
        has_mask = true;
      } else {
        numbers.push_back(metas[1].toListRef()[i].toOptional<Tensor>());
      }
    }
    metas[1] = numbers;
    return has_mask;
  }
  return !plan.results.empty();
}

inline std::shared_ptr<const Plan> plan_for(const c10::OperatorHandle& op, Arguments arguments) {
  static auto& plans = *new std::unordered_map<uint64_t, std::shared_ptr<const Plan>>;
  uint64_t seed = std::hash<c10::OperatorName>()(op.operator_name()) + int(c10::get_default_dtype_as_scalartype());
  uint64_t key = Signature(seed, arguments, ~0ULL).hash();
  {
    std::lock_guard lock(mutex);
    if (auto found = plans.find(key); found != plans.end()) return found->second;
  }

  auto plan = std::make_shared<Plan>();
  c10::Stack stack(arguments.begin(), arguments.end());
  for (auto& value : stack) {
    if (value.isGenerator()) value = IValue();
    if (value.isDevice()) value = c10::Device(c10::kMeta);
    change_tensors(value, [&](const Tensor& tensor) {
      if (!tensor.defined()) return tensor;
      bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
      return plan->metas.emplace_back(is_number ? tensor
                                                : meta_of(tensor.sizes(), tensor.strides(), tensor.scalar_type()));
    });
  }
  bool reads_values = select_by_masks(c10::toString(op.operator_name()), arguments, stack, *plan);
  try {
    Computing computing;
    if (plan->results.empty()) {
      op.redispatchBoxed(DispatchKeySet(DispatchKey::Meta), &stack);
      plan->results = std::move(stack);
    }
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).starts_with("KeyboardInterrupt")) throw;
    plan->failure = std::current_exception();
  }
  if (reads_values || plan->failure) return plan;  // a Python error can be raised only once

  std::remove_reference_t<decltype(plans)> dropped;  // after the lock, since dropping a tensor may call Python
  std::lock_guard lock(mutex);
  if (plans.size() > 50'000) dropped.swap(plans);
  return plans.emplace(key, plan).first->second;
}

}  // namespace npu::shapes
