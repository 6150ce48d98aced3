"""The faults that `trueport sweep` finds in PyTorch 2.13 on a CPU, shown with torch alone.

Run it to see each one, or name some operators: python stock_faults.py gelu.out kron.out
Each line says what was seen. Every operator runs in a process of its own, since some crash.
"""

import os
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
FILLER = 12345  # lies around the elements of a strided tensor


def rand(*shape):
    return torch.rand(shape) + 0.5


def in_buffer(tensor, buffer, view):
    view.copy_(tensor)
    return view, buffer


def gapped(tensor):
    buffer = tensor.new_full((*tensor.shape, 2), FILLER)
    return in_buffer(tensor, buffer, buffer[..., 0])


def transposed(tensor):
    return tensor.mT.contiguous().mT, None


def outer_transposed(tensor):
    return tensor.transpose(-3, -2).contiguous().transpose(-3, -2), None


def expanded(tensor):
    return tensor[:1].expand(tensor.shape), None


def first_of_many(scalar):
    buffer = scalar.new_full((100,), FILLER)
    return in_buffer(scalar, buffer, buffer[0])


def call(operator, arguments):
    """Everything that the call returns or is given, afterwards."""
    torch.manual_seed(0)
    result = operator(**arguments)
    return [each for each in tree_leaves((result, arguments)) if torch.is_tensor(each)]


def copied(arguments):
    return tree_map_only(torch.Tensor, torch.clone, arguments)


def strided(name, layout=gapped):
    """The call with one argument in another layout, against the same call on dense tensors."""

    def show(operator, arguments):
        is_list = isinstance(arguments[name], list)
        view, buffer = layout(arguments[name][0] if is_list else arguments[name])
        same = view.clone(memory_format=torch.contiguous_format)
        place = view.detach()  # where the caller put it, even if the operator restrides `view`
        untouched = None if buffer is None else int((buffer == FILLER).sum())
        dense = call(operator, copied(arguments) | {name: [same] if is_list else same})
        other = call(operator, copied(arguments) | {name: [view] if is_list else view})
        if not all(map(close, [same, *dense], [place, *other])):
            yield f"layout-dependent: other values with {name} {layout.__name__}"
        if buffer is not None and (buffer == FILLER).sum() < untouched:
            yield f"out-of-bounds-write: changed the neighbours of {name}"

    return show


def close(first, second):
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-4, equal_nan=True)


def written(name):
    """Whether a write to an argument is declared, and moves its version."""

    def show(operator, arguments):
        arguments = copied(arguments)
        tensor = tree_leaves(arguments[name])[0]
        before, version = tensor.clone(), tensor._version
        operator(**arguments)
        (declared,) = [each.alias_info for each in operator._schema.arguments if each.name == name]
        if not torch.equal(before, tensor) and not declared:
            yield f"undeclared-write: changed {name}"
        elif not torch.equal(before, tensor) and tensor._version == version:
            yield f"missing-version-bump: changed {name}"

    return show


def left_alone(name, plain):
    """Whether an argument stays as it was, although the `plain` form changes or computes it."""

    def show(operator, arguments):
        arguments = copied(arguments)
        before = arguments[name].clone()
        operator(**arguments)
        if torch.equal(before, arguments[name]) and not close(plain(copied(arguments)), before):
            yield f"unwritten-output: {name} is as it was"

    return show


def out(operator, arguments, plain="default"):
    """The arguments, with destinations like the results of the functional form."""
    results = getattr(operator.overloadpacket, plain)(**copied(arguments))
    names = [each.name for each in operator._schema.arguments if each.is_out]
    results = results if len(names) > 1 else [results]
    return arguments | {name: each.fill_(7) for name, each in zip(names, results, strict=True)}


def destinations():
    """Operators that take a strided destination for a dense one."""
    image, volume = rand(2, 3, 6, 6), rand(2, 3, 6, 6, 6)
    softmax = {"self": rand(5, 5), "dim": 0, "half_to_float": False}
    backward = {
        "grad_output": rand(5, 5),
        "output": rand(5, 5),
        "dim": 0,
        "input_dtype": image.dtype,
    }
    window = {"self": volume, "kernel_size": [2] * 3, "stride": [2] * 3, "padding": [0] * 3}
    average = window | {"ceil_mode": False, "count_include_pad": True, "divisor_override": None}
    pooled, indices = aten.max_pool3d_with_indices(**window)
    small, places = aten.max_pool2d_with_indices(image, [2, 2])
    calls = {
        aten._softmax.out: softmax,
        aten._log_softmax.out: softmax,
        aten._softmax_backward_data.out: backward,
        aten._log_softmax_backward_data.out: backward,
        aten.gelu.out: {"self": rand(5, 5)},
        aten.narrow_copy.out: {"self": image, "dim": 2, "start": 1, "length": 3},
        aten.linear.out: {"input": rand(3), "weight": rand(4, 3), "bias": rand(4)},
        aten.linalg_matmul.out: {"self": rand(3), "other": rand(3, 4)},
        aten.adaptive_avg_pool2d.out: {"self": image, "output_size": [2, 3]},
        aten.adaptive_avg_pool3d.out: {"self": volume, "output_size": [2, 3, 2]},
        aten.adaptive_max_pool3d.out: {"self": volume, "output_size": [2, 3, 2]},
        aten.avg_pool3d.out: average,
        aten.avg_pool3d_backward.grad_input: average | {"grad_output": pooled},
        aten.max_pool3d_with_indices.out: window,
        aten.max_pool3d_with_indices_backward.grad_input: window
        | {"grad_output": pooled, "dilation": [1] * 3, "ceil_mode": False, "indices": indices},
        aten.max_unpool2d.out: {"self": small, "indices": places, "output_size": [6, 6]},
        aten.upsample_bicubic2d_backward.grad_input: {
            "grad_output": small,
            "output_size": [3, 3],
            "input_size": [2, 3, 6, 6],
            "align_corners": True,
        },
    }
    for axes, source in ((2, image), (3, volume)):
        for kind in ("reflection", "replication"):
            pad, name = {"self": source, "padding": [1] * 2 * axes}, f"{kind}_pad{axes}d"
            calls[getattr(aten, name).out] = pad
            gradient = getattr(aten, name)(**pad)
            calls[getattr(aten, f"{name}_backward").grad_input] = pad | {"grad_output": gradient}
    for operator, arguments in calls.items():
        first = next(each.name for each in operator._schema.arguments if each.is_out)
        yield operator, out(operator, arguments), strided(first)

    resize = {"self": image, "output_size": [3, 3], "align_corners": False}
    operator = aten._upsample_bilinear2d_aa.out
    yield operator, out(operator, resize), strided("out", transposed)
    operator = aten.log_sigmoid_forward.output
    yield operator, out(operator, {"self": rand(5, 5)}), strided("buffer")
    matrices = rand(3, 3, 3, 5)
    yield (
        aten.linalg_lu.out,
        out(aten.linalg_lu.out, {"A": matrices}),
        strided("L", outer_transposed),
    )
    factors = dict(zip(("LU_data", "LU_pivots"), torch.linalg.lu_factor(matrices), strict=True))
    yield aten.lu_unpack.out, out(aten.lu_unpack.out, factors), strided("L", outer_transposed)


def losses():
    """A reduced loss first grows its scalar destination to the input's size, in place."""
    pair = {"self": rand(5, 5) / 2, "target": rand(5, 5) / 2}
    for loss in (aten.huber_loss, aten.soft_margin_loss, aten.binary_cross_entropy):
        yield loss.out, out(loss.out, pair), strided("out", first_of_many)

    def differs_from_functional(operator, arguments):
        if not close(operator(**arguments), aten.binary_cross_entropy(**pair)):
            yield "wrong-values: not the functional form's result"

    operator = aten.binary_cross_entropy.out
    yield operator, out(operator, pair), differs_from_functional


def pooling_indices():
    for axes in (2, 3):
        name, source = f"fractional_max_pool{axes}d", rand(2, 3, *[6] * axes)
        window = {"self": source, "kernel_size": [2] * axes, "output_size": [3] * axes}
        forward, backward = getattr(aten, name), getattr(aten, f"{name}_backward")
        arguments = window | {"random_samples": torch.rand(2, 3, axes)}
        yield forward.output, out(forward.output, arguments), strided("output")
        pooled, indices = forward(**arguments)
        arguments = window | {"grad_output": pooled, "indices": indices}
        yield backward.default, arguments, strided("indices", transposed)
        yield backward.grad_input, out(backward.grad_input, arguments), strided("grad_input")
    volume, backward = rand(2, 3, 6, 6, 6), aten.adaptive_max_pool3d_backward
    pooled, indices = aten.adaptive_max_pool3d(volume, [2, 2, 2])
    arguments = {"grad_output": pooled, "self": volume, "indices": indices}
    yield backward.default, arguments, strided("indices", among_huge_numbers)
    operator = backward.grad_input
    yield operator, out(operator, arguments), strided("indices", among_huge_numbers)


def among_huge_numbers(indices):
    buffer = indices.new_full((*indices.shape, 2), -(2**30))
    return in_buffer(indices, None, buffer[..., 0])


def normalisation():
    weights = {"input": rand(3, 2, 4), "weight": rand(2), "bias": rand(2)}
    update = {"running_mean": rand(2), "running_var": rand(2), "momentum": 0.5}
    arguments = weights | update | {"eps": 1e-5}
    for packet, more in (
        (aten.native_batch_norm, {"training": True}),
        (aten._native_batch_norm_legit, {"training": True}),
        (aten._batch_norm_with_update, {}),
    ):
        yield packet.default, arguments | more, written("running_mean")
        for show in (written("running_mean"), strided("input")):
            yield packet.out, out(packet.out, arguments | more), show
    arguments = weights | {"training": True, "momentum": 0.5, "eps": 1e-5}
    operator = aten._native_batch_norm_legit.no_stats_out
    yield operator, out(operator, arguments, "no_stats"), strided("input")
    yield from both(
        aten.batch_norm_update_stats, update | {"input": rand(3, 2)}, written("running_mean")
    )

    x, sizes = rand(2, 6, 3), {"N": 2, "C": 6, "HxW": 3, "group": 2}
    arguments = sizes | {"input": x, "weight": rand(6), "bias": rand(6), "eps": 1e-5}
    yield from both(aten.native_group_norm, arguments, strided("weight"))
    saved = {"grad_out": rand(2, 6, 3), "input": x, "output_mask": [True] * 3}
    arguments = saved | sizes | {"mean": rand(2, 2), "rstd": rand(2, 2), "weight": rand(6)}
    yield from both(aten.native_group_norm_backward, arguments, strided("grad_out"))
    arguments = saved | {"normalized_shape": [3], "weight": rand(3), "bias": rand(3)}
    arguments |= {"mean": rand(2, 6, 1), "rstd": rand(2, 6, 1)}
    yield from both(aten.native_layer_norm_backward, arguments, strided("mean"))


def both(packet, arguments, show):
    yield packet.default, arguments, show
    yield packet.out, out(packet.out, arguments), show


def training():
    """The fused optimizers, and loss scaling."""

    def lists(*names):
        return {name: [rand(5, 7)] for name in ("self", "grads", *names)}

    shared = {"lr": 0.1, "weight_decay": 0.0, "maximize": False}
    steps = shared | {"state_steps": [torch.tensor(1.0)], "eps": 1e-8}
    adam = lists("exp_avgs", "exp_avg_sqs") | steps | {"beta1": 0.9, "beta2": 0.99}
    adam |= {"max_exp_avg_sqs": [], "amsgrad": False}
    sgd = lists() | shared | {"momentum_buffer_list": [], "momentum": 0.0, "dampening": 0.0}
    sgd |= {"nesterov": False, "is_first_step": False}
    adagrad = lists("state_sums") | steps | {"lr_decay": 0.0}
    for packet, arguments in (
        (aten._fused_adam_, adam),
        (aten._fused_adamw_, adam),
        (aten._fused_sgd_, sgd),
        (aten._fused_adagrad_, adagrad),
    ):
        for show in (written("self"), strided("self")):
            yield packet.default, arguments, show
            yield packet.tensor_lr, arguments | {"lr": torch.tensor(0.1)}, show

    arguments = {"self": [rand(5, 7)], "found_inf": torch.zeros(()), "inv_scale": rand()}
    yield aten._amp_foreach_non_finite_check_and_unscale_.default, arguments, written("self")
    arguments = {"self": rand(), "growth_tracker": torch.zeros(()).int()}
    arguments |= {"found_inf": torch.zeros(()), "growth_interval": 9}
    arguments |= {"scale_growth_factor": 2.0, "scale_backoff_factor": 0.5}
    yield aten._amp_update_scale_.default, arguments, written("growth_tracker")


def attention_and_bags():
    forward = aten._scaled_dot_product_flash_attention_for_cpu.default
    arguments = {name: rand(2, 2, 3, 8) for name in ("query", "key", "value")}
    yield forward, arguments, strided("query", transposed)
    result, logsumexp = forward(**arguments)
    arguments = arguments | {"grad_out": rand(2, 2, 3, 8), "out": result, "logsumexp": logsumexp}
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    yield backward, arguments | {"dropout_p": 0.0, "is_causal": False}, strided("query", transposed)

    bags = {"indices": torch.tensor([1, 4, 2, 9, 0]), "offsets": torch.tensor([0, 3]), "mode": 1}
    arguments = bags | {"weight": rand(10, 5)}
    sums = arguments | {"mode": 0, "per_sample_weights": rand(5)}
    yield from both(aten._embedding_bag, sums, strided("offsets", among_huge_numbers))
    names = "grad", "offset2bag", "bag_size", "maximum_indices"
    arguments = bags | dict(zip(names, aten._embedding_bag(**arguments), strict=True))
    arguments |= {"num_weights": 10, "scale_grad_by_freq": False, "sparse": False}
    operator = aten._embedding_bag_backward.default
    yield operator, arguments | {"per_sample_weights": None}, strided("bag_size")


def others():
    arguments = {"self": rand(3, 2, 2), "dim": 0}
    for packet in (aten.median, aten.nanmedian):
        yield packet.dim, arguments, strided("self", expanded)
        yield packet.dim_values, out(packet.dim_values, arguments, "dim"), strided("self", expanded)

    arguments = {"self": -rand(20), "noise": rand(20), "training": True}
    for show in (written("noise"), strided("noise")):
        yield from both(aten.rrelu_with_noise, arguments, show)
    yield (
        aten.kron.out,
        out(aten.kron.out, {"self": rand(2, 2), "other": rand(3, 3)}),
        written("out"),
    )

    engine = torch.quasirandom.SobolEngine(5)
    state = {"sobolstate": engine.sobolstate, "dimension": 5}
    arguments = state | {"self": engine.quasi, "n": 4, "num_generated": 0}
    yield aten._sobol_engine_ff_.default, arguments, written("self")

    arguments = {"self": engine.sobolstate, "ltm": torch.randint(2, (5, 30, 30)), "dimension": 5}
    yield aten._sobol_engine_scramble_.default, arguments, written("self")

    layer = {"input": rand(4, 3, 5) - 1, "weight0": rand(28, 5) - 1, "weight1": rand(28, 7) - 1}
    layer |= {"weight2": rand(28), "weight3": rand(28), "hx_": rand(3, 7), "cx_": rand(3, 7)}
    layer |= {"batch_sizes": [], "mode": 2, "hidden_size": 7, "num_layers": 1, "has_biases": True}
    layer |= dict.fromkeys(["reverse", "bidirectional", "batch_first", "train"], False)
    yield from both(aten.mkldnn_rnn_layer, layer, strided("input"))

    *results, workspace = aten.mkldnn_rnn_layer(**layer | {"train": True})
    names = [each.name for each in aten.mkldnn_rnn_layer_backward.default._schema.arguments]
    tensors = [*list(layer.values())[:7], *results, rand(4, 3, 7), None, None]
    backward = dict(zip(names, tensors, strict=False)) | {"train": True, "workspace": workspace}
    backward |= {name: layer[name] for name in names if name not in backward}
    for show in (strided("input"), written("workspace")):
        yield from both(aten.mkldnn_rnn_layer_backward, backward, show)

    signal, operator = {"self": rand(5, 6, 7), "s": [8]}, aten.fft_ihfftn.out
    yield operator, out(operator, signal), left_alone("out", lambda _: aten.fft_ihfftn(**signal))

    on, packet = torch.ones(1).long(), aten._fused_moving_avg_obs_fq_helper
    observer = {"self": rand(5, 7), "observer_on": on, "fake_quant_on": on, "scale": rand(1)}
    observer |= {"running_min": -rand(1), "running_max": rand(1), "zero_point": on.int()}
    observer |= {"averaging_const": 0.1, "quant_min": 0, "quant_max": 255, "ch_axis": 0}

    def running_minimum(_):
        packet.default(**(arguments := copied(observer)))
        return arguments["running_min"]

    for operator in (packet.default, aten.fused_moving_avg_obs_fake_quant.default):
        yield operator, observer, written("running_min")
    yield packet.out, out(packet.out, observer), left_alone("running_min", running_minimum)


GROUPS = destinations, losses, pooling_indices, normalisation, training, attention_and_bags, others


def main(wanted):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for operator, arguments, show in (each for group in GROUPS for each in group()):
        name = operator.name()
        if wanted and name.removeprefix("aten::") not in wanted:
            continue
        if not (child := os.fork()):
            for seen in list(show(operator, arguments)) or ["sound: nothing was seen"]:
                print(name, seen, flush=True)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
            print(name, f"crash: killed by signal {-status}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
