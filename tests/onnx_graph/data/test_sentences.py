import itertools
import json
import sys

import numpy as np
import pytest
from int8_support import found, normal, save_model, trueport
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from trueport.cli.int8_options import Images
from trueport.errors import InputError
from trueport.int8 import Tokenize, audit, calibrate, compare, quantize
from trueport.onnx_graph.data import text, tokens
from trueport.onnx_graph.data.batches import Input
from trueport.onnx_graph.data.dataset import Dataset

WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "cat", "sat", "café", "<pad>"]
LINES = ["a cat", "café", "a cat sat"]
IDS = [[1, 3, 4, 2], [1, 6, 2], [1, 3, 4, 5, 2]]
BERT = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


def takes(*names, shape=("N", "T")):
    return [Input(name, np.dtype(np.int32), shape) for name in names or BERT[:2]]


@pytest.fixture
def tokenizer(tmp_path):
    """The folder of one that is saved with padding and truncation, as many are."""
    made = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    made.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    made.enable_padding(pad_id=7, pad_token="<pad>", length=12)
    made.enable_truncation(12)
    (tmp_path / "tokenizer").mkdir()
    made.save(str(tmp_path / "tokenizer/tokenizer.json"))
    return tmp_path / "tokenizer"


@pytest.fixture
def fed(tokenizer):
    def fed(data, inputs=None, max_length=None, **options):
        preprocess = Tokenize(tokenizer, max_length)
        dataset = Dataset(data, inputs or takes(), preprocess=preprocess, **options)
        return [[array.tolist() for array in batch.feeds.values()] for batch in dataset]

    return fed


def ids_of(batches):
    return [row for batch in batches for row in batch[0]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n\t\n"])
def test_lines_as_people_save_them(tmp_path, fed, encoding, end):
    (tmp_path / "a.txt").write_bytes(end.join(LINES).encode(encoding))
    assert ids_of(fed(tmp_path / "a.txt")) == IDS


def test_only_a_line_break_ends_a_sentence(tmp_path, fed):
    (tmp_path / "a.txt").write_text("a\u2028cat\x0csat\n", "utf-8")
    assert ids_of(fed(tmp_path / "a.txt")) == IDS[2:]


@pytest.mark.parametrize(
    "record",
    [str, lambda s: {"id": "7", "text": s}, lambda s: {"review": s, "stars": 1}, lambda s: [s]],
)
def test_records_from_json_and_from_python(tmp_path, fed, record):
    records = [*map(record, [*LINES, " "])]
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, records)), "utf-8-sig")
    (tmp_path / "a.json").write_text(json.dumps(records))
    for data in (str(tmp_path / "a.jsonl"), [str(tmp_path / "a.json")], records, iter(records)):
        assert ids_of(fed(data)) == IDS


def test_a_null_is_blank(fed):
    records = [{"id": "7", "text": None}, {"text": LINES[0], "text_pair": None}]
    assert ids_of(fed(records)) == IDS[:1]


def test_a_folder_an_array_and_limits(tmp_path, fed):
    (tmp_path / "texts").mkdir()
    for number, line in enumerate(LINES):
        (tmp_path / f"texts/{number}.txt").write_text(line, "utf-8")
    assert ids_of(fed(tmp_path / "texts")) == ids_of(fed(np.array(LINES))) == IDS
    assert ids_of(fed(tmp_path / "texts", limit=2)) == ids_of(fed(LINES, limit=2)) == IDS[::2]
    assert ids_of(fed(itertools.cycle(LINES), limit=2)) == IDS[:2]


@pytest.mark.parametrize("pair", [("a", "cat"), {"premise": "a", "hypothesis": "cat", "id": "x"}])
def test_a_pair_fills_all_four_inputs(fed, pair):
    expected = [[[1, 3, 2, 4, 2]], [[1] * 5], [[0, 0, 0, 1, 1]], [[0, 1, 2, 3, 4]]]
    assert fed([pair], takes(*BERT)) == [expected]
    assert fed([pair], takes("input_word_ids:0", "input_mask:0", "segment_ids:0")) == [expected[:3]]


def test_a_fixed_length_pads_and_cuts(fed):
    short, long = fed(LINES[1:], takes(shape=(1, 4)))
    assert short == [[[1, 6, 2, 7]], [[1, 1, 1, 0]]]
    assert long == [[[1, 3, 4, 2]], [[1, 1, 1, 1]]]
    assert ids_of(fed(LINES[2:], takes(shape=(1, 4)), max_length=3)) == [[1, 3, 2, 7]]


def test_the_settings_beside_the_tokenizer_count(tokenizer, fed):
    settings = {"padding_side": "left", "pad_token": {"content": "[SEP]"}, "model_max_length": 4}
    (tokenizer / "tokenizer_config.json").write_text(json.dumps(settings))
    ((ids, mask, _, positions),) = fed(["café"], takes(*BERT, shape=(1, 5)))
    assert (ids, mask, positions) == ([[2, 2, 1, 6, 2]], [[0, 0, 1, 1, 1]], [[0, 0, 0, 1, 2]])
    assert ids_of(fed(LINES[2:])) == [[1, 3, 4, 2]]


def test_a_batch_is_padded_only_if_the_model_has_a_mask(fed):
    assert [batch[0] for batch in fed(LINES, batch=2)] == [[IDS[0], [*IDS[1], 7]], IDS[2:]]
    assert ids_of(fed(LINES, takes("x"), batch=2)) == IDS
    assert fed(LINES[:1], takes("x", shape=("T",))) == [IDS[:1]]


def test_a_decoder_starts_with_no_past(tokenizer):
    past = Input("past_key_values.0.key", np.dtype(np.float32), ("N", 2, "P", 8))
    (batch,) = Dataset(LINES[:2], [*takes(), past], preprocess=Tokenize(tokenizer), batch=2)
    assert batch.feeds[past.name].shape == (2, 2, 0, 8)


def test_what_was_cut_or_not_used_is_told(tokenizer):
    records = [{"text": "cat " * 10**6, "label": 1}, "cat " * 11, "cat " * 10]
    dataset = Dataset(records, takes(), preprocess=Tokenize(tokenizer))
    assert [batch.feeds["input_ids"].size for batch in dataset] == [12] * 3
    ((note, _),) = dataset.diagnostics()
    assert note.message == "not used: what follows token 12 in 2 samples, the field 'label'"


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([" ", ""], {}, "no samples"),
        ([[1, 2]], {}, "item 0: --tokenizer takes a sentence or a pair"),
        ([("a", "a", "a")], {}, "a sentence or a pair"),
        ({"text": LINES}, {}, "not a mapping"),
        ([{"title": "a", "body": "a"}], {}, "which field is the sentence, of 'title', 'body'"),
        ([{"id": "7"}], {}, "which field is the sentence, of 'id'"),
        (["\ud800"], {}, "item 0: the tokenizer refuses it"),
        (["missing.txt"], {}, "missing.txt: cannot read"),
        (LINES, {"max_length": 2}, "special tokens only"),
        (LINES, {"max_length": 0}, "--max-length: must be from 1"),
        (LINES, {"max_length": 2**20 + 1}, "to 1,048,576"),
        (LINES, {"max_length": 9, "inputs": takes(shape=(1, 8))}, "a fixed length of 8"),
        (LINES, {"inputs": takes("input_ids", "decoder_input_ids")}, "which of .* takes the ids"),
        (LINES, {"inputs": takes(*BERT, "global_mask")}, "which of .* takes the mask"),
        (LINES, {"inputs": [Input("x", np.dtype("f4"), (1, 8))]}, "cannot fill the input 'x'"),
    ],
)
def test_sentences_that_cannot_be_fed(fed, data, options, cause):
    with pytest.raises(InputError, match=cause):
        fed(data, **options)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "un café noir".encode("cp1252"), "byte 6 is not Unicode"),
        ("a.txt", b"a.txt\n", "line 1: names a file"),
        ("a.jsonl", b'"a"\n{"text": \n', "line 2: not JSON"),
        ("a.csv", b"a,cat", r"sentences in \.txt, \.jsonl or \.json"),
    ],
)
def test_files_that_hold_no_sentences(tmp_path, fed, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        fed(tmp_path / name)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "tokenizer/tokenizer.json"])
def test_a_file_over_the_limit(tmp_path, fed, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(text.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than 256 MiB"):
        fed(tmp_path / name)


def test_a_tokenizer_that_cannot_be_loaded(tokenizer, monkeypatch):
    with pytest.raises(InputError, match="nothing is downloaded"):
        tokens.TextFeeder(Tokenize("bert-base-uncased"), takes())
    (tokenizer / "vocab.txt").write_text("\n".join(WORDS), "utf-8")
    with pytest.raises(InputError, match=r"vocab\.txt is no tokenizer"):
        tokens.TextFeeder(Tokenize(tokenizer / "vocab.txt"), takes())
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match=r"the extra \[onnx\]"):
        tokens.TextFeeder(Tokenize(tokenizer), takes())


def test_sentences_without_a_tokenizer_ask_for_one(tmp_path):
    (tmp_path / "a.txt").write_text("A cat sat.\n")
    (tmp_path / "a.json").write_text('["A cat sat."]')
    (tmp_path / "a.jsonl").write_text('{"text": "A cat sat."}')
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/a.txt").write_text("A cat sat.\n")
    files = [tmp_path / name for name in ("a.txt", "a.json", "a.jsonl", "texts")]
    for data, inputs in itertools.product([*files, LINES, ["a " * 999]], [takes(), takes("x")]):
        with pytest.raises(InputError, match="pass --tokenizer"):
            Dataset(data, inputs)


def test_flags_that_do_not_go_together(tokenizer):
    with pytest.raises(InputError, match="pass --tokenizer too"):
        Images(max_length=8).parsed()
    with pytest.raises(InputError, match="leave out the flags for images"):
        Images(preprocess="unit", tokenizer=tokenizer).parsed()
    with pytest.raises(InputError, match="--tokenizer: needs --data"):
        audit("model.cache", preprocess=Tokenize(tokenizer))


def test_every_command_takes_sentences(tmp_path, tokenizer):
    graph = "(int64[N, T] ids) => (float[N, T, 16] y) { e = Gather(t, ids) y = MatMul(e, w) }"
    model = save_model(tmp_path, graph, {"t": normal(8, 16), "w": normal(16, 16, seed=1)})
    sentences = [*map(" ".join, itertools.permutations(WORDS[3:7]))]
    data, cache, saved = tmp_path / "a.txt", tmp_path / "cache", tmp_path / "saved.npz"
    data.write_text("\n".join(sentences), "utf-8")
    flags = "--tokenizer", tokenizer, "--max-length", 5, "--save-statistics", saved
    done = trueport("int8", "calibrate", model, "--data", data, "-o", cache, *flags)
    assert (done.returncode, "fed 24 samples" in done.stdout) == (0, True)

    same, int8 = Tokenize(tokenizer / "tokenizer.json", 5), tmp_path / "int8.onnx"
    merged = calibrate(model, sentences, cache, preprocess=same, statistics=saved)
    assert "fed 48 samples" in found(merged, "input-range").message
    with pytest.raises(InputError, match="at most 12 tokens, but the other statistics"):
        calibrate(model, data, cache, preprocess=Tokenize(tokenizer), statistics=saved)
    with pytest.raises(InputError, match="is an input of this command"):
        calibrate(model, data, tokenizer / "tokenizer.json", preprocess=same)
    assert audit(cache, model, data, preprocess=same).exit_status == 0
    assert quantize(model, int8, data=sentences, preprocess=same).exit_status == 0
    assert compare(model, int8, data, preprocess=same, min_cosine=0.99).exit_status == 0
