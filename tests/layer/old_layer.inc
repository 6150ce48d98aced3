// A sound layer in the manner of early 2021, for the schemas in test_layer_audit.py.
namespace torch { namespace InplaceOrView { namespace {
Tensor & neg_(c10::DispatchKeySet keys, Tensor & self) {
  {
    at::AutoDispatchBelowInplaceOrView below(true);
    at::redispatch::neg_(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::InplaceOrView), self);
  }
  torch::autograd::increment_version(self);
  return self;
}
Tensor & neg_out_out(c10::DispatchKeySet keys, const Tensor & self, Tensor & out) {
  {
    at::AutoDispatchBelowInplaceOrView below(true);
    at::redispatch::neg_outf(keys & c10::after_InplaceOrView_keyset, self, out);
  }
  torch::autograd::increment_version(out);
  return out;
}
void _foreach_neg_(c10::DispatchKeySet keys, TensorList self) {
  {
    at::AutoDispatchBelowInplaceOrView below(true);
    at::redispatch::_foreach_neg_(keys & c10::after_InplaceOrView_keyset, self);
  }
  for (const auto & each : self) if (each.defined()) torch::autograd::increment_version(each);
}
Tensor as_strided(c10::DispatchKeySet keys, const Tensor & self, IntArrayRef size, IntArrayRef stride, c10::optional<int64_t> storage_offset) {
  auto made = ([&]() {
    at::AutoDispatchBelowInplaceOrView below(true);
    return at::redispatch::as_strided(keys & c10::after_InplaceOrView_keyset, self, size, stride, storage_offset);
  })();
  std::function<Tensor(const Tensor&)> again = nullptr;
  if (!self.unsafeGetTensorImpl()->support_as_strided()) {
    auto sizes = size.vec();
    auto offset = storage_offset;
    again = [=](const Tensor& other) { return other.as_strided(sizes, stride.vec(), offset); };
  }
  auto tag = CreationMeta::DEFAULT;
  if (!at::GradMode::is_enabled()) tag = CreationMeta::NO_GRAD_MODE;
  return torch::autograd::as_view(self, made, true, true, again, tag);
}
}}
TORCH_LIBRARY_IMPL(aten, InplaceOrView, m) {
  m.impl("neg_", TORCH_FN(InplaceOrView::neg_));
  m.impl("neg.out", TORCH_FN(InplaceOrView::neg_out_out));
  m.impl("_foreach_neg_", TORCH_FN(InplaceOrView::_foreach_neg_));
  m.impl("as_strided", TORCH_FN(InplaceOrView::as_strided));
}
}
