# Replay with: trueport int8 quantize MODEL.onnx --recipe THIS_FILE -o OUT.onnx
# You may edit precision, rounding, bias_correction, range and fp32_tensors.
format: 1
model: b8f1269c11ce48c57b952e115eb1b2cb5a86e33ab638ec135c5dc75114d0cc89
arrays: d5de23115502c20138469064d75d6082d0c00492542c915caf194f6273e74f8f
target: tensorrt
fp16: false
fp32_tensors: []
layers:
  q0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0235, multiply_adds: 20480}
  k0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0716, multiply_adds: 20480}
  v1: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0535, multiply_adds: 20480}
  s0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.574, multiply_adds: 12800}
  m0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.109, multiply_adds: 12800}
  o: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0754, multiply_adds: 20480}
  u0: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0505, multiply_adds: 40960}
  d: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0427, multiply_adds: 40960}
tensors:
  n1:
    range: [-5.890885, 5.890885]
    smoothing: {strength: 0.8, shifted: true, into: n1}
  q:
    range: [-4.110124, 4.110124]
    smoothing: {strength: 0.5, shifted: false, into: q0}
  k:
    range: [-8.968665, 8.968665]
    smoothing: {strength: 0.5, shifted: false, into: k0}
  p:
    range: [-0.7178657, 0.7178657]
  v:
    range: [-5.6646447, 5.6646447]
  m:
    range: [-3.0030427, 3.0030427]
    smoothing: {strength: 0.8, shifted: true, into: v1}
  n2:
    range: [-4.922817, 4.922817]
    smoothing: {strength: 0.8, shifted: true, into: n2}
  a:
    range: [-2.6271737, 2.6271737]
    smoothing: {strength: 0.8, shifted: true}
