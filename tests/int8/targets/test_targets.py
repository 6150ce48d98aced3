from dataclasses import replace

from int8_networks import resnet

from trueport.int8.qdq.plan import Reason
from trueport.int8.targets import DEFAULT_TARGET
from trueport.int8.tuning.prepared import PreparedModel
from trueport.onnx_graph.files import load_model


def test_a_plan_follows_the_data_of_its_target(tmp_path):
    def plan(**changes):
        path = resnet(tmp_path)
        prepared = PreparedModel(
            load_model(path), path, replace(DEFAULT_TARGET, **changes), False, False
        )
        return prepared.plan(dict.fromkeys(prepared.values, 1.0))

    usual = plan().inputs.keys()
    assert usual - plan(quantizes_skips=False).inputs.keys() == {"a1", "a2", "pooled"}
    assert usual - plan(pools=()).inputs.keys() == {"pooled"}
    assert plan(layers={"Conv"}).floats == {"logits": Reason("no-kernel")}
