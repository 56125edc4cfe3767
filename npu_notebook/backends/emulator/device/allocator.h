// Device memory: host memory that is counted against one device, and refused before it is taken.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "accounts.h"
#include "unfilled.h"

namespace npu {

// Reading the host's figures is slow, so they are read only when the devices' total reaches a new height.
inline int64_t host_room(int64_t wanted) {
  constexpr int64_t kStep = 64LL << 20, kReserve = 256LL << 20;
  static std::atomic<int64_t> cleared{kStep}, most_available{0};
  int64_t used = 0;
  for (int device = machine.devices; device-- > 0;) used += pools[device].used.load(std::memory_order_relaxed);
  used = std::max<int64_t>(used - unfilled_bytes, 0);
  if (used + wanted <= cleared && wanted < 4 * kStep) return wanted;
  auto available = host_available();
  most_available = std::max(most_available.load(), available);
  // Memory that is allocated but not yet written still looks available.
  auto room = std::min(available, most_available - used) - kReserve;
  if (wanted <= room) cleared = used + wanted + kStep;
  return room;
}

// Before the host's memory is taken. The cache has the last word, in `adopt`.
inline void check_room(size_t bytes, c10::DeviceIndex device) {
  int64_t wanted = std::min<size_t>(bytes, kUnlimited / 2);
  bool fits = pools[device].used + wanted <= pools[device].limit;
  int64_t room = !(fits || accounts.recording) ? 0 : stays_unfilled(bytes) ? wanted : host_room(wanted);
  if (wanted == 0 || wanted <= room) return;
  auto cause = c10::str(" The chip would have room, but the emulator's host has only ",
                        spelled(std::max<int64_t>(room, 0)),
                        " to spare. With --shapes-only, large tensors take none of the host's memory.");
  std::lock_guard lock(accounts.mutex);
  if (!fits) accounts.caches[device].release_cached();
  accounts.refuse(wanted, device, fits ? cause : " (emulated)");
}

// Where in the program a block is asked for, as a number that the recording, which is in Python, chooses.
// It is negative for a block that is left out: a tiny one, on a device that is nearly empty.
inline int64_t recorded_site(int64_t bytes, const Pool& pool) {
  bool matters = bytes >= pool.capacity >> 12 || pool.used >= pool.capacity >> 6;
  if (accounts.heard == kNoBlock || (accounts.heard == kThoseThatMatter && !matters)) return -1;
  static auto site = c10::Dispatcher::singleton().findSchemaOrThrow("npu_memory::site", "");
  if (!site.hasKernelForDispatchKey(c10::DispatchKey::CPU)) return 0;  // Python is shutting down
  c10::Stack stack;
  site.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack[0].toInt();
}

// torch_npu hands out 32 streams in turn, besides the default one.
inline int64_t pooled_stream(c10::DeviceIndex device) {
  auto id = c10::impl::getDeviceGuardImpl(kNpu)->getStream({kNpu, device}).id();
  return id == 0 ? 0 : (id - 1) % 32 + 1;
}

// Host memory becomes device memory, without a copy.
inline c10::DataPtr adopt(c10::DataPtr&& host, size_t bytes, c10::DeviceIndex device) {
  struct Block {
    Accounts::Taken taken;
    c10::DeviceIndex device;
    c10::DataPtr host;
  };
  void* data = host.get();
  if (bytes == 0) return {nullptr, c10::Device(kNpu, device)};
  auto site = accounts.recording ? recorded_site(bytes, pools[device]) : 0;
  auto taken = accounts.take(data, bytes, device, pooled_stream(device), site);
  auto release = [](void* context) {
    auto* block = static_cast<Block*>(context);
    accounts.give_back(block->taken, block->device);
    delete block;
  };
  return {data, new Block{taken, device, std::move(host)}, release, c10::Device(kNpu, device)};
}

#if TORCH_MINOR >= 9
using AllocatorBase = c10::DeviceAllocator;
#else
using AllocatorBase = c10::Allocator;
#endif

struct DeviceAllocator final : AllocatorBase {
  c10::DataPtr allocate(size_t bytes) override {
    use_device();
    auto device = resolve(-1);
    check_room(bytes, device);
    return adopt(allocate_on_host(bytes), bytes, device);
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
  bool is_simple_data_ptr(const c10::DataPtr&) const override { return true; }
#if TORCH_MINOR >= 9
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override { accounts.empty_cache(); }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    const auto& ours = accounts.stats[resolve(device)];
    std::lock_guard lock(accounts.mutex);
    for (auto [theirs, measure] : {std::pair(&stats.allocated_bytes, kAllocatedBytes),
                                   {&stats.active_bytes, kAllocatedBytes},
                                   { &stats.reserved_bytes,
                                     kReservedBytes }}) {
      (*theirs)[0].current = ours[measure][0].current;
      (*theirs)[0].peak = ours[measure][0].peak;
    }
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex device) override { accounts.reset(resolve(device), false); }
  void resetPeakStats(c10::DeviceIndex device) override { accounts.reset(resolve(device), true); }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) {  // an override from torch 2.10
    device = resolve(device);
    std::lock_guard lock(accounts.mutex);
    return {std::max<int64_t>(pools[device].capacity - accounts.caches[device].total(), 0), pools[device].capacity};
  }
#endif
};

// The allocators are leaked, because tensors outlive static destructors.
inline auto& device_allocator = *new DeviceAllocator;

// The CPU's allocator while the device is shown. A CPU kernel that computes for a device asks it for its results.
struct CheckingAllocator final : c10::Allocator {
  static inline thread_local c10::DeviceIndex computing_for = -1;

  c10::DataPtr allocate(size_t bytes) override {
    if (computing_for >= 0) check_room(bytes, computing_for);
    return allocate_on_host(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return host_allocator->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};
inline auto& checking_allocator = *new CheckingAllocator;

// Pinned memory is ordinary memory that is remembered.
class PinnedAllocator final : public c10::Allocator {
 public:
  static PinnedAllocator& get() {
    static auto* allocator = new PinnedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    bytes = std::max<size_t>(bytes, 1);
    auto host = allocate_on_host(bytes);
    void* data = host.get();
    std::lock_guard lock(mutex_);
    live_.emplace(static_cast<char*>(data), std::pair(bytes, std::move(host)));
    return {data, data, release, c10::Device(c10::kCPU)};
  }

  bool owns(const void* pointer) {
    const auto* address = static_cast<const char*>(pointer);
    std::lock_guard lock(mutex_);
    auto after = live_.upper_bound(address);
    return after != live_.begin() && address < std::prev(after)->first + std::prev(after)->second.first;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void release(void* data) {
    std::lock_guard lock(get().mutex_);
    get().live_.erase(static_cast<char*>(data));
  }

  std::mutex mutex_;
  std::map<const char*, std::pair<size_t, c10::DataPtr>> live_;
};

}  // namespace npu
