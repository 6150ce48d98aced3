using torch::autograd::as_view;
using torch::autograd::CreationMeta;

inline Stack copy_arguments(const c10::OperatorHandle& op, Stack* stack) {
  return Stack(stack->end() - op.schema().arguments().size(), stack->end());
}

inline c10::IValue& result_at(const c10::OperatorHandle& op, Stack* stack, size_t position) {
  TORCH_CHECK(
      position < op.schema().returns().size(),
      "The layer was generated for another schema than ", op.schema(), ". Generate it again.");
  return (*stack)[stack->size() - op.schema().returns().size() + position];
}

// Makes a view again on a new base, by calling its operator again.
struct Replay final : torch::autograd::ViewFunc {
  Replay(
      c10::OperatorHandle op, Stack arguments, const at::Tensor& base, size_t base_position,
      size_t result_position, size_t element)
      : op_(op), arguments_(std::move(arguments)), base_position_(base_position),
        result_position_(result_position), element_(element) {
    for (auto& value : arguments_) {
      if (value.isList()) value = value.toList().copy();
    }
    if (arguments_[base_position].isList()) {
      const auto bases = arguments_[base_position].toListRef();
      while (base_element_ + 1 < bases.size() && !bases[base_element_].isSameIdentity(base)) {
        ++base_element_;
      }
    } else {
      arguments_[base_position] = c10::IValue();
    }
  }

  at::Tensor operator()(const at::Tensor& base) const override {
    Stack stack = arguments_;
    if (stack[base_position_].isList()) {
      auto bases = stack[base_position_].toList().copy();
      bases.set(base_element_, base);
      stack[base_position_] = bases;
    } else {
      stack[base_position_] = base;
    }
    op_.callBoxed(stack);
    const auto& result = stack[result_position_];
    return (result.isList() ? result.toListRef().at(element_) : result).toTensor();
  }

  std::unique_ptr<ViewFunc> clone_and_set(
      std::optional<std::vector<c10::SymInt>>, std::optional<std::vector<at::Tensor>>)
      const override {
    return std::make_unique<Replay>(*this);
  }

  c10::OperatorHandle op_;
  Stack arguments_;
  size_t base_position_, result_position_, element_, base_element_ = 0;
};

inline bool is_dense(const at::Tensor& tensor) {
  const auto* impl = tensor.unsafeGetTensorImpl();
  return tensor.has_storage() && impl->support_as_strided() && !impl->is_python_dispatch();
}

inline bool needs_replay(const at::Tensor& base, const at::Tensor& view) {
  return !is_dense(base) || !is_dense(view) || base.dtype() != view.dtype() ||
      base.is_conj() != view.is_conj() || base.is_neg() != view.is_neg() ||
      c10::AutogradState::get_tls_state().get_view_replay_enabled();
}

// What by_strides needs to know of a tensor, without keeping it alive.
struct Shape {
  explicit Shape(const at::Tensor& tensor)
      : sizes(tensor.sym_sizes().vec()), strides(tensor.sym_strides().vec()),
        offset(tensor.sym_storage_offset()), is_complex(tensor.is_complex()),
        is_conj(tensor.is_conj()), is_neg(tensor.is_neg()) {}
  std::vector<c10::SymInt> sizes, strides;
  c10::SymInt offset;
  bool is_complex, is_conj, is_neg;
};

// A view of the source's storage, made with ATen's own operators, which have derivatives.
inline at::Tensor by_strides(at::Tensor source, Shape shape) {
  if (source.is_conj()) source = source._conj();
  if (source.is_neg()) source = source._neg_view();
  if (source.is_complex() && !shape.is_complex) source = at::view_as_real(source);
  const bool makes_pairs = shape.is_complex && !source.is_complex();
  if (makes_pairs) {
    for (auto& stride : shape.strides) stride *= 2;
    shape.offset *= 2;
    shape.sizes.emplace_back(2);
    shape.strides.emplace_back(1);
  }
  auto view = source.as_strided_symint(shape.sizes, shape.strides, shape.offset);
  if (makes_pairs) view = at::view_as_complex(view);
  if (shape.is_conj) view = view._conj();
  return shape.is_neg ? view._neg_view() : view;
}

inline std::function<at::Tensor(const at::Tensor&)> reverse_of(const at::Tensor& base) {
  const bool has_strides = base.layout() == at::kStrided && !base.is_nested();
  return [shape = has_strides ? std::optional<Shape>(base) : std::nullopt](const at::Tensor& view) {
    TORCH_CHECK_NOT_IMPLEMENTED(shape, "A base without strides cannot be rebuilt from its view.");
    return by_strides(view, *shape);
  };
}

// The result on the storage of the base, or an undefined tensor if it is a copy.
inline at::Tensor on_storage_of(const at::Tensor& base, const at::Tensor& result) {
  if (!is_dense(base) || !is_dense(result) || result.is_alias_of(base)) return result;
  // from_blob wraps the same memory in another storage.
  const auto start = reinterpret_cast<uintptr_t>(base.storage().data());
  if (start == 0 || result.device() != base.device()) return {};
  const auto distance = reinterpret_cast<uintptr_t>(result.const_data_ptr()) - start;
  if (distance >= base.storage().nbytes() || distance % result.itemsize() != 0) return {};
  c10::InferenceMode outside(false);
  at::AutoDispatchBelowADInplaceOrView guard;
  auto moved = at::empty({0}, result.options());
  return moved.set_(base.storage(), distance / result.itemsize(), result.sizes(), result.strides());
}

// An alias mark only says "may": the argument itself and a copy need no record.
template <class Record>
void track(const at::Tensor& base, at::Tensor& result, size_t element, const Record& record) {
  if (base.is_inference() || !result.defined() || result.is_same(base) || result.is_view()) return;
  auto view = on_storage_of(base, result);
  if (!view.defined()) return;
  // as_view refuses a tensor that autograd has seen, as it has if the backend calls ATen.
  if (torch::autograd::impl::get_autograd_meta(view)) view = view.tensor_data();
  if (c10::toRealValueType(base.scalar_type()) != c10::toRealValueType(view.scalar_type())) {
    result = as_view(base, view, false, false); // no gradient passes through a cast of bits
    return;
  }
  auto history = std::exchange(result, record(base, view, element));
  // With no Autograd kernel above, the view would be a leaf that swallows its gradient.
  if (result.is_view() && base.requires_grad() && at::GradMode::is_enabled() &&
      !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality)) {
    if (history.is_same(result) || !history.grad_fn()) {
      if (!is_dense(base) || !is_dense(result)) return;
      history = by_strides(base, Shape(result));
    }
    torch::autograd::impl::set_gradient_edge(result, torch::autograd::impl::gradient_edge(history));
  }
}

template <class Record>
void for_each_view(
    const c10::IValue& bases, at::Tensor& result, const Record& record, size_t element = 0) {
  for_each_tensor(bases, [&](const at::Tensor& base) { track(base, result, element, record); });
}

template <class Record>
void for_each_view(const c10::IValue& bases, c10::IValue& result, const Record& record) {
  if (result.isTensor()) for_each_view(bases, result.toTensor(), record);
  if (!result.isList()) return;
  auto list = result.toList();
  for (size_t element = 0; element < list.size(); ++element) {
    auto item = list.get(element);
    if (item.isTensor()) for_each_view(bases, item.toTensor(), record, element);
    list.set(element, std::move(item));
  }
}

template <class Result, class Record>
void for_each_view(const c10::IValue& bases, Result& result, const Record& record) {
  c10::IValue boxed(std::move(result));
  for_each_view(bases, boxed, record);
  result = std::move(boxed).to<Result>();
}
