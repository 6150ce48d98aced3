# Replay with: trueport int8 quantize MODEL.onnx --recipe THIS_FILE -o OUT.onnx
# You may edit precision, rounding, bias_correction, range, tables and fp32_tensors.
format: 2
model: b8f1269c11ce48c57b952e115eb1b2cb5a86e33ab638ec135c5dc75114d0cc89
arrays: f5c04cac009d2a5c652d782d38b92211a808d0d8381b46ed52eedbd2abe6c2e9
target: onnxruntime
fp16: false
fp32_tensors: []
safe_weights: true
tables: []
layers:
  q0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.026, multiply_adds: 20480}
  k0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0596, multiply_adds: 20480}
  v1: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0397, multiply_adds: 20480}
  s0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.676, multiply_adds: 12800}
  m0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0489, multiply_adds: 12800}
  o: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0622, multiply_adds: 20480}
  u0: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0597, multiply_adds: 40960}
  d: {precision: int8, rounding: compensated, bias_correction: true, sensitivity: 0.0281, multiply_adds: 40960}
tensors:
  n1:
    range: [-5.689284, 5.963466]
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
    range: [-4.5385695, 5.2119427]
  m:
    range: [-2.5652606, 2.5555966]
    smoothing: {strength: 0.8, shifted: true, into: v1}
  n2:
    range: [-4.632841, 5.207273]
    smoothing: {strength: 0.8, shifted: false, into: n2}
  a:
    range: [-0.2972168, 3.3233657]
    smoothing: {strength: 0.8, shifted: false}
