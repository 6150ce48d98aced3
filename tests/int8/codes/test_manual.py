from pathlib import Path

from trueport.int8.codes import audit, lint, quantize
from trueport.int8.codes.calibrate import CODES
from trueport.onnx_graph import codes


def test_the_manual_has_each_code_and_no_other():
    page = (Path(__file__).parents[3] / "docs/int8-findings.md").read_text()
    cells = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `")]
    listed = {code.strip(" `") for cell in cells for code in cell.split(",")}
    kinds = [*CODES, *audit.CODES, *lint.CODES, *quantize.CODES, *codes.CODES]
    assert listed == {kind.partition("/")[0] for kind in kinds}
