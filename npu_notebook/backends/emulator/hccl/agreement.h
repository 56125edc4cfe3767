// Names the ranks whose collectives do not match. gloo would abort the process, or mix up the bytes in silence.
#pragma once

#include <ATen/core/Tensor.h>

#include <torch/csrc/distributed/c10d/Store.hpp>

namespace npu_hccl {

// The first rank to reach a collective describes it in the store, so no rank waits for another.
class Agreement {
 public:
  Agreement(c10::intrusive_ptr<c10d::Store> store, int rank, int size)
      : store_(std::move(store)), rank_(rank), size_(size), group_((store_->add("npu_collective/ranks", 1) - 1) / size) {}

  void check(const char* name, const std::vector<at::Tensor>& tensors) {
    if (size_ == 1 || tensors.empty()) return;
    int64_t values = 0, number = next_++;
    for (const auto& tensor : tensors) values += tensor.numel();
    auto call = c10::str(name, " of ", values, " ", c10::getDtypeNames(tensors[0].scalar_type()).first, " values");
    auto mine = c10::str(call, ", with the shape ", tensors[0].sizes(), ", on rank ", rank_), first = mine;
    try {
      auto stored = store_->compareSet(key(number), {}, std::vector<uint8_t>(mine.begin(), mine.end()));
      first.assign(stored.begin(), stored.end());
      if (number >= kKept && rank_ == 0) store_->deleteKey(key(number - kKept));
    } catch (const std::exception&) {  // the store's host has gone, which the collective itself will say
    }
    TORCH_CHECK(first.starts_with(call), "The ranks disagree about a collective: ", first, "; ", mine, ". (emulated)");
  }

 private:
  static constexpr int64_t kKept = 4096;
  std::string key(int64_t number) const { return c10::str("npu_collective/", group_, "/", number); }

  c10::intrusive_ptr<c10d::Store> store_;
  int rank_, size_;
  int64_t group_;  // a store outlives a group that is destroyed and made again
  std::atomic<int64_t> next_{0};
};

}  // namespace npu_hccl
