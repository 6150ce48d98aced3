"""Raising a model's opset to one that has the types it is to get."""

from dataclasses import dataclass

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from trueport.errors import InputError, describe
from trueport.onnx_graph.files import weight_folder

_INFERENCE = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)
_IR_VERSIONS = {13: 7, 19: 9, 22: 10}  # the first that has each opset
_SMALL = 1024  # elements; the converter may have to read such a tensor, as a shape or an axis


@dataclass
class RaiseOpsetPass(ir.passes.PassBase):
    """Functions must be inlined first."""

    needed: int
    purpose: str
    in_place = False
    changes_input = True

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        needed = self.needed
        present = model.opset_imports.setdefault("", needed)
        if present >= needed:
            return ir.passes.PassResult(model.clone(), modified=False)
        folder = weight_folder(model)
        # Weights travel as inputs, which spares two copies of them and the limit of 2 GB.
        weights = {
            name: value.const_value
            for name, value in model.graph.initializers.items()
            if value.const_value and value.const_value.size > _SMALL
        }
        for name in weights:
            value = model.graph.initializers.pop(name)
            value.const_value = None
            model.graph.inputs.append(value)
        model.ir_version = max(model.ir_version, _IR_VERSIONS[needed])
        try:
            raised = ir.from_proto(
                onnx.version_converter.convert_version(ir.to_proto(model), needed)
            )
        except (RuntimeError, onnx.version_converter.ConvertError, *_INFERENCE) as error:
            raise InputError(
                f"{self.purpose} needs opset {needed}, and ONNX cannot raise this model from "
                f"{present} ({describe(error)}): export it again with opset {needed} or later"
            ) from None
        ir.external_data.set_base_dir(raised.graph, folder)
        for value in [value for value in raised.graph.inputs if value.name in weights]:
            raised.graph.inputs.remove(value)
            value.const_value = weights[str(value.name)]
            raised.graph.register_initializer(value)
        LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(raised)
        return ir.passes.PassResult(raised, modified=True)
