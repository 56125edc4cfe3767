// Gives Python the accounts of memory and the controls of shapes only. Only device.cpp includes it.
#pragma once

#include <pthread.h>
#include <torch/library.h>

#include "shapes_on_host.h"

namespace npu {
namespace {

// A forked child frees tensors too, so it must not inherit a mutex from a thread that it does not have.
void unlock() { accounts.mutex.unlock(), shapes::mutex.unlock(); }
const int kForkIsSafe = pthread_atfork([] { shapes::mutex.lock(), accounts.mutex.lock(); }, unlock, unlock);

// Valid until this thread asks again.
template <typename Fill>
const int64_t* numbers(int64_t* count, Fill fill) {
  static thread_local std::vector<int64_t> found;
  std::lock_guard lock(accounts.mutex);
  found.clear();
  fill([&](std::initializer_list<int64_t> row) { found.insert(found.end(), row); });
  *count = found.size();
  return found.data();
}

}  // namespace

// Python implements these, so that the device needs no Python headers.
TORCH_LIBRARY(npu_memory, library) {
  library.def("site() -> int");
  library.def("guessed(str what, str operator) -> ()");
  library.def("attention_path(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal) -> int");
}

#pragma GCC visibility push(default)
extern "C" {

const int64_t* npu_memory_stats(int64_t* count, int device) noexcept {
  return numbers(count, [&](auto add) {
    for (const auto& measure : accounts.stats[device])
      for (const auto& stat : measure) add({stat.current, stat.peak, stat.allocated, stat.freed});
    add({accounts.caches[device].retries});
  });
}

const int64_t* npu_memory_blocks(int64_t* count, int device) noexcept {
  return numbers(count, [&](auto add) {
    for (const auto& [address, b] : accounts.caches[device].blocks())
      if (b.state != Cache::kUnmapped)
        add({b.segment, b.arena.stream, b.arena.small, b.expandable, address, b.size,
             b.state == Cache::kUsed ? b.data : 0});
  });
}

// Each event is given once.
const int64_t* npu_memory_events(int64_t* count) noexcept {
  return numbers(count, [&](auto add) {
    for (const auto& e : std::exchange(accounts.events, {})) add({e.device, e.data, e.size, e.reserved, e.site});
  });
}

void npu_record_memory(bool recording) noexcept { accounts.recording = recording; }
void npu_spare_the_recording() noexcept { accounts.heard = kThoseThatMatter; }
void npu_never_be_full() noexcept { accounts.heard = kNoBlock, accounts.recording = true; }
int64_t npu_highest_memory(int device) noexcept { return accounts.highest[device]; }
void npu_empty_cache() noexcept { accounts.empty_cache(); }
void npu_reset_memory_stats(int device, bool peaks) noexcept { accounts.reset(device, peaks); }

void npu_set_shapes_only(bool on) noexcept { shapes_only = on; }
void npu_follow_unknown_values(bool on) noexcept { shapes::follow(on); }
int npu_set_computing(bool on) noexcept { return std::exchange(Computing::now, on); }
int npu_values_of(c10::StorageImpl* storage) noexcept { return shapes::marks.of(storage); }
int64_t npu_count_unknown() noexcept { return shapes::marks.count(); }
void npu_keep_values(c10::StorageImpl* storage) noexcept { shapes::earlier.keep(storage); }
void npu_put_values_back(c10::StorageImpl* storage) noexcept { shapes::earlier.put_back(storage); }
void npu_mark_values(c10::StorageImpl* storage, int values) noexcept {
  shapes::marks.set(storage, shapes::Values(values));
}
}
#pragma GCC visibility pop

}  // namespace npu
