using torch::jit::Stack;

template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const auto& item : value.toListRef()) for_each_tensor(item, visit);
  } else if (value.isTuple()) {
    for (const auto& item : value.toTupleRef().elements()) for_each_tensor(item, visit);
  } else if (value.isGenericDict()) {
    for (const auto& item : value.toGenericDict()) for_each_tensor(item.value(), visit);
  }
}

inline void increment_version(const at::Tensor& tensor) {
  if (tensor.defined()) torch::autograd::increment_version(tensor);
}

inline void increment_version(const c10::IValue& value) {
  for_each_tensor(value, torch::autograd::increment_version);
}

template <class T>
void increment_version(c10::ArrayRef<T> tensors) {
  for (const auto& tensor : tensors) increment_version(tensor);
}

inline c10::OperatorHandle find_operator(const char* name, const char* overload) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

// The backend takes its arguments off the stack, so a boxed kernel keeps those that it needs.
inline c10::IValue argument(
    const c10::OperatorHandle& op, Stack* stack, size_t position, std::string_view name) {
  const auto& declared = op.schema().arguments();
  TORCH_CHECK(
      position < declared.size() && declared[position].name() == name,
      "The layer was generated for another schema than ", op.schema(), ". Generate it again.");
  return (*stack)[stack->size() - declared.size() + position];
}
