"""Keeping ONNX Runtime's change of layout from the nodes that cannot take it."""

import onnx_ir as ir

from trueport.onnx_graph.editing import Namer


class KeepChannelsFirstPass(ir.passes.InPlacePass):
    """Between integer convolutions the channels move last, where a cubic Resize has no kernel.

    That move stops at a Flatten, which a Reshape then undoes.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer, modified = Namer(model), False
        for node in list(model.graph):
            is_cubic = node.op_type == "Resize" and node.attributes.get_string("mode") == "cubic"
            if is_cubic and (value := node.inputs[0]):
                rows = namer.before(node, ir.node("Flatten", [value]), f"{value.name}_flat")
                shape = namer.before(node, ir.node("Shape", [value]), f"{value.name}_shape")
                same = ir.node("Reshape", [rows, shape])
                node.replace_input_with(0, namer.before(node, same, f"{value.name}_channels_first"))
                modified = True
        return ir.passes.PassResult(model, modified=modified)
