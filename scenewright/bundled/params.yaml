seed: 0
branches:
  boxes:
  - boxes
  layout:
  - layout
  captions:
  - judge
  styles: []
  mirror: []
  cook: []
  editor: []
synthesizers: {}
layout_generators: {}
dataset:
  name: coco
  path: …/cl
  annotations:
  download: false
  train: train
  val: val
  size: 64
  mask_size: 32
  originals: []
  demo_scenes:
  - 3000
  - 200
text:
  model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  keep_words: false
regions:
  model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454
  size: 112
  stages:
  - 11
boxes:
  steps: 5000
  batch_size: 128
  lr: 0.003
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.05
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from:
  width: 192
  mixture_components: 20
  dropout: 0.05
  max_objects: 20
  label_weight: 4.0
  box_weight: 1.0
  count_weight: 0.5
  plan_conditioning_probability: 0.5
extra_layouts:
  path:
  split: train
  captions: 45000
corrections:
  weight: 0
synonyms: {}
sampling:
  guided: true
  implied_object_threshold: 0.6
  max_overlap: 0.5
  label_temperature: 0.7
  box_temperature: 1.0
  open_vocabulary: false
masks:
  steps: 2800
  batch_size: 16
  lr: 0.002
  betas:
  - 0.0
  - 0.99
  weight_decay: 0.0
  lr_decay_fraction: 0.3
  ema_decay: 0.998
  muon_lr_scale: 0.7
  init_from:
  width: 32
  grid: 4
  noise_dim: 16
  shape_mapping_dim: 256
  max_objects: 6
  gan_loss: hinge
  perceptual:
    model: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 32
    stages:
    - 1
  instance_weight: 2.0
  global_weight: 0.1
  perceptual_weight: 1.0
  pixel_weight: 1.5
  posterior_weight: 0.1
layout:
  steps: 12000
  batch_size: 16
  lr: 0.001
  betas:
  - 0.0
  - 0.99
  weight_decay: 0.0
  lr_decay_fraction: 0.5
  ema_decay: 0.998
  muon_lr_scale: 0.7
  init_from:
  widths:
  - 192
  - 112
  - 64
  - 32
  residual_blocks: 1
  class_channels: 28
  noise_dim: 32
  word_attention: false
  max_objects: 16
  discriminator_channels: 64
  pretrained_discriminator: true
  gan_loss: hinge
  augment: false
  flip: true
  mean_mask_augmentation: false
  perceptual:
    model: timm/efficientnet_lite0.ra_in1k@29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609
    size: 128
    stages:
    - 2
    - 3
    - 4
  second_backbone:
    model: timm/vit_small_patch16_224.dino@10e440b8a34dfd657a90f2fcaa988c6b6a2f0da4
    size: 64
    stages:
    - 5
  adversarial_weight: 1.0
  object_weight: 0.0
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
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.05
  lr_decay_fraction: 0.7
  ema_decay: 0.99
  muon_lr_scale: 0.7
  init_from:
  width: 224
  dropout: 0.15
  min_count: 15
  max_words: 16
  boxes: 0
describing:
  beams: 3
styles: {}
validation:
  samples: 2100
  repeat: false
judge:
  model: timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c
  size: 299
second_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454
  size: 112
object_judge:
  model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454
  size: 56
  crops: 4000
text_judge:
  model: google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed
report:
  samples: 24
  dataset_images: false
