// The few patterns that every collective is an instance of, each carried out by one of gloo's.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "agreement.h"
#include "limits.h"
#include "work.h"

namespace npu_hccl {

using c10d::OpType;
using Started = c10::intrusive_ptr<c10d::Work>;

class Transport {
 public:
  Transport(c10::intrusive_ptr<c10d::Backend> gloo, c10::intrusive_ptr<c10d::Store> store)
      : gloo_(std::move(gloo)), agreement_(std::move(store), gloo_->getRank(), gloo_->getSize()) {}
  ~Transport() { Work::forget(this); }

  // Rank r is sent `outgoing[r]`, and what it sends fills `incoming[r]`. An undefined tensor means nothing.
  // With `splits`, the tensors are instead cut at those byte counts.
  using Splits = std::pair<std::vector<int64_t>, std::vector<int64_t>>;
  Started exchange(const char* name, OpType type, const Tensors& outgoing, const Tensors& incoming,
                   std::optional<Splits> splits = std::nullopt) {
    auto unobserved = prepare(outgoing, incoming);
    auto [sent_counts, received_counts] = splits.value_or(Splits{byte_counts(outgoing), byte_counts(incoming)});
    TORCH_CHECK(sent_counts.size() == size() && received_counts.size() == size(), "HCCL ", name,
                " needs one tensor or split for each of the ", size(), " ranks", kBadParameter);
    auto rank = gloo_->getRank();
    TORCH_CHECK(sent_counts[rank] == received_counts[rank], "All tensor operands to ", name,
                " must have the same size as the tensors that receive them", kBadParameter);
    auto sent = pack(outgoing), received = buffer_for(incoming);
    Tensors outputs;
    std::copy_if(incoming.begin(), incoming.end(), back_inserter(outputs), [](auto& each) { return each.defined(); });
    return track({name, type, outputs, [=] { unpack(received, outputs); }},
                 gloo_->alltoall_base(received, sent, received_counts, sent_counts));
  }

  // Each output becomes every rank's matching input, in rank order.
  Started gather_into(const Tensors& inputs, const Tensors& outputs) {
    agreement_.check("allgather", inputs);
    auto unobserved = prepare(inputs, outputs);
    auto sent = pack(inputs), received = buffer_for(outputs).view({gloo_->getSize(), sent.numel()});
    auto deliver = [=, counts = byte_counts(inputs)] {
      auto columns = received.split_with_sizes(counts, 1);
      for (size_t i = 0; i < outputs.size(); i++) unpack(columns[i].contiguous(), {outputs[i]});
    };
    Tensors own{sent};
    std::vector<Tensors> rows{received.unbind()};
    return track({"allgather", OpType::_ALLGATHER_BASE, outputs, deliver}, gloo_->allgather(rows, own));
  }

  // Reduces `inputs`, laid end to end. Each output takes its values from its offset in the result.
  Started reduce(const char* name, OpType type, const c10d::ReduceOp& operation, const Tensors& inputs,
                 const Tensors& outputs, const std::vector<int64_t>& offsets) {
    auto dtype = inputs.at(0).scalar_type();
    // torch_npu widens bool and uint8 for every reduction but the scattering ones.
    bool widened = (dtype == at::kBool || dtype == at::kByte) && type != OpType::REDUCE_SCATTER;
    check_reducible(widened ? at::kInt : dtype, name);
    check_operation(operation, dtype);
    agreement_.check(name, inputs);
    auto unobserved = prepare(inputs, outputs);
    // gloo has no int16.
    Tensors values{pack(inputs).view(dtype).to(widened || dtype == at::kShort ? at::kInt : dtype)};
    c10d::AllreduceOptions options;
    options.reduceOp = operation;
    if (operation.op_ == c10d::ReduceOp::PREMUL_SUM) values[0].mul_(premultiplier(operation));
    if (operation.op_ == c10d::ReduceOp::PREMUL_SUM || operation.op_ == c10d::ReduceOp::AVG)
      options.reduceOp = c10d::ReduceOp::SUM;
    auto deliver = [=, result = values[0], average = operation.op_ == c10d::ReduceOp::AVG, ranks = gloo_->getSize()] {
      if (average) result.div_(ranks);
      for (size_t i = 0; i < outputs.size(); i++)
        host_view(outputs[i]).copy_(result.narrow(0, offsets[i], outputs[i].numel()).view(outputs[i].sizes()));
    };
    return track({name, type, outputs, deliver}, gloo_->allreduce(values, options));
  }

  Started broadcast(const at::Tensor& tensor, int64_t root) {
    agreement_.check("broadcast", {tensor});
    auto unobserved = prepare({}, {tensor});
    Tensors buffers{pack({tensor})};
    c10d::BroadcastOptions options;
    options.rootRank = root;
    return track({"broadcast", OpType::BROADCAST, {tensor}, [=] { unpack(buffers[0], {tensor}); }},
                 gloo_->broadcast(buffers, options));
  }

  // HCCL has no tags: messages between two ranks match in order.
  Started send(const at::Tensor& tensor, int peer) {
    auto unobserved = prepare({tensor}, {});
    Tensors buffers{pack({tensor})};
    return track({"send", OpType::SEND, {tensor}, [] {}},
                 with_peer("send", peer, [&] { return gloo_->send(buffers, peer, 0); }));
  }

  Started receive(const at::Tensor& tensor, int peer) {
    auto unobserved = prepare({}, {tensor});
    Tensors buffers{buffer_for({tensor})};
    return track({"recv", OpType::RECV, {tensor}, [=] { unpack(buffers[0], {tensor}); }},
                 with_peer("recv", peer, [&] { return gloo_->recv(buffers, peer, 0); }));
  }

  Started barrier(std::chrono::milliseconds timeout) {
    c10d::BarrierOptions options;
    options.timeout = timeout;
    return track({"barrier", OpType::BARRIER, {}, [] {}}, gloo_->barrier(options));
  }

  // For a collective that `exchange` carries out.
  void agree(const char* name, const Tensors& tensors) { agreement_.check(name, tensors); }

 private:
  size_t size() const { return gloo_->getSize(); }

  // On the chip a collective sees the results of those before it, whether or not anybody waited for them.
  static Unobserved prepare(const Tensors& inputs, const Tensors& outputs) {
    Work::settle_writers_of(inputs);
    Work::settle_writers_of(outputs);
    return {};
  }

  static double premultiplier(const c10d::ReduceOp& operation) {
    const auto* factor = static_cast<const c10d::NCCLPreMulSumSupplement*>(operation.supplement_.get());
    TORCH_CHECK(factor, "PREMUL_SUM needs a factor", kBadParameter);
    return factor->tensor_factor.defined() ? factor->tensor_factor.item<double>() : factor->double_factor;
  }

  // Unlike a collective, these use the connection at once, and so learn at once that it is closed.
  Started with_peer(const char* name, int peer, const std::function<Started()>& start) const {
    TORCH_CHECK(peer >= 0 && peer < gloo_->getSize() && peer != gloo_->getRank(), "Invalid rank ", peer, kBadParameter);
    try {
      return start();
    } catch (const std::exception& cause) {
      throw_lost_rank(name, gloo_->getRank(), cause);
    }
  }

  Started track(Work::Operation operation, Started started) const {
    auto work = c10::make_intrusive<Work>(this, gloo_->getRank(), std::move(operation), std::move(started));
    Work::remember(work);
    return work;
  }

  c10::intrusive_ptr<c10d::Backend> gloo_;
  Agreement agreement_;
};

}  // namespace npu_hccl
