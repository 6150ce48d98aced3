"""What PyTorch knows of its own operators beyond their schemas."""

from trueport.schema import Schema

# The options of an overload or, failing that, of a name.
_OPTIONS = {
    "non-differentiable": {
        *("view.dtype", "detach", "indices", "_indices", "_values"),
        *("crow_indices", "col_indices", "ccol_indices", "row_indices"),
    },
    "changes-dtype": {
        *("view_as_real", "view_as_complex", "_conj", "_neg_view"),
        *("_nested_get_values", "_nested_view_from_buffer", "_nested_view_from_jagged"),
    },
    "const-ref": {
        *("as_strided_", "resize_", "resize.out", "resize_as_", "resize_as.out"),
        *("_resize_output_", "_resize_output.out", "resize_as_sparse_", "resize_as_sparse.out"),
        *("sparse_resize_", "sparse_resize.out"),
        *("sparse_resize_and_clear_", "sparse_resize_and_clear.out"),
    },
    "type:tensors:const at::ITensorListRef&": {"cat.out"},
}

# Their marks do not tell the work: resize_ bumps only if the size changes, and detach_ never.
_SPECIAL = {
    *("resize_", "resize_as_", "detach_", "set_data", "retain_grad", "requires_grad_", "rename_"),
    *("record_stream", "lift_fresh", "_fw_primal", "_make_dual"),
}


def known_options(schema: Schema) -> list[str]:
    if schema.namespace != "aten":
        return []
    return [word for word, names in _OPTIONS.items() if {schema.name, schema.local_name} & names]


def is_special(schema: Schema) -> bool:
    return schema.namespace == "aten" and schema.name in _SPECIAL


def is_hand_written(schema: Schema) -> bool:
    """Whether PyTorch keeps the operator out of its generated file on purpose."""
    return is_special(schema) or schema.full_name in ("aten::copy_", "aten::detach")


def is_passed_over(schema: Schema) -> bool:
    """Whether torchgen writes no kernel, although the operator returns what it marks."""
    return schema.local_name in (
        *("avg_pool1d.out", "adaptive_avg_pool1d.out", "_sparse_broadcast_to"),
        *("upsample_bilinear2d.vec_out", "upsample_nearest2d.vec_out"),
    )
