# A few thousand real images in COCO's format, at 64 px, on two cores.
dataset: {name: coco}
text: {keep_words: false}
regions:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 84
  stages: [11]
boxes: {steps: 1500, batch_size: 64, lr: 0.002, width: 192, mixture_components: 20, dropout: 0.2, max_objects: 20}
sampling: {max_overlap: 0.5, label_temperature: 0.7, box_temperature: 0.7}
masks: {steps: 1500, lr: 0.003, max_objects: 10}
layout:
  steps: 3000
  batch_size: 8
  lr: 0.001
  betas: [0.0, 0.99]
  lr_decay_fraction: 0.3
  ema_decay: 0.998
  muon_lr_scale: 0.7
  widths: [128, 96, 48, 24]
  class_channels: 20
  noise_dim: 32
  word_attention: false
  discriminator_channels: 64
  augment: true
  flip: true
  mean_mask_augmentation: true
  perceptual: {size: 96, stages: [2, 3, 4]}
  adversarial_weight: 1.0
  perceptual_weight: 2.0
  pixel_weight: 1.0
  colour_weight: 0.0
  density_ratio_weight: 2.0
  text_contrastive_weight: 1.0
captioner: {steps: 1600, batch_size: 48, lr: 0.002, width: 224, dropout: 0.4, min_count: 3, max_words: 16}
styles: {}
terms: {steps: 1000, batch_size: 128, lr: 0.004, width: 192, dropout: 0.4}
stylist: {steps: 2600, batch_size: 64, lr: 0.004, width: 160, dropout: 0.1, term_dropout: 0.25}
validation: {samples: 1000}
second_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 112
object_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 56
  crops: 4000
text_judge: {model: google/siglip-base-patch16-224}
