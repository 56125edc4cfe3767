// Registers the device with torch, and gives Python its controls. An exception must never cross into ctypes.
#include <pthread.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <iterator>
#include <sstream>

#include "guard.h"
#include "kernels.h"
#include "memory_controls.h"

namespace npu {

void register_autocast();

namespace {

using torch::CppFunction;
using torch::Library;

// Remembers which operators have a kernel of their own. Its libraries are leaked, like the device they serve.
class Registry {
 public:
  Registry(DispatchKey key, DispatchKey cpu_key)
      : library_(*new Library(Library::IMPL, "aten", key, __FILE__, __LINE__)), cpu_key_(cpu_key) {}

  template <typename Kernel>
  void add(const char* name, Kernel&& kernel) {
    library_.impl(name, std::forward<Kernel>(kernel));
    done_.insert(name);
  }

  // A backend's fallback loses to composite kernels, so every operator with a CPU kernel is named.
  void bridge_the_rest(const std::vector<c10::OperatorName>& operators, const std::set<std::string>& also = {}) {
    for (const auto& op : operators) {
      if (op.getNamespace() != "aten") continue;
      auto name = op.name.substr(6) + (op.overload_name.empty() ? "" : "." + op.overload_name);
      bool wanted = also.count(name) || c10::Dispatcher::singleton().findOp(op)->hasKernelForDispatchKey(cpu_key_);
      if (wanted && !done_.count(name))
        add(name.c_str(), CppFunction::makeFromBoxedFunctor(std::make_unique<Bridge>(op, cpu_key_)));
    }
  }

  // Each of these has a composite kernel and no CPU kernel.
  void gate(const std::vector<c10::OperatorName>& operators, const std::set<std::string>& names,
            DispatchKey composite) {
    for (const auto& op : operators) {
      if (!names.count(c10::toString(op))) continue;
      auto name = c10::toString(op).substr(6);
      if (!done_.count(name) && c10::Dispatcher::singleton().findOp(op)->hasKernelForDispatchKey(composite))
        add(name.c_str(), CppFunction::makeFromBoxedFunctor(std::make_unique<Gate>(op, composite)));
    }
  }

 private:
  Library& library_;
  DispatchKey cpu_key_;
  std::set<std::string> done_;
};

void register_operators(const std::set<std::string>& gated) {
  auto operators = c10::Dispatcher::singleton().getAllOpNames();
  Registry dense(DispatchKey::PrivateUse1, DispatchKey::CPU);
  dense.add("empty.memory_format", TORCH_FN(kernels::empty));
  dense.add("empty_strided", TORCH_FN(kernels::empty_strided));
  dense.add("_efficientzerotensor", TORCH_FN(kernels::efficient_zeros));
  dense.add("copy_", TORCH_FN(kernels::copy_));
  dense.add("_to_copy", TORCH_FN(kernels::to_copy));
  dense.add("_local_scalar_dense", TORCH_FN(kernels::item));
  dense.add("native_dropout", TORCH_FN(kernels::dropout));
  dense.add("record_stream", [](Tensor&, c10::Stream) {});
  Registry autograd(DispatchKey::AutogradPrivateUse1, DispatchKey::CPU);
  for (auto* registry : {&dense, &autograd}) {  // torch would otherwise decompose these above the device
    registry->add("contiguous", TORCH_FN(kernels::contiguous));
    registry->add("_has_compatible_shallow_copy_type", TORCH_FN(kernels::may_swap_data));
  }
  // The commonest views, with no detour.
  dense.add("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  dense.add("view", TORCH_FN(at::native::view));
  dense.add("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  for (const char* name : {"unfold", "view_as_real", "view_as_complex", "is_set_to", "set_.source_Storage",
                           "set_.source_Storage_storage_offset", "set_.source_Tensor"})
    dense.add(name, CppFunction::makeFromBoxedFunction<kernels::as_it_is<DispatchKey::CPU>>());
  dense.bridge_the_rest(operators, {"convolution", "_convolution", "convolution_backward"});
  autograd.gate(operators, gated, DispatchKey::CompositeImplicitAutograd);
  for (auto composite : {DispatchKey::CompositeExplicitAutogradNonFunctional, DispatchKey::CompositeExplicitAutograd,
                         DispatchKey::CompositeImplicitAutograd})
    dense.gate(operators, gated, composite);

  Registry(DispatchKey::SparsePrivateUse1, DispatchKey::SparseCPU).bridge_the_rest(operators);
  Registry(DispatchKey::SparseCsrPrivateUse1, DispatchKey::SparseCsrCPU).bridge_the_rest(operators);
  Registry nested(DispatchKey::NestedTensorPrivateUse1, DispatchKey::NestedTensorCPU);
  for (const char* name : {"_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets"})
    nested.add(name, CppFunction::makeFromBoxedFunction<kernels::as_it_is<DispatchKey::NestedTensorCPU>>());
  nested.bridge_the_rest(operators);

  (new Library(Library::IMPL, "_", DispatchKey::PrivateUse1, __FILE__, __LINE__))
      ->fallback(CppFunction::makeFromBoxedFunction<bridge_unknown>());
  // Older torch leaves this to the device. Without it, no other library's operator is reached, collectives included.
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(DispatchKey::AutogradPrivateUse1))
    (new Library(Library::IMPL, "_", DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__))
        ->fallback(torch::autograd::basicAutogradNotImplementedFallback());
}

}  // namespace

TORCH_LIBRARY(npu_emulator, library) {
  // Python implements this, so that the device needs no Python headers.
  library.def(
      "review(str operator, Any[] arguments) -> (int watched, bool settled, bool whole, bool contiguous, "
      "ScalarType? dtype, bool detour)");
  library.def("synchronize() -> ()");
  // ctypes cannot return a generator.
  library.def("default_generator(int index) -> Generator?",
              [](int64_t index) { return std::optional(default_generator(index)); });
}

TORCH_LIBRARY(npu_tally, library) {
  library.def("seen(str operator, bool locates) -> int");
  library.def("on_host(str operator, int work) -> ()");
  library.def("made_nodes() -> ()");
  library.def("made_float64() -> ()");
  library.def("read(Tensor tensor) -> ()");
}

#pragma GCC visibility push(default)
extern "C" {

// Takes the composite operators to check, by name. Returns null, or why it failed.
const char* npu_register(const char* gated) noexcept {
  static std::string failure;
  static bool tried = false;  // an interrupt can make Python ask twice
  if (std::exchange(tried, true)) return failure.empty() ? nullptr : failure.c_str();
  try {
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    c10::SetAllocator(kNpu, &device_allocator);
    c10::impl::DeviceGuardImplRegistrar(kNpu, new Guard);
    std::istringstream names(gated);
    register_operators({std::istream_iterator<std::string>(names), {}});
    register_autocast();
    pthread_atfork(nullptr, nullptr, [] { machine.forked = machine.initialised.load(); });
    return nullptr;
  } catch (const std::exception& error) {
    return (failure = error.what()).c_str();
  }
}

void npu_set_capacity(int64_t capacity) noexcept {
  for (auto& pool : pools) pool.limit = pool.capacity = capacity;
}

void npu_set_devices(int devices) noexcept {
  machine.devices = std::clamp(devices, 0, kMaxDevices);
  if (current_device >= devices) current_device = 0;
}

void npu_show(bool shown) noexcept {
  machine.shown = shown;
  if (c10::GetCPUAllocator() == (shown ? host_allocator : &checking_allocator))
    c10::SetCPUAllocator(shown ? &checking_allocator : host_allocator);
}

void npu_set_fallbacks(const char* names) noexcept { Fallbacks::get().set(names); }
void npu_forget_answers() noexcept { Check::edition++; }
bool npu_set_inside(bool inside) noexcept { return std::exchange(Inside::now, inside); }
void npu_initialise() noexcept { machine.initialised = true; }
bool npu_initialised() noexcept { return machine.initialised; }
bool npu_forked() noexcept { return machine.forked; }
int npu_current_device() noexcept { return current_device; }
void npu_set_current_device(int device) noexcept { current_device = std::clamp(device, 0, kMaxDevices - 1); }
void npu_act_as_cuda() noexcept { machine.as_cuda = true; }
int64_t npu_draws() noexcept { return machine.draws; }
int64_t npu_next_seed(int device) noexcept { return default_generator(device).get<Generator>()->next_stream().current_seed(); }
tally::Figures* npu_tally() noexcept { return &tally::figures; }
void npu_watch_all_operators() noexcept {
  tally::watch_all_operators([] { return Inside::now; });
}
void npu_charge(int64_t* work) noexcept { *(tally::charged = work) += tally::latest_work; }
Pool* npu_pools() noexcept { return pools; }
}
#pragma GCC visibility pop

}  // namespace npu
