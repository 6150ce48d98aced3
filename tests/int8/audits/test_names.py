import pytest

from trueport.int8.audits.names import operator_in


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("/a/softmax/Exp_2_output_0", "Exp"),
        ("/a/LogSoftmax_output_0", "LogSoftmax"),
        ("log_softmax_3", ""),
        ("softmax_11", "Softmax"),
        ("(Unnamed Layer* 9) [Softmax]_output", "Softmax"),
        ("conv1_relu_out_0", "Relu"),
        ("4811", ""),
    ],
)
def test_the_operator_in_a_name(name, operator):
    assert operator_in(name) == operator
