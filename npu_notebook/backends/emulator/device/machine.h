// What the emulated machine has, and whether this process may use it.
#pragma once

#include <c10/core/AutogradState.h>
#include <c10/core/Device.h>

#include <atomic>

namespace npu {

constexpr auto kNpu = c10::DeviceType::PrivateUse1;
constexpr int kMaxDevices = 16;

struct Machine {
  std::atomic<int> devices{0};
  std::atomic<bool> shown{false}, initialised{false}, forked{false};
  std::atomic<bool> as_cuda{false};  // for the reference run
  std::atomic<int64_t> draws{0};     // of random numbers, by operators
};
inline Machine machine;
inline thread_local c10::DeviceIndex current_device = 0;

inline c10::DeviceIndex resolve(c10::DeviceIndex index) {
  if (index < 0) index = current_device;
  TORCH_CHECK(index < machine.devices, "NPU function error: c10_npu::SetDevice(", int(index),
              "), error code is 107001\n[Error]: Invalid device ID.\n        Check whether the device ID is valid. ",
              "The emulator has ", machine.devices.load(), " visible.");
  return index;
}

// Called before any work on the device.
inline void use_device() {
  TORCH_CHECK(!machine.forked,
              "Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, you must use the "
              "'spawn' start method");
  if (!machine.initialised.load(std::memory_order_relaxed)) machine.initialised = true;
  // Autograd sized its device queues before this device existed, so backward must run on the calling thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

}  // namespace npu
