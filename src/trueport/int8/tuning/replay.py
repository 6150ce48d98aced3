"""From a saved recipe to its model, with no data."""

from pathlib import Path

from trueport.errors import InputError
from trueport.int8.targets import FP16_TARGETS, TARGETS
from trueport.int8.tuning import reporting
from trueport.int8.tuning.build import build
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, Recipe, arrays_file, read_recipe
from trueport.onnx_graph.arguments import check_outputs
from trueport.onnx_graph.files import data_file, fingerprint, load_model, save_model, weight_files
from trueport.onnx_graph.messages import listed, located
from trueport.report import Report


def replay(path: Path, source: Path, output: Path) -> Report:
    recipe, arrays = read_recipe(source)
    model = load_model(path)
    inputs = [path, source, arrays_file(source), *weight_files(model)]
    check_outputs([output, data_file(output)], inputs)
    if recipe.model != fingerprint(path, model):
        raise InputError(f"{source}: is for another model than {path}: quantize with --data again")
    prepared = PreparedModel(model, path, TARGETS[recipe.target], recipe.fp16)
    del model
    with located(source):
        _check(recipe, arrays, prepared)
        built = build(prepared, recipe, arrays)
        if len(built.coverage.floats) == len(prepared.layers):
            raise InputError(f"no layer is INT8: {built.coverage.reasons()}")
    return reporting.report(path, recipe, built, save_model(built.model, output), [])


def _check(recipe: Recipe, arrays: Arrays, prepared: PreparedModel) -> None:
    """What an edit can break."""
    for problem, names in {
        "layers: the model has no": recipe.layers.keys() - prepared.layers.keys(),
        "layers: there is no entry for": prepared.layers.keys() - recipe.layers.keys(),
        f"tensors: {recipe.target} quantizes no": recipe.tensors.keys() - prepared.readers.keys(),
    }.items():
        if names:
            raise InputError(f"{problem} {listed(sorted(names))}")
    for name, layer in recipe.layers.items():
        if layer.rounding == "compensated" and ("nudges", name) not in arrays:
            raise InputError(f"layers: {name}: no compensated rounding was saved for it")
        if layer.bias_correction and ("correction", name) not in arrays:
            raise InputError(f"layers: {name}: no bias correction was saved for it")
    if recipe.fp16 and not prepared.target.takes_fp16:
        raise InputError(f"fp16 is for the target {FP16_TARGETS}")
    for name, tensor in recipe.tensors.items():
        if prepared.target.is_symmetric and tensor.range[0] != -tensor.range[1]:
            raise InputError(f"tensors: {name}: {prepared.target.title} needs a symmetric range")
