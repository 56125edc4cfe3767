// The aclnn operators that torch_npu's own fills, copies and casts call from C++, where no Python kernel can step in.
#include "runtime.h"
#include "tensor.h"

enum { INVALID_ARGUMENT = 161002 };

// out = (first, or else constant) + scale * second
typedef struct {
  const Tensor *out, *first, *second;
  Number constant, scale;
} Plan;

static Number element(const Tensor* tensor, const Tensor* shape, int64_t index) {
  return load(tensor->type, tensor->data, position_of(tensor, shape, index));
}

static void compute(const Plan* plan) {
  const Tensor* out = plan->out;
  int64_t count = 1;
  for (int dimension = 0; dimension < out->dimensions; dimension++) count *= out->sizes[dimension];
  for (int64_t index = 0; index < count; index++) {
    Number value = plan->first ? element(plan->first, out, index) : plan->constant;
    if (plan->second) value += plan->scale * element(plan->second, out, index);
    store(out->type, out->data, position_of(out, out, index), value);
  }
}

static int is_usable(const Tensor* tensor) { return !tensor || is_known_type(tensor->type); }

static int prepare(Plan plan, uint64_t* workspace_size, Plan** executor) {
  if (!plan.out || !is_usable(plan.out) || !is_usable(plan.first) || !is_usable(plan.second)) return INVALID_ARGUMENT;
  *workspace_size = 0;
  if (getenv("CANN_STAND_IN_WORKSPACE")) *workspace_size = atoll(getenv("CANN_STAND_IN_WORKSPACE"));
  *executor = malloc(sizeof(Plan));
  **executor = plan;
  return OK;
}

// An aclnn operator is two functions: NAMEGetWorkspaceSize makes an executor, and NAME runs it.
#define OPERATOR(name, ...)                                                \
  int name(void* workspace, uint64_t size, Plan* executor, void* stream) { \
    compute(executor);                                                     \
    free(executor);                                                        \
    return OK;                                                             \
  }                                                                        \
  int name##GetWorkspaceSize(__VA_ARGS__, uint64_t* size, Plan** executor)

OPERATOR(aclnnInplaceZero, Tensor* out) { return prepare((Plan){out, .constant = 0}, size, executor); }

OPERATOR(aclnnInplaceOne, Tensor* out) { return prepare((Plan){out, .constant = 1}, size, executor); }

OPERATOR(aclnnInplaceFillScalar, Tensor* out, Number* value) {
  return prepare((Plan){out, .constant = *value}, size, executor);
}

OPERATOR(aclnnInplaceCopy, Tensor* out, Tensor* source) { return prepare((Plan){out, source}, size, executor); }

OPERATOR(aclnnCast, Tensor* source, int type, Tensor* out) { return prepare((Plan){out, source}, size, executor); }

OPERATOR(aclnnAdd, Tensor* first, Tensor* second, Number* alpha, Tensor* out) {
  return prepare((Plan){out, first, second, .scale = *alpha}, size, executor);
}

// torch_npu adds through aclnn only where this one exists too.
OPERATOR(aclnnAdds, Tensor* second, Number* other, Number* alpha, Tensor* out) {
  return prepare((Plan){out, NULL, second, .constant = *other * *alpha, .scale = 1}, size, executor);
}

// HCCL's all_gather pads its buffers with this. No pad is negative there.
OPERATOR(aclnnConstantPadNd, Tensor* source, int64_t* pads, Number* value, Tensor* out) {
  if (!is_usable(out)) return INVALID_ARGUMENT;
  compute(&(Plan){out, .constant = *value});
  for (int dimension = 0; dimension < source->dimensions; dimension++) {
    out->offset += pads[2 * (source->dimensions - 1 - dimension)] * out->strides[dimension];
    out->sizes[dimension] = source->sizes[dimension];
  }
  return prepare((Plan){out, source}, size, executor);
}
