"""Small networks with the structure of real ones."""

import numpy as np
from int8_support import normal, save_model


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
