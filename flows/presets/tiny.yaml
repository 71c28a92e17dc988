# A few steps per model, for tests and as a smoke test of --data. Without it, scenes-demo.
dataset: {size: 32, mask_size: 16, demo_scenes: [24, 8]}
boxes: {steps: 6, batch_size: 8, width: 32, mixture_components: 3}
masks: {steps: 4, batch_size: 4, width: 8}
layout: {steps: 4, batch_size: 4, widths: [16, 8, 8], perceptual: {size: 32}}
captioner: {steps: 4, batch_size: 8, width: 32, min_count: 1, max_words: 12}
terms: {steps: 4, batch_size: 8, width: 16, min_count: 2}
stylist: {steps: 4, batch_size: 8, width: 16}
styling: {beams: 2}
validation: {samples: 8}
judge: {size: 75}
object_judge: {crops: 20}
# For --data without boxes.
teacher: {regions: {size: 32}, captioner: {steps: 4, batch_size: 8, min_count: 1}}
matcher: {steps: 4, batch_size: 4}
mirror: {steps: 4, batch_size: 4, widths: [16, 8, 8, 8]}
