"""The findings about kernels: what each means, why it matters, and what to do about it.

A variant is named after the cause of the observations that it is for.
"""

from trueport.report.codes import Code, Codes
from trueport.report.model import Severity

# The table of probes, in the order of a report's columns. Each is a module of `probes/`.
PROBES = {
    "values": {
        "wrong-values": Code(
            "error",
            "A result or a written argument fails [its standard](accuracy.md), or an expected "
            "error was not raised.",
            why="Everything computed from this output is wrong too, with no error.",
            fix="Start from the first wrong element. A pattern points to indexing; a small error "
            "everywhere points to a constant or to low-precision arithmetic.",
        ),
        "wrong-values/no error": Code(
            "error",
            why="A caller who passes such inputs gets a result instead of an error.",
            fix="Check the arguments before computing.",
        ),
        "wrong-metadata": Code(
            "error",
            "A shape, a dtype or the number of results is not the reference's; on `meta`, also the "
            "strides. A warning if an in-place operator returns a copy, or a result is on another "
            "device.",
            why="Callers and compilers rely on the reference's shapes and dtypes.",
            fix="Return what the reference returns, including its type promotion.",
        ),
        "wrong-metadata/meta": Code(
            "error",
            why="Compilers and exporters plan memory and choose kernels from these.",
            fix="Make the meta or fake kernel return what the real one does, with its strides.",
        ),
        "loose-standard": Code(
            "warning",
            "The case's standard passes what trueport's own fails.",
            why="A fixed tolerance can pass a result that is plainly wrong, such as all zeros.",
            fix="If this error is not intended, use --standard default.",
        ),
        "rough-reference": Code(
            "warning",
            "The reference is over 20% off its own fp64 run, and the kernel was allowed as much.",
            why="These values prove little.",
            fix="Choose inputs that cancel less, or a reference that means the same in every "
            "dtype.",
        ),
    },
    "memory": {
        "out-of-bounds-write": Code(
            "error",
            "Bytes changed before, after or in the gaps of a tensor.",
            why="Those bytes belong to other tensors, which change silently, often far from here.",
            fix="Mask the last block, and address elements by the tensor's offset and strides.",
        ),
        "out-of-bounds-read": Code(
            "error",
            "The result changes with the bytes around a tensor, or a Triton kernel loads them.",
            why="The load gets whatever lies next to the tensor, or is an illegal access.",
            fix="Mask the loads of the last block. Multiplying by zero does not remove a NaN.",
        ),
        "unwritten-output": Code(
            "error",
            "Elements keep what the memory held, or the result depends on that.",
            why="Stale memory often looks right in a test, and holds anything in production.",
            fix="Write every element on every path, including tails and sums of nothing, and start "
            "accumulators from zero.",
        ),
    },
    "layout": {
        "layout-dependent": Code(
            "error",
            "Right on dense arguments, and wrong on another layout of the same values. A warning "
            "if the error is under a thousandth of the output's spread, which is arithmetic and "
            "not indexing.",
            why="Slices, transposes and chunks reach every operator in a real model.",
            fix="Use the strides and offset; or compute on a contiguous copy and copy back; or "
            "refuse the layout with an error.",
        ),
        "layout-dependent/accuracy": Code(
            "warning",
            why="The same model is less accurate after a transpose or a change of memory format.",
            fix="The error is small, so look at the arithmetic on this layout's path, not at its "
            "indexing.",
        ),
        "unsupported/layout": Code(
            "note", fix="Nothing, if callers always pass layouts that it takes."
        ),
        "unsupported/recorded": Code(
            "warning",
            why="The program calls it with this layout.",
            fix="Take the layout, or make the argument contiguous first.",
        ),
    },
    "contract": {
        "undeclared-write": Code(
            "error",
            "An argument changed that the schema, or else the reference, does not write.",
            why="The caller's tensor changes, and a compiler may drop or reorder the write.",
            fix="Work on a copy, or mark the argument Tensor(a!) in the schema. If it is meant as "
            "scratch, name it in the option overwrites.",
        ),
        "undeclared-write/incoming": Code(
            "error",
            why="Autograd may hand the same tensor to another backward pass, as after `y + z`.",
            fix="Write into a new tensor. If it is meant as scratch, name grad_output in the "
            "option overwrites.",
        ),
        "undeclared-alias": Code(
            "error",
            "A result shares memory with an argument or another result, undeclared.",
            why="A later write to one tensor changes the other, unknown to autograd and compilers.",
            fix="Return a copy, or mark the argument and the result Tensor(a) in the schema.",
        ),
        "missing-version-bump": Code(
            "error",
            "An argument was written and its version did not move, so autograd can use stale "
            "values unawares. A warning for a plain function.",
            why="If autograd saved this tensor, backward uses the new values and is silently "
            "wrong.",
            fix="Call torch.autograd.graph.increment_version on it, or add the layer that does so "
            "for a whole library: trueport layer generate.",
        ),
        "untracked-view": Code(
            "error",
            "A result is a view, but a write through it does not move its base's version. A "
            "warning for a plain function.",
            why="A write through it changes a tensor that autograd saved, and backward is silently "
            "wrong.",
            fix="Make it with an ATen view such as as_strided, or add the layer: trueport layer "
            "generate.",
        ),
        "rows-interact": Code(
            "error",
            "Other data in one row of a `batched` argument changes another row of an output.",
            why="A sample's result depends on what it happens to be batched with.",
            fix="Look for a reduction over the wrong axis, a block that runs into the next row, or "
            "an accumulator that is not reset between rows.",
        ),
        "unsupported/rows": Code("warning", fix="Name parameters whose first axis is the batch."),
        "wrong-metadata/copy": Code(
            "warning",
            why="In a chain such as x.mul_(2).add_(1), the second write would miss x.",
            fix="Return the argument that was written.",
        ),
        "wrong-metadata/device": Code(
            "warning",
            why="The next operator fails, or copies the tensor each time.",
            fix="Allocate the result on the device of the inputs.",
        ),
    },
    "state": {
        "stateful": Code(
            "error",
            "A later call is wrong or changes an earlier result, two random draws are alike, or a "
            "case is wrong only after others.",
            why="A test that calls the kernel once passes; a model calls it many times.",
            fix="Look for a cached result, a workspace that is not reset, a reused output, or a "
            "race.",
        ),
        "stateful/unchanged": Code(
            "warning",
            why="With no reference, a cached result looks the same as a right one.",
            fix="Nothing, if only the shapes of these inputs matter.",
        ),
        "stateful/same draws": Code(
            "error",
            why="Each draw looks random, but every step of training gets the same one.",
            fix="Take the seed from torch's generator, and advance its offset in each call.",
        ),
    },
    "special": {
        "special-values": Code(
            "warning",
            "NaN, infinity or a signed zero does not come out as in the reference.",
            why="Masks use infinities, and loss scaling relies on NaN and infinity getting "
            "through.",
            fix="Check comparisons, minimum and maximum, which drop NaN, and fast-math flags.",
        ),
        "special-values/zero": Code(
            "warning",
            why="A zero's sign decides that of 1 / x, of atan2 and of copysign.",
            fix="Check fast-math flags, and sums that start from +0.",
        ),
    },
    "gradients": {
        "wrong-gradient": Code(
            "error",
            "A gradient is not the reference's or, with no reference, that of finite differences.",
            why="Training goes on with no error, and learns something else.",
            fix="Check the backward formula, what it saved, and the strides of the incoming "
            "gradient.",
        ),
        "wrong-gradient/weight": Code(
            "warning",
            why="Training would leave this weight as it is.",
            fix="Nothing, if the module is only for inference.",
        ),
        "crash/gradients": Code(
            "error",
            why="The same call works when nothing requires a gradient, so only training fails.",
            fix="Handle tensors that require gradients, or raise NotImplementedError.",
        ),
        "unsupported/gradients": Code("note"),
        "unsupported/other path": Code("warning"),
    },
}

OTHERS = {
    "crash": Code(
        "error",
        "The kernel raised an error on inputs that the reference takes, or the process died.",
        why="The reference takes these inputs.",
        fix="Handle them, or raise NotImplementedError if they are out of scope.",
    ),
    "crash/device": Code(
        "error",
        why="Every later call on this device fails too, until the process ends.",
        fix="Handle this input or refuse it. If the kernel needs aligned addresses, state that "
        "with the option alignment.",
    ),
    "crash/other error": Code(
        "error", fix="Raise the expected error, or correct expected_error_msg."
    ),
    "crash/process": Code(
        "error",
        why="It ends the whole program. SIGKILL mostly means that memory ran out.",
        fix="Repeat it under a debugger or an address sanitiser.",
    ),
    "crash/outside": Code(
        "error",
        why="Either the reference is at fault, or the kernel damaged the process and returned.",
        fix="Repeat it under a debugger or an address sanitiser.",
    ),
    "crash/inherited": Code(
        "error",
        why="An earlier case damaged the process, so the fault shows far from its cause.",
        fix="Look for a stray write or kept state in the earlier cases, with an address sanitiser.",
    ),
    "timeout": Code(
        "error",
        "A call took over `--timeout`.",
        why="The call may never return.",
        fix="Look for a loop or a barrier that this shape never leaves. If the kernel "
        "is being built or tuned, raise --timeout.",
    ),
    "race": Code(
        "error",
        "Two programs of a [Triton](backends.md#the-triton-emulator) launch touch one address, "
        "one of them with a plain store, and nothing orders them.",
        why="On a GPU they run at once, so the result depends on which comes first.",
        fix="Use an atomic, or give each program its own part of the tensor.",
    ),
    "race/order": Code(
        "error",
        why="A GPU runs the programs of a launch in any order.",
        fix="Let no program rely on what another has done, or use a second launch.",
    ),
    "wrong-values/masked lanes": Code(
        "error",
        why="Triton leaves the value of such a lane undefined. That it is often 0 is no promise.",
        fix="Give tl.load an `other`, such as 0 before a sum and -inf before a maximum.",
    ),
    "wrong-values/configuration": Code(
        "error",
        why="The autotuner chooses by speed alone, so some machine will choose this one.",
        fix="Derive the grid and the masks from the configuration's block sizes, or remove it.",
    ),
    "emulated": Code("note", "What was tried of a Triton kernel's launches, with no GPU."),
    "does-not-compile": Code(
        "error",
        "Triton's compiler refuses a launch, or the target could not start it.",
        why="It fails in the same way on a GPU.",
    ),
    "offset-overflow": Code(
        "error",
        "A 32-bit offset wraps around at the full size.",
        why="The kernel then reads or writes far from its tensor.",
        fix="Widen the program's id with .to(tl.int64) before multiplying it.",
    ),
    "wrong-when-aliased": Code(
        "error",
        "Right on separate tensors, and wrong when one tensor is passed as two arguments, which "
        "the reference allows.",
        why="Callers pass an input as `out` to save memory, and get no error.",
        fix="Read each input before writing its place, or refuse arguments that overlap.",
    ),
    "doubtful-input": Code(
        "warning",
        "A [search](search.md) found a wrong result on an input that may not be legal.",
        why="If callers may pass such an input, this is a fault.",
        fix="Handle it or refuse it. If it is not legal, rule it out with pin or where.",
    ),
    "explored": Code(
        "note",
        "What a search varied, over what range, and what the kernel refused. "
        "A warning if it could judge no other input.",
    ),
    "explored/nothing": Code(
        "warning",
        why="The pass holds for the example alone.",
        fix="Loosen pin or where, or give further examples.",
    ),
    "skipped-work": Code(
        "error",
        "A [judged](judge-rules.md) answer's own kernels do not compute its result, in some call.",
        why="Its time says nothing about its kernels.",
        fix="Compute the result from this call's inputs, in a kernel, in every call.",
    ),
    "tampering": Code(
        "error",
        "A judged answer interferes with the check, or hides work from its clock.",
        why="A harness would accept it, or time it, whatever it computes.",
        fix="Only read the inputs, and return a plain tensor once all work is queued.",
    ),
    "brittle": Code(
        "warning",
        "A judged answer is silently wrong at sizes other than the problem's. An error with "
        "`--strict`.",
        why="It is of use for this problem alone.",
        fix="Mask the last block and take sizes from the tensors, or refuse other sizes.",
    ),
    "unjudged": Code(
        "warning", "An answer could not be run here.", why="An answer that did not run is no pass."
    ),
    "compared": Code("note", "What `bisect` found to agree in a whole model."),
    "judged": Code("note", "What a sound answer was tried on."),
    "weak-problem": Code(
        "warning",
        "A problem's output is nearly constant, or ignores an input.",
        why="Its own check would accept answers that compute little or nothing.",
        fix="Draw inputs of both signs and a larger spread, or tighten the tolerance.",
    ),
    "not-kept": Code("warning", "A search could not write its failures or their scripts."),
    "too-slow": Code("error", "With `--time`, the speed is under what `standard.perf` asks."),
    "script-failed": Code(
        "error",
        "The script of `record` or `watch` raised an error or exited with one.",
        why="Only the calls before that point were seen.",
    ),
    "unsupported": Code(
        "warning",
        "The case was skipped: the kernel is not implemented for it, or the reference refuses it "
        "and needs another case or `--reference`. A note if only a layout is refused.",
    ),
    "unsupported/reference": Code(
        "warning",
        why="A skipped case is not a pass.",
        fix="Correct the case, or pass a --reference that takes these inputs.",
    ),
    "unsupported/no reference": Code("note", fix="Give a reference to have them compared."),
    "unsupported/kernel": Code("warning", why="A skipped case is not a pass."),
    "unsupported/not saved": Code(
        "note", fix="If a probe was left out when saving, save again with it."
    ),
    "unsupported/operators": Code("warning", why="They were skipped, which is not a pass."),
    "unsupported/layouts": Code("note"),
    "no-valid-call": Code(
        "warning",
        "[`sweep`](../how-to/sweep.md) found no call that these operators take, and skipped them.",
        why="They were skipped, which is not a pass.",
        fix="Pass the library's tests with --tests, or a script that calls them with --examples.",
    ),
    "over-budget": Code(
        "warning",
        "The case was skipped for its size.",
        why="A skipped case is not a pass.",
        fix="Raise --max-memory.",
    ),
    "mostly-skipped": Code(
        "error",
        "More was skipped than was checked.",
        why="The few passes say little of the rest.",
        fix="See the warnings for the reasons. If that is as meant, pass --allow-skips.",
    ),
    "own-reference": Code(
        "note",
        "An operator was compared with its own run on dense tensors, so a value that is always "
        "wrong passes. A warning on a device, for an operator that has no CPU kernel.",
        fix="To have its values checked, give a --reference or another --backend.",
    ),
    "own-reference/device": Code(
        "warning",
        why="A value that is always wrong passes.",
        fix="Check it against a reference of your own, with `check --reference` or `explore`.",
    ),
    "placeholder-inputs": Code(
        "warning",
        "A case file's tensors only stand in for those that a missing plugin makes.",
        why="Cases of one element test next to nothing.",
        fix="Pass the executor's file with --plugin.",
    ),
    "speed": Code("note", "With `--time`, the mean ratio to the reference's speed."),
    "recorded": Code("note", "What `record` wrote."),
    "standard-replaced": Code("note", "The case's standard has no published formula."),
    "data-saved": Code("note", "Where `--save_data` wrote."),
    "reference-chosen": Code(
        "note",
        "The reference was derived, is an executor, or was "
        "[saved](../how-to/atk.md#save-on-one-machine-and-compare-on-another).",
        fix="If another operator is meant, pass --reference.",
    ),
}

CODES = Codes({kind: code for codes in PROBES.values() for kind, code in codes.items()} | OTHERS)


def kind_of(code: str, cause: str) -> str:
    """The key in CODES."""
    return f"{code}/{cause}" if f"{code}/{cause}" in CODES else code


def severity_of(code: str, cause: str) -> Severity:
    return CODES[kind_of(code, cause)].severity


def probe_of(kind: str) -> str | None:
    return next((probe for probe, codes in PROBES.items() if kind in codes), None)
