# An ATK design. Its generator, executor and comparer are in plugins.py.
name: gather_rows
api_type: gather_rows
generate: gather_rows
dtype_numbers: 3
extra_numbers: 5
standard:
  acc: default
inputs:
  - name: table
    type: tensor
    dtypes:
      values: [fp32, fp16]
    ranges:
      valid:
        values: [[-2, 2]]
      invalid:
        values: []
    shapes:
      dim_numbers:
        values: [2]
      dim_values:
        - values: [[2, 40]]
        - values: [[1, 300]]
    boundary:
      has_empty: false
      has_scalar: false
      has_upper_border: false
  - name: rows
    type: tensor
    dtypes:
      values: [int64]
    ranges:
      valid:
        values: [[0, 1000]]
      invalid:
        values: []
    shapes:
      dim_numbers:
        values: [1]
      dim_values:
        values: [[1, 9]]
    boundary:
      has_empty: true
      has_scalar: false
      has_upper_border: false
  - name: scale
    type: tensor
    dtypes:
      values: [fp32, fp16]
    ranges:
      valid:
        values: [[0.5, 2]]
      invalid:
        values: []
    shapes:
      dim_numbers:
        values: [1]
      dim_values:
        values: [1]
    boundary:
      has_empty: false
      has_scalar: false
      has_upper_border: false
