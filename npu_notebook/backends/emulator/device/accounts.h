// Each device's use of memory: its cache, its statistics, and the events that a recording of memory reads.
#pragma once

#include <c10/util/Exception.h>

#include <cstdio>
#include <mutex>

#include "cache.h"
#include "machine.h"

namespace npu {

// The figures that Python reads without a call: `Pool` of runtime.py.
struct Pool {
  std::atomic<int64_t> used{0}, peak{0}, capacity{0}, limit{0}, refusals{0};
};
inline Pool pools[kMaxDevices];

struct Stat {
  int64_t current = 0, peak = 0, allocated = 0, freed = 0;

  void add(int64_t amount) {
    peak = std::max(peak, current += amount);
    (amount > 0 ? allocated : freed) += std::abs(amount);
  }
};
enum Measure { kAllocation, kSegment, kAllocatedBytes, kReservedBytes, kRequestedBytes, kMeasures };

// A block was taken (`size` is positive) or given back. `site` is what the recording said of its place in the code.
struct Event {
  int64_t device, data, size, reserved, site;
};

inline std::string spelled(int64_t bytes) {
  if (bytes <= 1024) return c10::str(bytes, " bytes");
  int unit = bytes <= (1 << 20) ? 1 : bytes <= (1 << 30) ? 2 : 3;
  char text[48];
  std::snprintf(text, sizeof text, "%.2f %ciB", double(bytes) / double(1LL << (10 * unit)), " KMG"[unit]);
  return text;
}

enum Heard { kEveryBlock, kThoseThatMatter, kNoBlock };  // by a recording

struct Accounts {
  struct Taken {
    int64_t address, size, requested, data;
    bool small, recorded;
  };

  std::mutex mutex;
  Cache caches[kMaxDevices];
  Stat stats[kMaxDevices][kMeasures][3];  // of all blocks, the large ones and the small ones
  std::vector<Event> events;
  int64_t highest[kMaxDevices]{};  // unlike the peak, no program can reset it
  std::atomic<Heard> heard{kEveryBlock};
  std::atomic<bool> recording{false};  // a recording goes on counting where the chip would be full

  Taken take(const void* data, int64_t bytes, c10::DeviceIndex device, int64_t stream, int64_t site) {
    std::lock_guard lock(mutex);
    if (!std::exchange(configured_, true))
      for (auto& each : caches) each.options = CacheOptions::from_environment();
    auto& cache = caches[device];
    auto* block = cache.take(bytes, stream, pools[device].capacity, pools[device].limit);
    if (!block && recording) block = cache.take(bytes, stream, kUnlimited, kUnlimited);
    if (!block) refuse(bytes, device, " (emulated)");
    block->second.data = reinterpret_cast<int64_t>(data);
    Taken taken{block->first, block->second.size, bytes, block->second.data, block->second.arena.small, site >= 0};
    count(taken, device, 1, site);
    return taken;
  }

  void give_back(const Taken& taken, c10::DeviceIndex device) {
    std::lock_guard lock(mutex);
    caches[device].give_back(taken.address);
    count(taken, device, -1, 0);
  }

  void empty_cache() {
    std::lock_guard lock(mutex);
    for (int device = 0; device < kMaxDevices; device++) {
      caches[device].release_cached();
      follow_cache(device);
    }
  }

  void reset(c10::DeviceIndex device, bool peaks) {
    std::lock_guard lock(mutex);
    for (auto& measure : stats[device])
      for (auto& stat : measure) {
        if (peaks)
          stat.peak = stat.current;
        else
          stat.allocated = stat.freed = 0;
      }
    if (peaks)
      pools[device].peak = pools[device].used.load();
    else
      pools[device].refusals = caches[device].retries = 0;
  }

  // In torch_npu's words. The caller holds the mutex.
  [[noreturn]] void refuse(int64_t bytes, c10::DeviceIndex device, const std::string& cause) {
    auto& pool = pools[device];
    int64_t reserved = caches[device].total();
    follow_cache(device);
    pool.refusals++;
    C10_THROW_ERROR(OutOfMemoryError,
                    c10::str("NPU out of memory. Tried to allocate ", spelled(Cache::segment_for(Cache::padded(bytes))),
                             " (NPU ", int(device), "; ", spelled(pool.capacity), " total capacity; ",
                             spelled(pool.used), " already allocated; ", spelled(pool.used), " current active; ",
                             spelled(std::max<int64_t>(pool.capacity - reserved, 0)), " free; ",
                             pool.limit < pool.capacity ? spelled(pool.limit) + " allowed; " : "", spelled(reserved),
                             " reserved in total by PyTorch).", cause));
  }

 private:
  void add(int device, Measure measure, bool small, int64_t amount) {
    for (int part : {0, 1 + small}) stats[device][measure][part].add(amount);
  }

  void count(const Taken& taken, c10::DeviceIndex device, int sign, int64_t site) {
    add(device, kAllocation, taken.small, sign);
    add(device, kAllocatedBytes, taken.small, sign * taken.size);
    add(device, kRequestedBytes, taken.small, sign * taken.requested);
    if (sign > 0) follow_cache(device);
    const auto& allocated = stats[device][kAllocatedBytes][0];
    pools[device].used.store(allocated.current, std::memory_order_relaxed);
    pools[device].peak.store(allocated.peak, std::memory_order_relaxed);
    if (sign > 0) highest[device] = std::max(highest[device], allocated.current);
    if (recording && taken.recorded) events.push_back({device, taken.data, sign * taken.size, caches[device].total(), site});
  }

  // What was released is counted before what was added, so that the peak is a true one.
  void follow_cache(int device) {
    const auto& cache = caches[device];
    for (auto [measure, now] : {std::pair(kReservedBytes, cache.reserved), {kSegment, cache.segments}})
      for (int sign : {-1, 1})
        for (bool small : {false, true})
          if (int64_t change = now[small] - stats[device][measure][1 + small].current; change * sign > 0)
            add(device, measure, small, change);
  }

  bool configured_ = false;  // as on the chip, the options are read once, at the first use
};

// It is leaked, because tensors outlive static destructors.
inline auto& accounts = *new Accounts;

}  // namespace npu
