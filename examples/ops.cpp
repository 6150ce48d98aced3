// An operator that writes its argument, and says so in its schema. Nothing bumps the version.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

void scale_(at::Tensor& x, double factor) {
  TORCH_CHECK_NOT_IMPLEMENTED(x.is_contiguous() && x.scalar_type() == at::kFloat, "dense fp32 only");
  float* data = x.data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) data[i] *= factor;
}

TORCH_LIBRARY(example, m) { m.def("scale_(Tensor(a!) x, float factor) -> ()"); }
TORCH_LIBRARY_IMPL(example, CPU, m) { m.impl("scale_", &scale_); }
