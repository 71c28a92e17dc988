# Tens of thousands of images in COCO's format, at 64 px. It takes several hours on two cores.
branches: {styles: []}
styles: {}
dataset: {name: coco}
text: {keep_words: false}
regions:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 112
  stages: [11]
boxes: {steps: 5000, batch_size: 128, lr: 0.003, width: 192, mixture_components: 20, dropout: 0.05, max_objects: 20}
sampling: {max_overlap: 0.5, label_temperature: 0.7, box_temperature: 1.0}
masks:
  steps: 2800
  batch_size: 16
  lr: 0.002
  betas: [0.0, 0.99]
  ema_decay: 0.998
  muon_lr_scale: 0.7
  width: 32
  noise_dim: 16
  shape_mapping_dim: 256
  max_objects: 6
  instance_weight: 2.0
  pixel_weight: 1.5
  posterior_weight: 0.1
layout:
  steps: 12000
  batch_size: 16
  lr: 0.001
  betas: [0.0, 0.99]
  lr_decay_fraction: 0.5
  ema_decay: 0.998
  muon_lr_scale: 0.7
  widths: [192, 112, 64, 32]
  residual_blocks: 1
  class_channels: 28
  noise_dim: 32
  word_attention: false
  max_objects: 16
  discriminator_channels: 64
  augment: false
  flip: true
  perceptual:
    model: timm/efficientnet_lite0.ra_in1k
    size: 128
    stages: [2, 3, 4]
  second_backbone:
    model: timm/vit_small_patch16_224.dino
    size: 64
    stages: [5]
  adversarial_weight: 1.0
  perceptual_weight: 2.0
  pixel_weight: 1.0
  colour_weight: 0.0
  density_ratio_weight: 2.0
  text_contrastive_weight: 2.0
  segmentation_weight: 3.0
captioner:
  steps: 2400
  batch_size: 96
  lr: 0.003
  lr_decay_fraction: 0.7
  muon_lr_scale: 0.7
  width: 224
  dropout: 0.15
  min_count: 15
  max_words: 16
validation: {samples: 2100}
second_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 112
object_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m
  size: 56
  crops: 4000
text_judge: {model: google/siglip-base-patch16-224}
