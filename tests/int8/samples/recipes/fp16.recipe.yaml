# Replay with: trueport int8 quantize MODEL.onnx --recipe THIS_FILE -o OUT.onnx
# You may edit precision, rounding, bias_correction, range and fp32_tensors.
format: 1
model: b8f1269c11ce48c57b952e115eb1b2cb5a86e33ab638ec135c5dc75114d0cc89
arrays: a2b028f512b21efad4f2aadca407f121021f11db7e093114d9bda62ac418a26e
target: tensorrt
fp16: true
fp32_tensors: []
layers:
  q0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.023, multiply_adds: 20480}
  k0: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0461, multiply_adds: 20480}
  v1: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0431, multiply_adds: 20480}
  s0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.659, multiply_adds: 12800}
  m0: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.105, multiply_adds: 12800}
  o: {precision: int8, rounding: nearest, bias_correction: false, sensitivity: 0.0505, multiply_adds: 20480}
  u0: {precision: int8, rounding: nearest, bias_correction: true, sensitivity: 0.0484, multiply_adds: 40960}
  d: {precision: int8, rounding: compensated, bias_correction: true, sensitivity: 0.0252, multiply_adds: 40960}
tensors:
  n1:
    range: [-5.7855077, 5.7855077]
    smoothing: {strength: 0.8, shifted: true, into: n1}
  q:
    range: [-4.119306, 4.119306]
    smoothing: {strength: 0.5, shifted: false, into: q0}
  k:
    range: [-8.990332, 8.990332]
    smoothing: {strength: 0.5, shifted: false, into: k0}
  p:
    range: [-0.8600046, 0.8600046]
  v:
    range: [-5.1779804, 5.1779804]
  m:
    range: [-2.5504792, 2.5504792]
    smoothing: {strength: 0.8, shifted: true, into: v1}
  n2:
    range: [-4.900763, 4.900763]
    smoothing: {strength: 0.8, shifted: true, into: n2}
  a:
    range: [-1.8031921, 1.8031921]
    smoothing: {strength: 0.8, shifted: true}
