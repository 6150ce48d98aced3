"""Computing the weights that a model derives from other constants."""

import onnx_ir as ir

from trueport.onnx_graph.constants import constant_values, evaluate
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.layers import is_layer


class FoldWeightsPass(ir.passes.InPlacePass):
    """Each constant input of a layer or a batch norm becomes an initializer.

    Exporters leave a Transpose, a Cast, an Identity or a weight norm there.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        constant, namer = constant_values(model), Namer(model)
        folded: dict[ir.Value, ir.Value] = {}
        for node in model.graph:
            is_wanted = is_layer(node) or node.op_type == "BatchNormalization"
            if not is_wanted or node.outputs[0] in constant:
                continue
            for index, value in enumerate(node.inputs):
                if value is None or value not in constant or value.is_initializer():
                    continue
                if value not in folded and (content := evaluate(value, model)) is not None:
                    folded[value] = namer.initializer(f"{value.name}_folded", content)
                node.replace_input_with(index, folded.get(value, value))
        return ir.passes.PassResult(model, modified=bool(folded))
