# Replay with: trueport int8 quantize MODEL.onnx --recipe THIS_FILE -o OUT.onnx
# You may edit precision, rounding, bias_correction, range and fp32_tensors.
format: 1
model: b8f1269c11ce48c57b952e115eb1b2cb5a86e33ab638ec135c5dc75114d0cc89
arrays: fb70ed52dbde190154826cfbd6a975d52172aea12d1b0364bd4b847d1c507394
target: onnxruntime
fp16: false
fp32_tensors: []
layers:
  q0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0262, multiply_adds: 20480}
  k0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0527, multiply_adds: 20480}
  v1: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0497, multiply_adds: 20480}
  s0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.681, multiply_adds: 12800}
  m0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0533, multiply_adds: 12800}
  o: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0534, multiply_adds: 20480}
  u0: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0548, multiply_adds: 40960}
  d: {precision: int8, rounding: compensated, bias_correction: true, sensitivity: 0.0286, multiply_adds: 40960}
tensors:
  n1:
    range: [-5.650428, 5.966142]
    smoothing: {strength: 0.8, shifted: true, into: n1}
  q:
    range: [-4.119306, 3.9156847]
    smoothing: {strength: 0.5, shifted: false, into: q0}
  k:
    range: [-8.990332, 7.428142]
    smoothing: {strength: 0.5, shifted: false, into: k0}
  p:
    range: [0.0, 0.8600046]
  v:
    range: [-4.5113645, 4.3495035]
  m:
    range: [-2.5504792, 2.5397475]
    smoothing: {strength: 0.8, shifted: true, into: v1}
  n2:
    range: [-4.632841, 5.207273]
    smoothing: {strength: 0.8, shifted: false, into: n2}
  a:
    range: [-0.2972168, 3.3233657]
    smoothing: {strength: 0.8, shifted: false}
