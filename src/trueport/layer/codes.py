"""Why each kind of finding matters, and what to do about it."""

# code: why, fix
ADVICE: dict[str, tuple[str | None, str | None]] = {
    # generate and install
    "composite-bypass": (
        "A composite kernel runs above the layer, so a raw write or view in it stays untracked.",
        "Register the kernel for its backend, or give the operator the option fallthrough.",
    ),
    "hidden-write": (
        "An undeclared write made with an ATen call bumps the version today, and not under the "
        "layer.",
        "Look for undeclared writes with trueport sweep. Mark them, or give the option "
        "writes:ARGUMENT; then the option checked ends this warning.",
    ),
    "written": (None, "Build it into the library, or as one that is loaded afterwards."),
    "boxed-instead": (None, None),
    "left-alone": (None, None),
    "excluded": (None, None),
    # audit
    "missing-version-bump": (
        "If autograd saved this tensor, backward uses the new values and is silently wrong.",
        "Call increment_version on each written argument, whether it is returned or not.",
    ),
    "wrong-version-bump": (
        "Backward raises an error about a tensor that has not changed.",
        "Bump only the written arguments, after the redispatch.",
    ),
    "missing-guard": (
        "Operators that the backend calls do the bookkeeping a second time.",
        "Declare at::AutoDispatchBelowADInplaceOrView guard; in the scope of the redispatch.",
    ),
    "wrong-redispatch": (
        "Another kernel runs, or none, or this one calls itself for ever.",
        "Redispatch once, to the same overload, with ks & c10::after_ADInplaceOrView_keyset.",
    ),
    "wrong-arguments": (
        "The backend computes with other values than the caller gave.",
        "Forward each parameter unchanged, in schema order.",
    ),
    "wrong-result": (
        "The caller goes on with another tensor than the schema promises.",
        "Return the written arguments in schema order, and otherwise the recorded results.",
    ),
    "wrong-signature": (
        "The library aborts as it loads, or mixes up the arguments.",
        "Generate the layer again, or audit it against the schemas that it was made from.",
    ),
    "untracked-view": (
        "A write through the view reaches neither the version nor the gradient of its base.",
        "Pass each aliased result to as_view, with the aliased argument as the base.",
    ),
    "wrong-view": (
        "Gradients and versions follow the wrong tensor.",
        "Record just the views that the schema marks, on the aliased argument.",
    ),
    "wrong-creation-tag": (
        "The tag decides whether a later write to the view is refused or gives a wrong gradient.",
        "Take the first that applies: INFERENCE_MODE, NO_GRAD_MODE, MULTI_OUTPUT_NODE, DEFAULT.",
    ),
    "missing-replay": (
        "After a write, autograd rebuilds the view by strides, which is wrong or impossible here.",
        "Give as_view a function that applies the operator to a new base.",
    ),
    "wrong-replay": (
        "After a write, autograd rebuilds another view, and the gradient goes to other elements.",
        "Replay the same operator with copies of the same arguments. Keep an absent one absent.",
    ),
    "missing-kernel": (
        "Versions and views stay untracked, unless the backend's kernel sees to them.",
        "Generate the layer again from these schemas.",
    ),
    "wrong-registration": (
        "The kernel that was meant does not run in the layer.",
        "Register each operator once, on ADInplaceOrView.",
    ),
    "edited-helper": (
        "The audit of the kernels relies on the helpers being as generated.",
        "Generate the layer again.",
    ),
    "not-audited": ("A skipped kernel is not a pass.", None),
    "drift": (None, "Pass --schemas with the schemas that the file was made from."),
    # lint
    "unmarked-write": (
        "A compiler drops or reorders a write that it does not know of, and no version is bumped.",
        "Mark what it writes Tensor(a!). A barrier or a pointer table may truly write nothing.",
    ),
    "underscore-without-write": (
        "Readers take the name to mean a write; autograd and compilers go by the marks.",
        "Mark what it writes Tensor(a!), or rename it.",
    ),
    "unmatched-alias": (
        "Nothing tells which argument the result shares memory with, so nothing tracks it.",
        "Give the argument and the result the same named set, or drop the mark.",
    ),
    "mark-on-non-tensor": (
        "Only tensors have versions and views, so the mark gets no bookkeeping.",
        "Drop the mark, or correct the type.",
    ),
    "compile-refuses": (
        "A model that calls the operator cannot be compiled as one graph.",
        "Return () or new, unmarked tensors, and hand back the arguments in a Python wrapper.",
    ),
    "duplicate-operator": (
        "One namespace can hold only one of them.",
        "Give each library its own file and namespace.",
    ),
}
