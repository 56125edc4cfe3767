// With shapes only: which storages hold values that were never computed.
#pragma once

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "views.h"

namespace npu::shapes {

// Placeholders are small, and operators run on them, so that `loss.isfinite()` and the like stay sensible.
enum Values { kKnown, kPlaceholders, kUnfilled };

// Masks, token ids and indices steer a program, so they may be much larger than floats and keep their values.
constexpr size_t kSmallIntegerBytes = 16 << 20;

inline auto& mutex = *new std::mutex;
// It outlasts `shapes_only` while a marked storage is alive.
inline std::atomic<bool> following{false};
inline bool active() { return following.load(std::memory_order_relaxed) && !Computing::now; }

using Weak = c10::weak_intrusive_ptr<c10::StorageImpl>;

class Marks {
 public:
  Values of(c10::StorageImpl* storage) {
    std::lock_guard lock(mutex);
    auto found = marks_.find(storage);
    return found == marks_.end() ? kKnown : found->second.values;
  }

  void set(c10::StorageImpl* storage, Values values) {
    std::lock_guard lock(mutex);
    if (values == kKnown) return void(marks_.erase(storage));
    if (marks_.size() > 2 * alive_ + 1024) forget_the_freed();
    marks_.insert_or_assign(storage, Mark{Weak(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage)), values});
  }

  size_t count() {
    std::lock_guard lock(mutex);
    forget_the_freed();
    return alive_;
  }

 private:
  struct Mark {
    Weak storage;  // it keeps the key from being given to another storage
    Values values;
  };

  void forget_the_freed() {
    std::erase_if(marks_, [](const auto& entry) { return entry.second.storage.expired(); });
    alive_ = marks_.size();
  }

  std::unordered_map<c10::StorageImpl*, Mark> marks_;
  size_t alive_ = 0;
};
inline auto& marks = *new Marks;

inline bool is_plain(const Tensor& tensor) {
  return is_dense(tensor) && tensor.has_storage() && (tensor.is_cpu() || tensor.is_privateuseone()) &&
         !tensor.is_quantized() && !tensor._is_zerotensor();
}
inline Values values_of(const Tensor& tensor) {
  return is_plain(tensor) && tensor.numel() ? marks.of(tensor.storage().unsafeGetStorageImpl()) : kKnown;
}
inline void mark(const Tensor& tensor, Values values) {
  if (is_plain(tensor) && tensor.numel()) marks.set(tensor.storage().unsafeGetStorageImpl(), values);
}

// The storages that had values before shapes only. A large one is copied only just before it is first written to.
class Earlier {
 public:
  void keep(c10::StorageImpl* storage) {
    std::lock_guard lock(mutex);
    kept_.try_emplace(storage, Kept{Weak(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage)), {}});
    if (storage->nbytes() <= kSmallBytes) save(storage);  // batch_norm does not declare that it writes its statistics
  }

  void before_writing(const Tensor& tensor) {
    if (!is_plain(tensor)) return;
    std::lock_guard lock(mutex);
    save(tensor.storage().unsafeGetStorageImpl());
  }

  // With no storage, all of them, which are then forgotten.
  void put_back(c10::StorageImpl* only) {
    decltype(kept_) wanted;
    {
      std::lock_guard lock(mutex);
      if (only)
        wanted.insert(kept_.extract(only));
      else
        wanted.swap(kept_);
    }
    for (const auto& [address, kept] : wanted) {
      auto storage = kept.storage.lock();
      if (!storage) continue;
      size_t size = kept.bytes.size();
      // Only what has changed, since a mapped file may be read-only.
      if (size && size == storage->nbytes() && std::memcmp(storage->data(), kept.bytes.data(), size))
        std::memcpy(storage->mutable_data(), kept.bytes.data(), size);
      marks.set(address, kKnown);
      if (only) keep(only);
    }
  }

 private:
  struct Kept {
    Weak storage;
    std::vector<char> bytes;
  };

  void save(c10::StorageImpl* storage) {
    auto found = kept_.find(storage);
    const auto* data = static_cast<const char*>(storage->data());
    if (found != kept_.end() && found->second.bytes.empty() && data)
      found->second.bytes.assign(data, data + storage->nbytes());
  }

  std::unordered_map<c10::StorageImpl*, Kept> kept_;
};
inline auto& earlier = *new Earlier;

inline bool is_large(const Tensor& tensor) {
  bool is_integer = c10::isIntegralType(tensor.scalar_type(), true);
  return shapes_only && tensor.numel() * tensor.itemsize() > (is_integer ? kSmallIntegerBytes : kSmallBytes);
}
inline bool is_whole(const Tensor& tensor) {
  return is_plain(tensor) && tensor.is_non_overlapping_and_dense() &&
         tensor.numel() * tensor.itemsize() == tensor.storage().nbytes();
}

// For the result of an operator that did not run. Zero is a safe index, and large indices get it from the system.
inline void leave_unknown(const Tensor& tensor, std::optional<double> placeholder) {
  if (!tensor.numel()) return;
  size_t bytes = tensor.storage().nbytes();
  bool is_index = shapes_only && tensor.scalar_type() == c10::kLong && bytes <= kSmallIntegerBytes;
  mark(tensor, bytes <= kSmallBytes || is_index ? kPlaceholders : kUnfilled);
  Computing computing;
  if (placeholder && bytes <= kSmallBytes) host(tensor).fill_(*placeholder);
}
inline double placeholder_for(const Tensor& tensor) { return c10::isIntegralType(tensor.scalar_type(), true) ? 0 : 1; }

// Tells the call log. `what` is a key of GUESSES in catalog/shapes_only.py.
inline void note_guess(const char* what, const c10::OperatorHandle& op) {
  static auto guessed = c10::Dispatcher::singleton().findSchemaOrThrow("npu_memory::guessed", "");
  if (!guessed.hasKernelForDispatchKey(DispatchKey::CPU)) return;  // Python is shutting down
  c10::Stack stack{what, c10::toString(op.operator_name())};
  guessed.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &stack);
}

template <typename Copy>
void copy(const Tensor& to, const Tensor& from, Copy&& really_copy) {
  if (!active() || !is_plain(to) || !is_plain(from)) return really_copy();
  auto source = values_of(from), target = values_of(to);
  if (is_large(to) || is_large(from) || source == kUnfilled || target == kUnfilled) {
    from.expand(to.sizes());  // which raises if the shapes do not match
    return leave_unknown(to, placeholder_for(to));
  }
  Computing computing;
  earlier.before_writing(to);
  really_copy();
  if (source != kKnown || is_whole(to)) mark(to, source);
}

}  // namespace npu::shapes
