"""The faults of stock PyTorch. In a model's calls they are notes: its owner cannot fix them.

A version is listed once examples/stock_faults.py has shown the fault there, with torch alone. The
batch norms of cuDNN and MIOpen need a GPU, and are listed for their schemas. On any other version
the same finding may have another cause, so it stays an error.
"""

from dataclasses import dataclass, replace

from trueport.check.messages import Observation, Outcome

KNOWN = "known"  # the cause of such a note


@dataclass(frozen=True)
class KnownFault:
    reason: str
    codes: tuple[str, ...]
    versions: tuple[str, ...]  # of torch, as major.minor
    operators: str  # of ATen, with spaces between them
    backend: str | None = None  # None if it lies in a schema, or in the layer above the kernels


_CONFIRMED = "2.11", "2.13"
_OF_MEMORY = "layout-dependent", "out-of-bounds-write", "unwritten-output", "crash"

KNOWN_FAULTS = (
    KnownFault(
        "it moves no version for a write that it declares",
        codes=("missing-version-bump",),
        versions=_CONFIRMED,
        operators="""
            _amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_ _batch_norm_with_update
            _batch_norm_with_update.out _fused_adagrad_ _fused_adagrad_.tensor_lr _fused_adam_
            _fused_adam_.tensor_lr _fused_adamw_ _fused_adamw_.tensor_lr
            _fused_moving_avg_obs_fq_helper _fused_sgd_ _fused_sgd_.tensor_lr
            _native_batch_norm_legit _native_batch_norm_legit.out _sobol_engine_ff_
            _sobol_engine_scramble_ fused_moving_avg_obs_fake_quant kron.out rrelu_with_noise
            rrelu_with_noise.out
        """,
    ),
    KnownFault(
        "its schema does not declare a write to its statistics or workspace",
        codes=("undeclared-write",),
        versions=_CONFIRMED,
        operators="""
            batch_norm_update_stats batch_norm_update_stats.out cudnn_batch_norm miopen_batch_norm
            mkldnn_rnn_layer_backward mkldnn_rnn_layer_backward.out native_batch_norm
            native_batch_norm.out
        """,
    ),
    KnownFault(
        "it writes outside a strided argument",
        codes=_OF_MEMORY,
        versions=_CONFIRMED,
        backend="cpu",
        operators="""
            _fused_adagrad_ _fused_adagrad_.tensor_lr _fused_adam_ _fused_adam_.tensor_lr
            _fused_adamw_ _fused_adamw_.tensor_lr _fused_sgd_ _fused_sgd_.tensor_lr rrelu_with_noise
            rrelu_with_noise.out
        """,
    ),
    KnownFault(
        "it writes past a scalar destination",
        codes=_OF_MEMORY,
        versions=_CONFIRMED,
        backend="cpu",
        operators="binary_cross_entropy.out huber_loss.out soft_margin_loss.out",
    ),
    KnownFault(
        "it leaves a destination unwritten",
        codes=_OF_MEMORY,
        versions=_CONFIRMED,
        backend="cpu",
        operators="_fused_moving_avg_obs_fq_helper.out fft_ihfftn.out",
    ),
    KnownFault(
        "it mishandles a strided argument",
        codes=_OF_MEMORY,
        versions=_CONFIRMED,
        backend="cpu",
        operators="""
            _batch_norm_with_update.out _embedding_bag _embedding_bag.out _embedding_bag_backward
            _native_batch_norm_legit.no_stats_out _native_batch_norm_legit.out
            _scaled_dot_product_flash_attention_for_cpu
            _scaled_dot_product_flash_attention_for_cpu_backward adaptive_max_pool3d_backward
            adaptive_max_pool3d_backward.grad_input fractional_max_pool2d_backward
            fractional_max_pool2d_backward.grad_input fractional_max_pool3d_backward
            fractional_max_pool3d_backward.grad_input median.dim median.dim_values mkldnn_rnn_layer
            mkldnn_rnn_layer.out mkldnn_rnn_layer_backward mkldnn_rnn_layer_backward.out
            nanmedian.dim nanmedian.dim_values native_batch_norm.out native_group_norm
            native_group_norm.out native_group_norm_backward native_group_norm_backward.out
            native_layer_norm_backward native_layer_norm_backward.out
        """,
    ),
    KnownFault(
        "it mishandles a strided destination",
        codes=_OF_MEMORY,
        versions=_CONFIRMED,
        backend="cpu",
        operators="""
            _log_softmax.out _log_softmax_backward_data.out _softmax.out _softmax_backward_data.out
            _upsample_bilinear2d_aa.out adaptive_avg_pool2d.out adaptive_avg_pool3d.out
            adaptive_max_pool3d.out avg_pool3d.out avg_pool3d_backward.grad_input
            fractional_max_pool2d.output fractional_max_pool3d.output gelu.out linalg_lu.out
            linalg_matmul.out linear.out log_sigmoid_forward.output lu_unpack.out
            max_pool3d_with_indices.out max_pool3d_with_indices_backward.grad_input max_unpool2d.out
            narrow_copy.out reflection_pad2d.out reflection_pad2d_backward.grad_input
            reflection_pad3d.out reflection_pad3d_backward.grad_input replication_pad2d.out
            replication_pad2d_backward.grad_input replication_pad3d.out
            replication_pad3d_backward.grad_input upsample_bicubic2d_backward.grad_input
        """,
    ),
)


def with_known_faults(outcome: Outcome, backend: str, torch_version: str) -> Outcome:
    namespace, _, name = outcome.subject.partition("::")
    if namespace != "aten" or not outcome.errors:
        return outcome
    faults = [
        each
        for each in KNOWN_FAULTS
        if name in each.operators.split() and each.backend in (None, backend)
    ]
    version = ".".join(torch_version.split(".")[:2])
    return replace(
        outcome, observations=[_excused(e, faults, version) for e in outcome.observations]
    )


def _excused(seen: Observation, faults: list[KnownFault], version: str) -> Observation:
    fault = next((each for each in faults if seen.code in each.codes), None)
    if seen.severity != "error" or not fault:
        return seen
    known = f"in torch {' and '.join(fault.versions)}, {fault.reason}"
    if version not in fault.versions:
        return replace(seen, message=f"{seen.message}; this may be PyTorch's own fault: {known}")
    message = f"a known fault of stock PyTorch: {seen.message}; {known}"
    return replace(seen, severity="note", message=message, cause=KNOWN)
