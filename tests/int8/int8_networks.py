"""Small networks with the structure and outliers of real ones, and a short way to tune them."""

import numpy as np
import onnxruntime
import yaml
from int8_support import normal, save_model

from trueport.int8 import quantize

WIDTH, LENGTH = 32, 20

PROJECTIONS = {
    "separate": """
        q0 = MatMul(n1, wq)  q1 = Add(q0, bq)  k0 = MatMul(n1, wk)  k1 = Add(k0, bk)
        v1 = MatMul(n1, wv)""",
    "split": """
        all0 = MatMul(n1, wall)  all1 = Add(ball, all0)
        q1, k1, v1 = Split<axis=-1, num_outputs=3>(all1)""",
    "gather": """
        all0 = MatMul(n1, wall)  all1 = Add(all0, ball)  all2 = Reshape(all1, thirds)
        q1 = Gather<axis=2>(all2, i0)  k1 = Gather<axis=2>(all2, i1)
        v1 = Gather<axis=2>(all2, i2)""",
    # The keys are the values too, so neither may be changed for the other's sake.
    "overlap": """
        all0 = MatMul(n1, wall)  all1 = Add(all0, ball)  all2 = Reshape(all1, thirds)
        q1 = Gather<axis=2>(all2, i0)  k1 = Gather<axis=2>(all2, i1)
        v1 = Gather<axis=2>(all2, i1)""",
}


def weight(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.prod(shape[1:])) ** 0.5


def norm_parameters(prefix, channels):
    gain, shift, mean, variance = (normal(channels, seed=seed) for seed in range(4))
    values = 1 + 0.2 * gain, 0.2 * shift, 0.2 * mean, 0.5 + np.abs(variance)
    return {f"{prefix}{name}": value for name, value in zip("gsmv", values, strict=True)}


def resnet(folder, opset=18, dtype=np.float32):
    kind = "float16" if dtype == np.float16 else "float"
    graph = f"""({kind}[N, 3, 16, 16] images) => ({kind}[N, 10] logits) {{
        c0 = Conv<pads=[1, 1, 1, 1]>(images, w0)
        n0 = BatchNormalization(c0, ng, ns, nm, nv)
        r0 = Relu(n0)
        c1 = Conv<pads=[1, 1, 1, 1]>(r0, w1, b1)
        r1 = Relu(c1)
        c2 = Conv<pads=[1, 1, 1, 1]>(r1, w2)
        a1 = Add(c2, r0)
        r2 = Relu(a1)
        down = Conv<strides=[2, 2]>(r2, wd)
        c3 = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(r2, w3)
        r3 = Relu(c3)
        c4 = Conv<pads=[1, 1, 1, 1]>(r3, w4)
        a2 = Add(down, c4)
        r4 = Relu(a2)
        pooled = GlobalAveragePool(r4)
        flat = Flatten(pooled)
        logits = Gemm<transB=1>(flat, wf, bf)
    }}"""
    shapes = {"w0": (8, 3, 3, 3), "w1": (8, 8, 3, 3), "w2": (8, 8, 3, 3), "wd": (16, 8, 1, 1)}
    shapes |= {"w3": (16, 8, 3, 3), "w4": (16, 16, 3, 3), "wf": (10, 16), "b1": (8,), "bf": (10,)}
    weights = {name: weight(*shape, seed=n) for n, (name, shape) in enumerate(shapes.items())}
    weights = {name: w.astype(dtype) for name, w in (weights | norm_parameters("n", 8)).items()}
    return save_model(folder, graph, weights, opset=opset)


def transformer(folder, length=12, first=100, name="model.onnx"):
    """Its weights are numbered from `first`, as an exporter numbers them."""
    wq, wk, wv, wo, up, down = numbered = [f'"onnx::MatMul_{first + n}"' for n in range(6)]
    graph = f"""(float[N, {length}, 16] x) => (float[N, {length}, 16] y) {{
        q = MatMul(x, {wq})
        k = MatMul(x, {wk})
        v = MatMul(x, {wv})
        kt = Transpose<perm=[0, 2, 1]>(k)
        logits = MatMul(q, kt)
        p = Softmax(logits)
        mixed = MatMul(p, v)
        o = MatMul(mixed, {wo})
        sum1 = Add(x, o)
        stream = LayerNormalization(sum1, gain)
        wide = MatMul(stream, {up})
        active = Relu(wide)
        narrow = MatMul(active, {down})
        sum2 = Add(stream, narrow)
        y = LayerNormalization(sum2, gain)
    }}"""
    shapes = [(16, 16)] * 4 + [(16, 32), (32, 16)]
    weights = {
        key.strip('"'): weight(*shape, seed=n)
        for n, (key, shape) in enumerate(zip(numbered, shapes, strict=True))
    }
    return save_model(folder, graph, weights | {"gain": np.ones(16, np.float32)}, name=name)


def detector(folder):
    """Boxes in pixels and scores from 0 to 1 leave in one tensor, as YOLO's do."""
    graph = """(float[N, 3, 16, 16] images) => (float[N, 7, 16, 16] output0) {
        c = Conv<pads=[1, 1, 1, 1]>(images, w)
        features = Relu(c)
        offsets = Conv(features, wb)
        fractions = Sigmoid(offsets)
        pixels = Mul(fractions, side)
        classes = Conv(features, wc)
        chances = Sigmoid(classes)
        output0 = Concat<axis=1>(pixels, chances)
    }"""
    weights = {"w": weight(8, 3, 3, 3), "wb": weight(4, 8, 1, 1), "wc": weight(3, 8, 1, 1)}
    return save_model(folder, graph, weights | {"side": np.array(640, np.float32)})


def matrix(rows, columns, seed):
    return normal(rows, columns, seed=seed) / np.float32(rows**0.5)


def spiky(size, seed, height=30):
    gains = np.ones(size, np.float32)
    gains[np.random.default_rng(seed).choice(size, 2, replace=False)] = height
    return gains


def encoder(folder, projections="separate", skip="x", masked=False):
    """With skip="n1" the norm's result is the residual stream too, as in BERT."""
    mask = "s = Add(s0, mask)" if masked else "s = Identity(s0)"
    graph = f"""(float[N, T, {WIDTH}] x) => (float[N, T, {WIDTH}] y) {{
        n1 = LayerNormalization(x, g1, b1)
        {PROJECTIONS[projections]}
        q2 = Reshape(q1, heads)  k2 = Reshape(k1, heads)  v2 = Reshape(v1, heads)
        q3 = Transpose<perm=[0, 2, 1, 3]>(q2)  q = Mul(q3, factor)
        k3 = Transpose<perm=[0, 2, 3, 1]>(k2)  k = Div(k3, two)
        v = Transpose<perm=[0, 2, 1, 3]>(v2)
        s0 = MatMul(q, k)  {mask}  p = Softmax(s)  m0 = MatMul(p, v)
        m1 = Transpose<perm=[0, 2, 1, 3]>(m0)  m = Reshape(m1, merged)
        o = MatMul(m, wo)  sum = Add({skip}, o)
        n2 = LayerNormalization(sum, g2)
        u0 = MatMul(n2, up)  u = Add(u0, bu)  gate = Sigmoid(u)  a = Mul(u, gate)
        d = MatMul(a, down)  y = Add(sum, d)
    }}"""
    g1, g2, loud, keys, wide = (spiky(n * WIDTH, s) for s, n in enumerate([1, 1, 1, 1, 2]))
    if skip != "x":
        g1 = np.minimum(g1, 8)
    wq, wk, wv = (matrix(WIDTH, WIDTH, seed) / g1[:, None] for seed in range(3))
    weights = {"wq": wq / keys, "wk": wk * keys, "wv": wv * loud}
    weights |= {"bq": normal(WIDTH) / keys, "bk": 9 * normal(WIDTH, seed=1)}
    weights["wall"] = np.concatenate([weights[name] for name in ("wq", "wk", "wv")], 1)
    weights["ball"] = np.concatenate([weights["bq"], weights["bk"], 3 * normal(WIDTH, seed=2)])
    weights |= {"g1": g1, "b1": g1 * normal(WIDTH, seed=3), "g2": g2, "bu": normal(2 * WIDTH)}
    weights["wo"] = matrix(WIDTH, WIDTH, 4) / loud[:, None]
    weights["up"] = matrix(WIDTH, 2 * WIDTH, 5) / g2[:, None] * wide
    weights["down"] = matrix(2 * WIDTH, WIDTH, 6) / wide[:, None]
    weights |= {"factor": np.float32(0.7), "two": np.float32(2)}
    weights["mask"] = np.triu(np.full((LENGTH, LENGTH), -3e38, np.float32), 1)
    whole = {"heads": [0, 0, 4, -1], "merged": [0, 0, -1], "thirds": [0, 0, 3, -1]}
    whole |= {"i0": 0, "i1": 1, "i2": 2}
    weights = {name: np.asarray(each) for name, each in (weights | whole).items()}
    return save_model(folder, graph, weights)


def tokens(count=24, seed=0):
    return normal(count, LENGTH, WIDTH, seed=seed + 100)


def mobile(folder):
    """A frozen batch norm, a pool, groups, and channels of very different sizes."""
    graph = """(float[N, 3, 16, 16] x) => (float[N, 24] y) {
        c0 = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w0)
        s0 = Mul(c0, gain)  n0 = Add(shift, s0)  r0 = Relu(n0)
        p0 = MaxPool<kernel_shape=[2, 2]>(r0)
        c1 = Conv<group=8, pads=[1, 1, 1, 1]>(p0, w1)  r1 = LeakyRelu(c1)
        c2 = Conv<group=2>(r1, w2)
        t = ConvTranspose<strides=[2, 2]>(c2, w3)
        pooled = GlobalAveragePool(t)  flat = Flatten(pooled)
        h = Gemm(flat, w4)  r2 = Relu(h)
        y = Gemm<alpha=0.5, transB=1>(r2, w5)
    }"""
    gain = spiky(8, 0)
    shapes = [(8, 3, 3, 3), (8, 1, 3, 3), (8, 4, 1, 1), (8, 8, 2, 2), (8, 16), (24, 16)]
    weights = {f"w{n}": normal(*shape, seed=n) / 3 for n, shape in enumerate(shapes)}
    weights["w1"] /= gain[:, None, None, None]
    weights |= {"gain": gain.reshape(1, 8, 1, 1), "shift": normal(8, 1, 1)}
    return save_model(folder, graph, weights)


def images(count=24, seed=0):
    return normal(count, 3, 16, 16, seed=seed + 100)


def tuned(model, data, name="out", **options):
    """The written model, its recipe as plain data, and the report."""
    output = model.with_name(f"{name}.onnx")
    report = quantize(model, output, data=data, **options)
    return output, yaml.safe_load(output.with_suffix(".recipe.yaml").read_text()), report


def result(model, data):
    """The first output, with Q/DQ as ONNX defines it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {session.get_inputs()[0].name: data})[0]


def error(model, quantized, data):
    expected, actual = (result(each, data).astype(float) for each in (model, quantized))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def measures(report, code):
    return next(each.measures for each in report.findings if each.code == code and each.measures)
