// One operator of each kind. The writing ones use raw pointers, so nothing is tracked by chance.
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <torch/library.h>

namespace kinds {

using at::Tensor;
using Maybe = std::optional<Tensor>;

void twice(const Tensor& x) {
  for (int64_t i = 0; i < x.numel(); ++i) x.data_ptr<float>()[i * x.stride(0)] *= 2;
}

// A view that the dispatcher never sees being made.
Tensor raw(const Tensor& x, at::ScalarType dtype, int64_t size, int64_t offset) {
  auto keys = x.key_set();
  auto view = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, c10::Storage(x.storage()), keys, c10::scalarTypeToTypeMeta(dtype));
  view.unsafeGetTensorImpl()->set_sizes_contiguous({size});
  view.unsafeGetTensorImpl()->set_storage_offset(offset);
  return view;
}

Tensor part(const Tensor& x, int64_t start, int64_t size) {
  return raw(x, x.scalar_type(), size, x.storage_offset() + start);
}

Tensor& in_place(Tensor& x) { twice(x); return x; }
Tensor& both(Tensor& x, Tensor& y) { twice(x); twice(y); return x; }
Tensor& one_out(const Tensor&, Tensor& out) { twice(out); return out; }
std::tuple<Tensor&, Tensor&> two_outs(const Tensor&, Tensor& a, Tensor& b) {
  twice(a); twice(b);
  return {a, b};
}
void list(at::TensorList xs) { for (const auto& x : xs) twice(x); }
void holes(const c10::List<Maybe>& xs) { for (Maybe x : xs) if (x) twice(*x); }
void maybe(const Tensor&, const Maybe& y) { if (y) twice(*y); }
void nothing(int64_t, const Tensor&, Tensor& y) { twice(y); }
Tensor fresh(Tensor& x) { twice(x); return x.clone(); }
void undeclared(Tensor&, const Tensor& y) { y.mul_(2); }
void composite(Tensor& x) { twice(x); }
const Tensor& shorten(const Tensor& x) {
  x.unsafeGetTensorImpl()->set_sizes_contiguous({x.size(0) - 1});
  return x;
}

Tensor tail(int64_t, const Tensor& x, std::optional<int64_t> start) {
  return part(x, start.value_or(2), x.size(0) - start.value_or(2));
}
Tensor by_aten(const Tensor& x, at::IntArrayRef range) { return x.slice(0, range[0], range[1]); }
Tensor blob(const Tensor& x) { return at::from_blob(x.data_ptr<float>() + 2, {2}); }
std::vector<Tensor> halves(const Tensor& x) { return {part(x, 0, 2), part(x, 2, 2)}; }
std::tuple<Tensor, Tensor, Tensor> ends(const Tensor& x) {
  return {part(x, 0, 2), x.clone(), part(x, 2, 2)};
}
Tensor frozen(const Tensor& x) { return part(x, 2, 2); }
Tensor bits(const Tensor& x) { return raw(x, at::kInt, x.numel(), x.storage_offset()); }
Tensor pairs(const Tensor& x) { return raw(x, at::kComplexFloat, x.numel() / 2, 0); }
Tensor perhaps(const Tensor& x, bool copy) { return copy ? x.clone() : x; }
Tensor either(const Tensor& x, const Tensor& y, bool second) { return part(second ? y : x, 2, 2); }
Tensor pick(at::TensorList xs, int64_t which) { return part(xs[which], 2, 2); }

void define(torch::Library& m) {
  m.def("in_place_(Tensor(a!) x) -> Tensor(a!)", torch::dispatch(c10::kCPU, in_place));
  m.def("both_(Tensor(a!) x, Tensor(b!) y) -> Tensor(a!)", torch::dispatch(c10::kCPU, both));
  m.def("fill.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", torch::dispatch(c10::kCPU, one_out));
  m.def("fill.two(Tensor x, *, Tensor(a!) a, Tensor(b!) b) -> (Tensor(a!), Tensor(b!))",
        torch::dispatch(c10::kCPU, two_outs));
  m.def("listed(Tensor[](a!) xs) -> ()", torch::dispatch(c10::kCPU, list));
  m.def("holes(Tensor(a!)?[] xs) -> ()", torch::dispatch(c10::kCPU, holes));
  m.def("maybe(Tensor x, Tensor!? y=None) -> ()", torch::dispatch(c10::kCPU, maybe));
  m.def("nothing(int ks, Tensor errno, Tensor! new) -> ()", torch::dispatch(c10::kCPU, nothing));
  m.def("fresh(Tensor! x) -> Tensor", torch::dispatch(c10::kCPU, fresh));
  m.def("undeclared(Tensor! x, Tensor y) -> ()", torch::dispatch(c10::kCPU, undeclared));
  m.def("composite(Tensor! x) -> ()", composite);
  m.def("shorten_(Tensor(a!) x) -> Tensor(a!)", torch::dispatch(c10::kCPU, shorten));
  m.def("excluded_(Tensor(a!) x) -> Tensor(a!)", torch::dispatch(c10::kCPU, in_place));
  m.def("tail(int n, Tensor(a) x, int? start=None) -> Tensor(a)", torch::dispatch(c10::kCPU, tail));
  m.def("by_aten(Tensor(a) x, int[] range) -> Tensor(a)", torch::dispatch(c10::kCPU, by_aten));
  m.def("blob(Tensor(a) x) -> Tensor(a)", torch::dispatch(c10::kCPU, blob));
  m.def("halves(Tensor(a -> *) x) -> Tensor(a)[]", torch::dispatch(c10::kCPU, halves));
  m.def("ends(Tensor(a) x) -> (Tensor(a), Tensor, Tensor(a))", torch::dispatch(c10::kCPU, ends));
  m.def("frozen(Tensor(a) x) -> Tensor(a)", torch::dispatch(c10::kCPU, frozen));
  m.def("bits(Tensor(a) x) -> Tensor(a)", torch::dispatch(c10::kCPU, bits));
  m.def("pairs(Tensor(a) x) -> Tensor(a)", torch::dispatch(c10::kCPU, pairs));
  m.def("perhaps(Tensor(a) x, bool copy) -> Tensor(a)", torch::dispatch(c10::kCPU, perhaps));
  m.def("either(Tensor(a) x, Tensor(b) y, bool second) -> Tensor(a|b)",
        torch::dispatch(c10::kCPU, either));
  m.def("pick(Tensor(a)[] xs, int which) -> Tensor(a)", torch::dispatch(c10::kCPU, pick));
}

} // namespace kinds

TORCH_LIBRARY(kinds_plain, m) { kinds::define(m); }
TORCH_LIBRARY(kinds_boxed, m) { kinds::define(m); }
TORCH_LIBRARY(kinds_typed, m) { kinds::define(m); }
TORCH_LIBRARY(kinds_python, m) { kinds::define(m); }
