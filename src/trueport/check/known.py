"""The faults of stock PyTorch. In a model's calls they are notes: its owner cannot fix them.

examples/stock_faults.py shows each one in 2.13.
"""

from dataclasses import replace

from trueport.check.messages import Observation

# These lie in a schema, or in the layer above the kernels, and so are on every backend.
_NO_BUMP = """
    _amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_ _batch_norm_with_update
    _batch_norm_with_update.out _fused_adagrad_ _fused_adagrad_.tensor_lr _fused_adam_
    _fused_adam_.tensor_lr _fused_adamw_ _fused_adamw_.tensor_lr _fused_moving_avg_obs_fq_helper
    _fused_sgd_ _fused_sgd_.tensor_lr _native_batch_norm_legit _native_batch_norm_legit.out
    _sobol_engine_ff_ _sobol_engine_scramble_ fused_moving_avg_obs_fake_quant kron.out
    rrelu_with_noise rrelu_with_noise.out
"""
_UNDECLARED = """
    batch_norm_update_stats batch_norm_update_stats.out cudnn_batch_norm miopen_batch_norm
    mkldnn_rnn_layer_backward mkldnn_rnn_layer_backward.out native_batch_norm native_batch_norm.out
"""
_CPU_KERNELS = """
    _batch_norm_with_update.out _embedding_bag _embedding_bag.out _embedding_bag_backward
    _fused_adagrad_ _fused_adagrad_.tensor_lr _fused_adam_ _fused_adam_.tensor_lr _fused_adamw_
    _fused_adamw_.tensor_lr _fused_moving_avg_obs_fq_helper.out _fused_sgd_ _fused_sgd_.tensor_lr
    _log_softmax.out _log_softmax_backward_data.out _native_batch_norm_legit.no_stats_out
    _native_batch_norm_legit.out _scaled_dot_product_flash_attention_for_cpu
    _scaled_dot_product_flash_attention_for_cpu_backward _softmax.out _softmax_backward_data.out
    _upsample_bilinear2d_aa.out adaptive_avg_pool2d.out adaptive_avg_pool3d.out
    adaptive_max_pool3d.out adaptive_max_pool3d_backward adaptive_max_pool3d_backward.grad_input
    avg_pool3d.out avg_pool3d_backward.grad_input binary_cross_entropy.out fft_ihfftn.out
    fractional_max_pool2d.output fractional_max_pool2d_backward
    fractional_max_pool2d_backward.grad_input fractional_max_pool3d.output
    fractional_max_pool3d_backward fractional_max_pool3d_backward.grad_input gelu.out
    huber_loss.out linalg_lu.out linalg_matmul.out linear.out log_sigmoid_forward.output
    lu_unpack.out max_pool3d_with_indices.out max_pool3d_with_indices_backward.grad_input
    max_unpool2d.out median.dim median.dim_values mkldnn_rnn_layer mkldnn_rnn_layer.out
    mkldnn_rnn_layer_backward mkldnn_rnn_layer_backward.out
    nanmedian.dim nanmedian.dim_values narrow_copy.out native_batch_norm.out native_group_norm
    native_group_norm.out native_group_norm_backward native_group_norm_backward.out
    native_layer_norm_backward native_layer_norm_backward.out reflection_pad2d.out
    reflection_pad2d_backward.grad_input reflection_pad3d.out reflection_pad3d_backward.grad_input
    replication_pad2d.out replication_pad2d_backward.grad_input replication_pad3d.out
    replication_pad3d_backward.grad_input rrelu_with_noise rrelu_with_noise.out
    soft_margin_loss.out upsample_bicubic2d_backward.grad_input
"""

_BY_CODE = {"missing-version-bump": _NO_BUMP.split(), "undeclared-write": _UNDECLARED.split()}
_OF_MEMORY = "layout-dependent", "out-of-bounds-write", "unwritten-output", "crash"

KNOWN = "known"  # the cause of such a note


def excused(subject: str, observation: Observation, backend: str) -> Observation:
    namespace, _, name = subject.partition("::")
    names = _BY_CODE.get(observation.code, [])
    if backend == "cpu" and observation.code in _OF_MEMORY:
        names = _CPU_KERNELS.split()
    if observation.severity != "error" or namespace != "aten" or name not in names:
        return observation
    message = f"a known fault of stock PyTorch: {observation.message}"
    return replace(observation, severity="note", message=message, cause=KNOWN)
