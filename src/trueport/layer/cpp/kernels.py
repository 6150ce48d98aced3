"""One operator's kernel, boxed or typed. The two differ only in how they reach their values."""

from collections.abc import Callable, Iterator

from trueport.layer.cpp.names import operator_struct, parameter_names
from trueport.layer.cpp.signature import Signature
from trueport.layer.plan import Plan, View

_GUARD = "at::AutoDispatchBelowADInplaceOrView guard;"
_BELOW = "ks & c10::after_ADInplaceOrView_keyset"


def boxed_kernel(plan: Plan, function: str) -> Iterator[str]:
    names = parameter_names(plan.schema)
    yield f"void {function}(const c10::OperatorHandle& op, c10::DispatchKeySet ks, Stack* stack) {{"
    for position in sorted({*plan.writes, *(view.base for view in plan.views)}):
        name = plan.schema.arguments[position].name
        yield f'  const c10::IValue {names[position]} = argument(op, stack, {position}, "{name}");'
    if plan.views and plan.is_differentiable:
        yield "  const Stack arguments = copy_arguments(op, stack);"
    yield from ("  {", f"    {_GUARD}", f"    op.redispatchBoxed({_BELOW}, stack);", "  }")
    yield from _bookkeeping(plan, names, "result_at(op, stack, {})".format, "op, arguments")
    yield "}"


def typed_kernel(plan: Plan, function: str, signature: Signature) -> Iterator[str]:
    schema, names = plan.schema, parameter_names(plan.schema)
    parameters = map(" ".join, zip(signature.parameters, names, strict=True))
    yield f"{signature.result} {function}({', '.join(['c10::DispatchKeySet ks', *parameters])}) {{"
    handle = f'find_operator("{schema.namespace}::{schema.name}", "{schema.overload}")'
    if schema.namespace == "aten":  # PyTorch has compiled these calls already
        call = f"at::_ops::{operator_struct(schema)}::redispatch"
    else:
        yield f"  static const auto op = {handle}"
        yield f"      .typed<{signature}>();"
        call, handle = "op.redispatch", "op"
    call += f"({', '.join([_BELOW, *names])});"
    is_kept = bool(schema.results) and not signature.returns_arguments
    if is_kept:
        yield from ("  auto returned = [&] {", f"    {_GUARD}", f"    return {call}", "  }();")
    else:
        yield from ("  {", f"    {_GUARD}", f"    {call}", "  }")
    result = "std::get<{}>(returned)" if len(schema.results) > 1 else "returned"
    yield from _bookkeeping(plan, names, result.format, f"{handle}, Stack{{{', '.join(names)}}}")
    handed_back = ", ".join(names[at] for at in plan.handed_back if at is not None)
    if is_kept:
        yield "  return returned;"
    elif len(schema.results) == 1:
        yield f"  return {handed_back};"
    elif schema.results:
        yield f"  return std::forward_as_tuple({handed_back});"
    yield "}"


def _bookkeeping(
    plan: Plan, names: list[str], result: Callable[[int], str], call: str
) -> Iterator[str]:
    for position in plan.writes:
        yield f"  increment_version({names[position]});"
    if plan.views and plan.is_differentiable:
        yield "  const auto tag = c10::InferenceMode::is_enabled() ? CreationMeta::INFERENCE_MODE"
        yield "      : !at::GradMode::is_enabled() ? CreationMeta::NO_GRAD_MODE"
        yield f"      : CreationMeta::{'MULTI_OUTPUT_NODE' if plan.is_multi_output else 'DEFAULT'};"
    for view in plan.views:
        yield f"  for_each_view({names[view.base]}, {result(view.result)},"
        yield "      [&](const at::Tensor& base, const at::Tensor& view, size_t element) {"
        yield from (f"    {line}" for line in _record(plan, view, call))
        yield "  });"


def _record(plan: Plan, view: View, call: str) -> Iterator[str]:
    flags = "/*is_bw_differentiable=*/{0}, /*is_fw_differentiable=*/{0}"
    if not plan.is_differentiable:
        yield f"return as_view(base, view, {flags.format('false')});"
        return
    replay = f"std::make_unique<Replay>({call}, base, {view.base}, {view.result}, element)"
    if plan.always_replays:
        yield f"auto replay = {replay};"
        yield "auto reverse = reverse_of(base);"
    else:
        yield "std::unique_ptr<torch::autograd::ViewFunc> replay;"
        yield "std::function<at::Tensor(const at::Tensor&)> reverse;"
        yield "if (needs_replay(base, view)) {"
        yield f"  replay = {replay};"
        yield "  reverse = reverse_of(base);"
        yield "}"
    yield f"return as_view(base, view, {flags.format('true')},"
    yield "    std::move(replay), std::move(reverse), tag);"
