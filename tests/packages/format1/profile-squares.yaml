kiln_profile: 1
model: "ffad68e8df4a1295"
runs: 1
tensors:
  - name: "MatMul0.0"
    min: -0.6360211
    max: 0.4798384
    zeros: 0
    non_finite: 0
    histogram: [1, 1, 0, 2]
  - name: "x0"
    min: -0.895953
    max: 0.055430226
    zeros: 0
    non_finite: 0
    histogram: [1, 2, 1, 2]
    mean_axis: 1
    means: [-0.042377193, -0.5950716, -0.57279736]
    mean_squares: [0.011362118, 0.4446398, 0.32862294]
