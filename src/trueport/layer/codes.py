"""The findings of `layer`: what each means, why it matters, and what to do about it."""

from trueport.report.codes import Code, Codes

AUDIT = {
    "missing-version-bump": Code(
        "error",
        "A written argument is not bumped, or only in part or under a condition. PyTorch's stock "
        "kernel misses those that are not returned.",
        why="If autograd saved this tensor, backward uses the new values and is silently wrong.",
        fix="Call increment_version on each written argument, whether it is returned or not.",
    ),
    "wrong-version-bump": Code(
        "error",
        "A tensor that is not written is bumped. A warning if a bump comes before the call.",
        why="Backward raises an error about a tensor that has not changed.",
        fix="Bump only the written arguments, after the redispatch.",
    ),
    "missing-guard": Code(
        "error",
        "The key is not excluded during the redispatch.",
        why="Operators that the backend calls do the bookkeeping a second time.",
        fix="Declare at::AutoDispatchBelowADInplaceOrView guard; in the scope of the redispatch.",
    ),
    "wrong-redispatch": Code(
        "error",
        "There is no redispatch, a second one, or one with other keys or to another overload.",
        why="Another kernel runs, or none, or this one calls itself for ever.",
        fix="Redispatch once, to the same overload, with ks & c10::after_ADInplaceOrView_keyset.",
    ),
    "wrong-arguments": Code(
        "error",
        "Arguments are swapped, dropped or changed on the way.",
        why="The backend computes with other values than the caller gave.",
        fix="Forward each parameter unchanged, in schema order.",
    ),
    "wrong-result": Code(
        "error",
        "The kernel returns something else than the schema says.",
        why="The caller goes on with another tensor than the schema promises.",
        fix="Return the written arguments in schema order, and otherwise the recorded results.",
    ),
    "wrong-signature": Code(
        "error",
        "The parameters do not fit the given schema.",
        why="The library aborts as it loads, or mixes up the arguments.",
        fix="Generate the layer again, or audit it against the schemas that it was made from.",
    ),
    "untracked-view": Code(
        "error",
        "A result that is marked as a view is not recorded. A warning if a record is made in "
        "place and what `as_view` returns is dropped.",
        why="A write through the view reaches neither the version nor the gradient of its base.",
        fix="Pass each aliased result to as_view, with the aliased argument as the base.",
    ),
    "wrong-view": Code(
        "error",
        "A record has the wrong base or differentiability, or the schema marks no view.",
        why="Gradients and versions follow the wrong tensor.",
        fix="Record just the views that the schema marks, on the aliased argument.",
    ),
    "wrong-creation-tag": Code(
        "error",
        "The tag is wrong in some mode.",
        why="The tag decides whether a later write to the view is refused or gives a wrong "
        "gradient.",
        fix="Take the first that applies: INFERENCE_MODE, NO_GRAD_MODE, MULTI_OUTPUT_NODE, "
        "DEFAULT.",
    ),
    "missing-replay": Code(
        "error",
        "There is no replay or reverse function where strides cannot rebuild the view.",
        why="After a write, autograd rebuilds the view by strides, which is wrong or impossible "
        "here.",
        fix="Give as_view a function that applies the operator to a new base.",
    ),
    "wrong-replay": Code(
        "error",
        "The replay calls another operator, passes other arguments, turns an absent one into a "
        "number, or keeps one that is freed.",
        why="After a write, autograd rebuilds another view, and the gradient goes to other "
        "elements.",
        fix="Replay the same operator with copies of the same arguments. Keep an absent one "
        "absent.",
    ),
    "missing-kernel": Code(
        "error",
        "An operator that writes or returns a view has no kernel. A warning where torchgen leaves "
        "the bump to the backend, or the operator may be composite.",
        why="Versions and views stay untracked, unless the backend's kernel sees to them.",
        fix="Generate the layer again from these schemas.",
    ),
    "wrong-registration": Code(
        "error",
        "A kernel is on another key, or is registered twice.",
        why="The kernel that was meant does not run in the layer.",
        fix="Register each operator once, on ADInplaceOrView.",
    ),
    "edited-helper": Code(
        "error",
        "A helper function in a file of ours is not as generated.",
        why="The audit of the kernels relies on the helpers being as generated.",
        fix="Generate the layer again.",
    ),
    "not-audited": Code(
        "warning",
        "The kernel has no schema, or is not written in a generated manner. It is skipped.",
        why="A skipped kernel is not a pass.",
    ),
    "drift": Code(
        "note",
        "The file differs in age from the installed torch.",
        fix="Pass --schemas with the schemas that the file was made from.",
    ),
}

LINT = {
    "unmarked-write": Code(
        "warning",
        "The operator takes tensors, returns `()` and marks no write. A barrier or a pointer "
        "table may be right.",
        why="A compiler drops or reorders a write that it does not know of, and no version is "
        "bumped.",
        fix="Mark what it writes Tensor(a!). A barrier or a pointer table may truly write nothing.",
    ),
    "underscore-without-write": Code(
        "warning",
        "It is named `name_` or `__iadd__`, and marks no write.",
        why="Readers take the name to mean a write; autograd and compilers go by the marks.",
        fix="Mark what it writes Tensor(a!), or rename it.",
    ),
    "unmatched-alias": Code(
        "error",
        "A result has an alias set that no argument has. Each `Tensor!` is a set of its own.",
        why="Nothing tells which argument the result shares memory with, so nothing tracks it.",
        fix="Give the argument and the result the same named set, or drop the mark.",
    ),
    "mark-on-non-tensor": Code(
        "warning",
        "A mark is on a type with no tensor, as in `int!`.",
        why="Only tensors have versions and views, so the mark gets no bookkeeping.",
        fix="Drop the mark, or correct the type.",
    ),
    "compile-refuses": Code(
        "warning",
        "`torch.compile` refuses a marked result, an alias mark on an operator that writes "
        "nothing, a write to something that is no tensor, and a writing operator with a result "
        "that is no plain `Tensor`. The results of one tagged `inplace` or `out` are exempt.",
        why="A model that calls the operator cannot be compiled as one graph.",
        fix="Return () or new, unmarked tensors, and hand back the arguments in a Python wrapper. "
        "With torch 2.13, one that returns just what it writes can be tagged inplace or out.",
    ),
    "unread-schema": Code(
        "warning",
        "A file defines operators whose schemas are known only when it runs. Each place counts "
        "once, though a loop or another file's macro may define many. Every command says so.",
        why="These operators are not judged, and get no kernel.",
        fix="Pass --load with the built library or the Python file, and --namespace. For audit, "
        "pass --load in place of --schemas.",
    ),
    "duplicate-operator": Code(
        "warning",
        "One name has two schemas. `generate` uses the first.",
        why="One namespace can hold only one of them.",
        fix="Give each library its own file and namespace.",
    ),
}

GENERATE = {
    "composite-bypass": Code(
        "warning",
        "The kernel is composite, so calls never reach the layer. A note if the source does not "
        "say.",
        why="A composite kernel runs above the layer, so a raw write or view in it stays "
        "untracked.",
        fix="Register the kernel for its backend, or give the operator the option fallthrough.",
    ),
    "hidden-write": Code(
        "warning",
        "The layer would hide an undeclared write. It is said once for all operators with an "
        "unmarked tensor, and for each whose unmarked tensor is named like `out`.",
        why="An undeclared write made with an ATen call bumps the version today, and not under "
        "the layer.",
        fix="Look for undeclared writes with trueport sweep. Mark them, or give the option "
        "writes:ARGUMENT; then the option checked ends this warning.",
    ),
    "written": Code(
        "note",
        "The file that `generate` wrote.",
        fix="Build it into the library, or as one that is loaded afterwards. It does not compile "
        "with TORCH_TARGET_VERSION defined.",
    ),
    "written/stable": Code("note", fix="Build it as a library of its own."),
    "stable-abi": Code(
        "warning",
        "The library uses PyTorch's stable ABI, which has no version counters or view records.",
        why="The layer's headers stop with #error under TORCH_TARGET_VERSION or TORCH_STABLE_ONLY, "
        "and its binary fits one version of torch.",
        fix="Call trueport.layer.install(NAMESPACE) after the library is loaded, which needs no "
        "compiler. Or build the file as a second library without those macros, once for each "
        "version of torch, and load it after the first.",
    ),
    "boxed-instead": Code("note", "No typed call fits the schema."),
    "left-alone": Code(
        "note",
        "The operator has a kernel already, needs none as a composite of `aten`, or is one that "
        "PyTorch treats by hand, such as `resize_`.",
    ),
    "excluded": Code("note", "It was left out on request."),
}

CODES = Codes(AUDIT | LINT | GENERATE)
