// Random numbers. As on the chip, the whole state is a seed and an offset: 16 bytes, which DTensor reads and writes.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <cstring>

#include "machine.h"

namespace npu {

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex device)
      : GeneratorImpl(c10::Device(kNpu, device), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  // What one operator draws from.
  at::Generator next_stream() {
    std::lock_guard lock(mutex_);
    machine.draws++;
    uint64_t mixed = std::exchange(state_.offset, state_.offset + 4) * 0x9E3779B97F4A7C15ULL;
    mixed = (mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9ULL;
    return at::detail::createCPUGenerator(state_.seed ^ mixed ^ (mixed >> 32));
  }

  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_.seed; }
  void set_offset(uint64_t offset) override { state_.offset = offset; }
  uint64_t get_offset() const override { return state_.offset; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return state_.seed;
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof(State), "RNG state is wrong size");
    std::memcpy(&state_, state.data(), sizeof(State));
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    auto state = at::detail::empty_cpu({sizeof(State)}, c10::kByte, false, std::nullopt);
    std::memcpy(state.mutable_data_ptr(), &state_, sizeof(State));
    return state.getIntrusivePtr();
  }

 private:
  Generator* clone_impl() const override {
    auto* copy = new Generator(device_.index());
    copy->state_ = state_;
    return copy;
  }

  struct State {
    uint64_t seed, offset;
  } state_{c10::default_rng_seed_val, 0};
};

inline const at::Generator& default_generator(c10::DeviceIndex device) {
  static const auto* generators = [] {
    auto* all = new std::vector<at::Generator>;
    for (int index = 0; index < kMaxDevices; index++) all->emplace_back(at::make_generator<Generator>(index)).seed();
    return all;
  }();
  return generators->at(device);
}

}  // namespace npu
