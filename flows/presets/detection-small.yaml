# A few thousand images with boxes, at 64 px, in 20 minutes on two cores. Captions and masks are optional.
branches: {styles: []}
styles: {}
dataset: {name: coco}
text: {keep_words: false}
regions:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 56
  stages: [11]
boxes: {steps: 700, batch_size: 64, lr: 0.003, width: 128, mixture_components: 10, dropout: 0.1, max_objects: 20}
sampling: {max_overlap: 0.5, label_temperature: 0.7, box_temperature: 0.7}
masks: {steps: 400, lr: 0.003, max_objects: 10}
layout:
  steps: 550
  lr: 0.0015
  betas: [0.0, 0.99]
  lr_decay_fraction: 0.3
  ema_decay: 0.99
  muon_lr_scale: 0.7
  widths: [128, 96, 48, 24]
  class_channels: 20
  noise_dim: 32
  word_attention: false
  discriminator_channels: 64
  augment: true
  flip: true
  perceptual: {size: 128, stages: [2, 3, 4]}
  adversarial_weight: 1.0
  perceptual_weight: 2.0
  pixel_weight: 1.0
  colour_weight: 0.0
  density_ratio_weight: 2.0
  text_contrastive_weight: 1.0
captioner: {steps: 400, lr: 0.004, width: 96, dropout: 0.3, min_count: 3, max_words: 16}
validation: {samples: 250}
object_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 56
  crops: 1000
