// The few operators that the bridge cannot serve.
#pragma once

#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/contiguous_native.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_native.h>

#include "attention.h"
#include "bridge.h"

namespace npu::kernels {

using c10::IntArrayRef;
using Dtype = std::optional<c10::ScalarType>;
using Layout = std::optional<c10::Layout>;
using Device = std::optional<c10::Device>;
using Flag = std::optional<bool>;
using Format = std::optional<c10::MemoryFormat>;

constexpr auto kNotSupported = "\n[ERROR] ERR01007 OPS feature not supported (emulated)";

inline bool is_channels_last(Format format) {
  return format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d;
}

template <typename... Values>
Treatment check_call(Check& check, const Values&... values) {
  IValue arguments[] = {values...};
  return check(arguments);
}

// The check of a call that has not come boxed. It gives the results if a workaround has taken the call.
template <typename... Values>
std::optional<c10::Stack> check_or_detour(Check& check, const Values&... values) {
  if (!takes_detour(check_call(check, values...))) return std::nullopt;
  c10::Stack stack{values...};
  take_detour(check.handle(), &stack);
  return stack;
}

inline Tensor empty(IntArrayRef size, Dtype dtype, Layout layout, Device device, Flag pin, Format format) {
  static Check check("aten::empty", "memory_format");
  if (is_channels_last(format)) check_call(check, size, dtype, layout, device, pin, format);
  TORCH_CHECK(!pin.value_or(false), "Only dense CPU tensors can be pinned");
  if (dtype && !Inside::now) tally::note_float64(*dtype);
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &device_allocator, DispatchKeySet(DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

inline Tensor empty_strided(IntArrayRef size, IntArrayRef stride, Dtype dtype, Layout, Device device, Flag) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &device_allocator, DispatchKeySet(DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

// The CPU's kernel returns a tensor with no memory at all.
inline Tensor efficient_zeros(IntArrayRef size, Dtype dtype, Layout layout, Device device, Flag pin) {
  return empty(size, dtype, layout, device, pin, std::nullopt).zero_();
}

inline Tensor& copy_(Tensor& to, const Tensor& from, bool non_blocking) {
  use_device();
  if (to.is_same(from)) return to;
  static Check check("aten::copy_");
  if (to.is_privateuseone() && from.is_privateuseone() && check_or_detour(check, to, from, non_blocking)) return to;
  c10::impl::ExcludeDispatchKeyGuard below(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  Views views(to.device());  // one set of views, so that the kernel notices an overlap
  for (const auto& tensor : {to, from})
    if (tensor.is_privateuseone()) check_allocated(tensor);
  shapes::copy(to, from, [&] { views.down(to, false).copy_(views.down(from, false)); });
  if (to.is_cpu()) tally::note_read(from);
  return to;
}

inline Tensor to_copy(const Tensor& self, Dtype dtype, Layout layout, Device device, Flag pin, bool non_blocking,
                      Format format) {
  TORCH_CHECK(!is_channels_last(format), "Only contiguous_format or preserve_format is supported.", kNotSupported);
  // Naming the device, as in `.to("npu", torch.float64)`, keeps float64.
  static Check cast("aten::to", "dtype"), check("aten::_to_copy");
  if (!machine.as_cuda && !device && dtype == c10::kDouble && self.scalar_type() != c10::kDouble &&
      !takes_detour(check_call(cast, self, dtype, non_blocking, false, format))) {
    TORCH_WARN_ONCE("Device do not support double dtype now, dtype cast replace with float. (emulated)");
    dtype = c10::kFloat;
  }
  auto made = dtype.value_or(self.scalar_type());
  if (device ? device->type() == kNpu : self.is_privateuseone()) {
    if (made != self.scalar_type() || self.is_cpu()) tally::note_float64(made);
    if (self.is_privateuseone())
      if (auto results = check_or_detour(check, self, dtype, layout, device, pin, non_blocking, format))
        return results->at(0).toTensor();
  }
  Inside inside(true);
  // A copy that does not block asks for pinned memory, which a hidden device no longer has.
  return at::native::_to_copy(self, dtype, layout, device, pin, non_blocking && machine.shown, format);
}

// torch itself asks for the format that a tensor already has.
inline Tensor contiguous(const Tensor& self, c10::MemoryFormat format) {
  TORCH_CHECK(!is_channels_last(format) || format == self.suggest_memory_format(),
              "NPU contiguous operator only supported contiguous memory format.", kNotSupported);
  return at::native::contiguous(self, format);
}

inline c10::Scalar item(const Tensor& tensor) {
  use_device();
  tally::note_read(tensor);
  return host(tensor).item();
}

// The CPU's kernel takes no generator, and would draw from the CPU's.
inline std::tuple<Tensor, Tensor> dropout(const Tensor& input, double p, Flag train) {
  static Check check("aten::native_dropout");
  if (auto results = check_or_detour(check, input, p, train))
    return {results->at(0).toTensor(), results->at(1).toTensor()};
  Inside inside(true);
  if (!train.value_or(true))
    return {input.clone(), at::empty_like(input, input.options().dtype(c10::kBool)).fill_(true)};
  auto noise = at::empty_like(input).bernoulli_(1 - p);
  auto mask = noise.to(c10::kBool);
  return {input.mul(p == 1 ? noise : noise.div_(1 - p)), mask};
}

// Without this, Module.to makes new parameters: tied weights come apart and an optimizer goes stale.
// A sparse tensor asserts torch's own answer when its data is swapped, so it must be given that one.
inline bool may_swap_data(const Tensor& self, const Tensor& from) {
  auto plain = [](const Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_privateuseone()) && !tensor.key_set().has(DispatchKey::Python) &&
           !tensor.is_nested() && !tensor.is_quantized() && tensor.layout() == c10::kStrided;
  };
  return (plain(self) && plain(from)) || self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

inline int64_t choose_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                const std::optional<Tensor>& mask, double p, bool causal, std::optional<double> scale,
                                bool grouped) {
  constexpr int64_t kMath = 0, kOverrideable = 4;
  for (const auto& tensor : {query, key, value, mask.value_or(query)}) {
    bool has_memory = tensor.has_storage() && is_dense(tensor) && tensor.is_privateuseone() &&
                      !tensor.key_set().has_any(DispatchKeySet({DispatchKey::Python, DispatchKey::Functionalize}));
    if (tensor.defined() && !has_memory) return kMath;
  }
  if (c10::impl::tls_is_dispatch_key_included(DispatchKey::FuncTorchDynamicLayerFrontMode)) return kMath;
  c10::impl::ExcludeDispatchKeyGuard unobserved(c10::python_ks);
  auto like = [](const Tensor& tensor) {
    auto cpu = host(tensor);
    if (tensor.defined() && tensor.requires_grad() && !cpu.is_inference()) cpu.set_requires_grad(true);
    return cpu;
  };
  auto path = attention_on_chip({query, key, value, mask, causal});
  if (path == ChipPath::kMath) return kMath;
  // The CPU's fused kernel has no dropout, and one head size. attention.py serves those calls.
  if (path == ChipPath::kFused && (p > 0 || value.size(3) != query.size(3)) && query.numel() && key.numel() &&
      query.size(0) == key.size(0) && key.sizes().slice(0, 3) == value.sizes().slice(0, 3) &&
      (grouped ? query.size(1) % key.size(1) == 0 : query.size(1) == key.size(1)) &&
      at::globalContext().userEnabledFlashSDP())
    return kOverrideable;
  return at::_ops::_fused_sdp_choice::call(like(query), like(key), like(value), mask ? like(*mask) : mask, p, causal,
                                           scale, grouped);
}

// For operators that touch only sizes and strides, whose CPU kernel serves any device.
template <DispatchKey cpu_key>
void as_it_is(const c10::OperatorHandle& op, c10::Stack* stack) {
  op.redispatchBoxed(DispatchKeySet(cpu_key), stack);
}

}  // namespace npu::kernels

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &npu::kernels::choose_attention)
}
