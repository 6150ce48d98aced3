"""Why each kind of finding matters, and what to do about it."""

from trueport.check.known import KNOWN

# code, or code and cause: why, fix
ADVICE: dict[str | tuple[str, str], tuple[str | None, str | None]] = {
    "wrong-values": (
        "Everything computed from this output is wrong too, with no error.",
        "Start from the first wrong element. A pattern points to indexing; a small error "
        "everywhere points to a constant or to low-precision arithmetic.",
    ),
    ("wrong-values", "no error"): (
        "A caller who passes such inputs gets a result instead of an error.",
        "Check the arguments before computing.",
    ),
    "wrong-metadata": (
        "Callers and compilers rely on the reference's shapes and dtypes.",
        "Return what the reference returns, including its type promotion.",
    ),
    ("wrong-metadata", "copy"): (
        "In a chain such as x.mul_(2).add_(1), the second write would miss x.",
        "Return the argument that was written.",
    ),
    ("wrong-metadata", "device"): (
        "The next operator fails, or copies the tensor each time.",
        "Allocate the result on the device of the inputs.",
    ),
    ("wrong-metadata", "meta"): (
        "Compilers and exporters plan memory and choose kernels from these.",
        "Make the meta or fake kernel return what the real one does, with its strides.",
    ),
    "out-of-bounds-write": (
        "Those bytes belong to other tensors, which change silently, often far from here.",
        "Mask the last block, and address elements by the tensor's offset and strides.",
    ),
    "out-of-bounds-read": (
        "The result changes with whatever lies next to the tensor in memory.",
        "Mask the loads of the last block. Multiplying by zero does not remove a NaN.",
    ),
    "unwritten-output": (
        "Stale memory often looks right in a test, and holds anything in production.",
        "Write every element on every path, including tails and sums of nothing, and start "
        "accumulators from zero.",
    ),
    "layout-dependent": (
        "Slices, transposes and chunks reach every operator in a real model.",
        "Use the strides and offset; or compute on a contiguous copy and copy back; or refuse "
        "the layout with an error.",
    ),
    ("layout-dependent", "accuracy"): (
        "The same model is less accurate after a transpose or a change of memory format.",
        "The error is small, so look at the arithmetic on this layout's path, not at its indexing.",
    ),
    "undeclared-write": (
        "The caller's tensor changes, and a compiler may drop or reorder the write.",
        "Work on a copy, or mark the argument Tensor(a!) in the schema.",
    ),
    "undeclared-alias": (
        "A later write to one tensor changes the other, unknown to autograd and compilers.",
        "Return a copy, or mark the argument and the result Tensor(a) in the schema.",
    ),
    "missing-version-bump": (
        "If autograd saved this tensor, backward uses the new values and is silently wrong.",
        "Call torch.autograd.graph.increment_version on it, or add the layer that does so for a "
        "whole library: trueport layer generate.",
    ),
    "untracked-view": (
        "A write through it changes a tensor that autograd saved, and backward is silently wrong.",
        "Make it with an ATen view such as as_strided, or add the layer: trueport layer generate.",
    ),
    "stateful": (
        "A test that calls the kernel once passes; a model calls it many times.",
        "Look for a cached result, a workspace that is not reset, a reused output, or a race.",
    ),
    ("stateful", "same draws"): (
        "Each draw looks random, but every step of training gets the same one.",
        "Take the seed from torch's generator, and advance its offset in each call.",
    ),
    ("special-values", "zero"): (
        "A zero's sign decides that of 1 / x, of atan2 and of copysign.",
        "Check fast-math flags, and sums that start from +0.",
    ),
    "special-values": (
        "Masks use infinities, and loss scaling relies on NaN and infinity getting through.",
        "Check comparisons, minimum and maximum, which drop NaN, and fast-math flags.",
    ),
    "wrong-gradient": (
        "Training goes on with no error, and learns something else.",
        "Check the backward formula, what it saved, and the strides of the incoming gradient.",
    ),
    "crash": (
        "The reference takes these inputs.",
        "Handle them, or raise NotImplementedError if they are out of scope.",
    ),
    ("crash", "other error"): (None, "Raise the expected error, or correct expected_error_msg."),
    ("crash", "process"): (
        "It ends the whole program. SIGKILL mostly means that memory ran out.",
        "Repeat it under a debugger or an address sanitiser.",
    ),
    ("crash", "outside"): (
        "Either the reference is at fault, or the kernel damaged the process and returned.",
        "Repeat it under a debugger or an address sanitiser.",
    ),
    ("crash", "inherited"): (
        "An earlier case damaged the process, so the fault shows far from its cause.",
        "Look for a stray write or kept state in the earlier cases, with an address sanitiser.",
    ),
    "timeout": (
        "The call may never return.",
        "Look for a loop or a barrier that this shape never leaves, or raise --timeout.",
    ),
    ("unsupported", "layout"): (None, "Nothing, if callers always pass layouts that it takes."),
    ("unsupported", "reference"): (
        "A skipped case is not a pass.",
        "Correct the case, or pass a --reference that takes these inputs.",
    ),
    ("unsupported", "kernel"): ("A skipped case is not a pass.", None),
    ("unsupported", "recorded"): (
        "The program calls it with this layout.",
        "Take the layout, or make the argument contiguous first.",
    ),
    ("unsupported", "not saved"): (
        None,
        "If a probe was left out when saving, save again with it.",
    ),
    "over-budget": ("A skipped case is not a pass.", "Raise --max-memory."),
    "loose-standard": (
        "A fixed tolerance can pass a result that is plainly wrong, such as all zeros.",
        "If this error is not intended, use --standard default.",
    ),
    "rough-reference": (
        "These values prove little.",
        "Choose inputs that cancel less, or a reference that means the same in every dtype.",
    ),
    "reference-chosen": (None, "If another operator is meant, pass --reference."),
}

# What each probe looks for, in the order of a report's columns.
SOUGHT = {
    "values": ("wrong-values", "wrong-metadata", "loose-standard", "rough-reference"),
    "memory": ("out-of-bounds-write", "out-of-bounds-read", "unwritten-output"),
    "layout": ("layout-dependent", ("unsupported", "layout"), ("unsupported", "recorded")),
    "contract": (
        *("undeclared-write", "undeclared-alias", "missing-version-bump", "untracked-view"),
        *(("wrong-metadata", "copy"), ("wrong-metadata", "device")),
    ),
    "state": ("stateful",),
    "special": ("special-values",),
    "gradients": ("wrong-gradient", ("unsupported", "gradients"), ("unsupported", "other path")),
}
_PROBE_OF = {kind: probe for probe, kinds in SOUGHT.items() for kind in kinds}


def probe_for(code: str, cause: str) -> str | None:
    return _PROBE_OF.get((code, cause)) or _PROBE_OF.get(code)


def advice(code: str, cause: str) -> tuple[str | None, str | None]:
    if cause == KNOWN:
        return ADVICE[code][0], None
    return ADVICE.get((code, cause)) or ADVICE.get(code) or (None, None)
