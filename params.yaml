# Every setting that changes a result. These values are the preset scenes-demo.
# docs/params.md explains the limits; `scenewright run --set KEY=VALUE` edits this file.

seed: 0

# An empty list switches a branch off.
branches:
  boxes: [boxes]  # layouts from text
  layout: [layout]  # masks and images
  captions: [judge]  # the captioner that describes and scores images
  styles: [stylist]  # captions in the styles named below; needs the captioner
  mirror: []  # [mirror]: images from a sentence alone
  cook: []  # [cook]: images from a recipe
  editor: []  # [editor]: edit an image with a sentence

# Your own methods, by name: {mine: {class: "my_models:FlatColor", config: {gray_level: 128}}}
synthesizers: {}
layout_generators: {}

dataset:
  name: scenes-demo  # the format, which `init --data` detects
  path: null  # the directory that holds the annotations and the images
  annotations: null  # one JSON, YAML or Parquet file, relative to path; null finds them
  download: false  # without a path, fetch COCO's official archives
  train: train  # split names, as in instances_train2017.json; the year is optional
  val: val
  size: 64  # image size in pixels
  mask_size: 32  # mask size in pixels, in the frame of its box
  originals: []  # of train and val: splits whose image files are kept, as the reference of KID and FID
  demo_scenes: [3000, 200]  # training and validation scenes that scenes-demo generates

text:
  model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  keep_words: true  # store an embedding per word; layout.word_attention needs them

regions:  # the captioner's frozen backbone
  model: timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c
  size: 75
  stages: [2]

boxes:
  steps: 1500
  batch_size: 128
  lr: 0.003
  betas: [0.9, 0.99]
  weight_decay: 0.05
  lr_decay_fraction: 0.5  # fraction of the steps, at the end, over which lr falls to zero
  ema_decay: 0.99  # decay of the exponential moving average of the weights; 0 keeps the last
  muon_lr_scale: 0.0  # above 0, matrices use Muon instead of Adam, at this multiple of lr
  init_from: null  # to fine-tune: a model directory, a workspace, or bundled
  width: 128
  mixture_components: 10  # Gaussians in each mixture
  dropout: 0.0
  max_objects: 8  # the most boxes in a layout; training keeps a scene's largest
  label_weight: 4.0
  box_weight: 1.0
  count_weight: 0.5  # of the head that predicts the object count of each category
  plan_conditioning_probability: 0.5  # fraction of the examples that are conditioned on the remaining objects

extra_layouts:  # more captions and boxes, for the box model alone
  path: null  # a directory in COCO's format, which needs no images
  split: train
  captions: 45000  # at most this many are encoded and trained on; words are learned from all

corrections:  # annotators' corrections, as training data of the box and mask models
  weight: 0  # the examples that one correction counts as; try 200. With 0, an import trains nothing

# More words for a class, in prompts: {forklift: [lift truck, stacker]}
synonyms: {}

sampling:  # of boxes; 1 is the learned distribution and 0 its most likely choice
  guided: true  # enforce the objects that the prompt requests; false is the paper's free sampling
  implied_object_threshold: 0.6  # minimum probability of an object that the prompt does not name
  max_overlap: 0.1  # intersection over union of two boxes of one category
  label_temperature: 0.3
  box_temperature: 0.7
  open_vocabulary: false  # give boxes to objects outside the categories, under their own names

masks:
  steps: 300
  batch_size: 8
  lr: 0.004
  betas: [0.5, 0.99]
  weight_decay: 0.0
  lr_decay_fraction: 0.3
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 16
  grid: 4  # size of the ConvLSTM's state
  noise_dim: 8
  shape_mapping_dim: 0  # above 0, the noise also enters as a spatial map, through an MLP this wide
  max_objects: 8
  gan_loss: hinge  # or logistic
  perceptual:
    model: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 32
    stages: [1]
  instance_weight: 0.1
  global_weight: 0.1
  perceptual_weight: 1.0
  pixel_weight: 10.0  # cross-entropy against the true mask
  posterior_weight: 0.0  # above 0, training infers the noise from the true mask; weight of its KL

layout:
  steps: 600
  batch_size: 16
  lr: 0.003
  betas: [0.5, 0.99]
  weight_decay: 0.0
  lr_decay_fraction: 0.4
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  widths: [48, 32, 16, 16]  # channels at each scale, doubling up to the image's size
  residual_blocks: 1
  class_channels: 12
  noise_dim: 16
  word_attention: true
  max_objects: 30
  discriminator_channels: 16
  pretrained_discriminator: true  # the discriminator reads the perceptual network's features
  gan_loss: hinge
  augment: false
  flip: false
  mean_mask_augmentation: false  # also learn from each category's mean shape
  perceptual:
    model: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 64
    stages: [1]
  second_backbone: null  # as `perceptual`: every loss on its features takes these too
  adversarial_weight: 0.05
  object_weight: 0.0  # adversarial loss on the crop of one box per image
  perceptual_weight: 2.0
  pixel_weight: 10.0
  colour_weight: 10.0  # each object's embedding predicts its mean color
  density_ratio_weight: 0.0  # kernel estimate of KL(generated, real) in backbone features
  text_contrastive_weight: 0.0  # contrastive loss between generated images and their captions
  segmentation_weight: 0.0  # linear probes on backbone features must recognize each object's class

teacher:  # the captioner that trains MirrorGAN++; its backbone serves the matcher and discriminator too
  regions:
    model: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 64
    stages: [1, 2]
  captioner:
    steps: 500
    batch_size: 32
    lr: 0.004
    betas: [0.9, 0.99]
    weight_decay: 0.05
    lr_decay_fraction: 0.5
    ema_decay: 0.99
    muon_lr_scale: 0.0
    init_from: null
    width: 64
    dropout: 0.0
    min_count: 2
    max_words: 20
    boxes: 0

matcher:
  steps: 900
  batch_size: 24
  lr: 0.004
  betas: [0.9, 0.99]
  weight_decay: 0.05
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 48
  dropout: 0.0

mirror:
  steps: 1200
  batch_size: 16
  lr: 0.003
  betas: [0.5, 0.99]
  weight_decay: 0.0
  lr_decay_fraction: 0.4
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  widths: [96, 64, 48, 32, 16]  # channels at each scale; the last three are the stages
  residual_blocks: 0
  noise_dim: 12
  condition_dim: 32  # dimension of the sentence conditioning
  conditioning_augmentation: true
  initial_features: nothing  # what sets the first features: both the text and the noise, noise, or nothing
  word_width: 48
  word_attention: true
  sentence_attention: true
  discriminator_channels: 16
  low_resolution_discriminator_channels: 16  # of the first two stages' discriminators
  pretrained_discriminator: true  # the last discriminator reads the backbone's features
  gan_loss: hinge
  augment: false
  flip: false
  reconstruction_fraction: 0.8  # fraction of a batch that reconstructs its images, from noise inferred from them
  unconditional_weight: 0.005
  conditional_weight: 0.005
  low_resolution_weight: 1.0  # of the first two stages' adversarial losses
  kl_weight: 0.02
  redescription_weight: 0.2  # 0 switches it off, as with every weight
  matching_weight: 0.02  # DAMSM
  pixel_weight: 20.0
  perceptual_weight: 0.7
  posterior_weight: 0.08  # KL of the inferred noise
  density_ratio_weight: 0.0

recipe_matcher:  # the ingredient and step encoders; its backbone serves CookGAN's discriminator too
  steps: 1200
  batch_size: 64
  lr: 0.004
  betas: [0.9, 0.99]
  weight_decay: 0.05
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 64
  dropout: 0.0
  title_dropout: 0.25  # fraction of the recipes that train without their title
  regions:
    model: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 64
    stages: [1, 2]

cook:  # what it shares with `mirror` is explained there
  steps: 600
  batch_size: 16
  lr: 0.003
  betas: [0.5, 0.99]
  weight_decay: 0.0
  lr_decay_fraction: 0.4
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  widths: [96, 64, 48, 32, 16]
  residual_blocks: 1
  noise_dim: 2
  condition_dim: 32
  conditioning_augmentation: true
  initial_features: both
  simulator: true
  simulator_width: 16
  discriminator_channels: 16
  low_resolution_discriminator_channels: 16
  pretrained_discriminator: true
  gan_loss: hinge
  augment: false
  flip: false
  reconstruction_fraction: 1.0
  unconditional_weight: 0.02
  conditional_weight: 0.02
  low_resolution_weight: 1.0
  kl_weight: 0.05
  pixel_weight: 10.0
  perceptual_weight: 2.0
  posterior_weight: 1.0
  matching_weight: 0.1
  density_ratio_weight: 0.0

drawing:  # sampling by MirrorGAN++ and CookGAN
  truncation: 1.0  # below 1, truncates the noise: cleaner images, and less varied

editor:  # docs/params.md explains each key
  steps: 1000
  batch_size: 12
  lr: 0.002
  betas: [0.8, 0.99]
  weight_decay: 0.0
  lr_decay_fraction: 0.4
  ema_decay: 0.98
  muon_lr_scale: 0.0
  init_from: null
  lr_halving_step: null  # the step from which lr is halved
  patch: 8  # size of the first patches; each later stage halves it
  widths: [64, 32]  # channels at each stage, in multiples of 16
  encoder_blocks: 1
  decoder_blocks: 1  # at each stage
  window: 8  # larger grids of patches attend within windows of this size
  pixel_width: 7
  discriminator_channels: [16, 32]  # at each scale of the realism discriminator, finest first
  word_width: 16  # of the word-level discriminator
  rotation: 5  # degrees
  zoom: 1.0  # above 1, training also shows objects downscaled by this factor
  adversarial_weight: 0.01
  word_weight: 0.02
  reconstruction_weight: 1.0
  backbone: null  # a frozen network whose features all three networks read
  gan_loss: hinge
  all_pairs: true  # the word-level discriminator learns from every wrong caption of the batch
  edit_fraction: 0.08  # fraction of a batch that is edited and reconstructed
  outside_weight: 1.0  # on change outside the box
  source_caption_weight: 0.0  # penalizes an edit that matches the image's own caption
  mask_coverage_weight: 0.0  # rewards an edit that covers the whole object
  repaint_weight: 10.0  # on restoring a recolored object from its caption
  repaint_colours: 6  # color clusters per object
  repaint_tolerance: 0.12  # the gate learns to open where the predicted color is this close to the target

edits:
  samples: 24  # validation images that are edited and scored
  grid: 6  # images and sentences in the report
  mask_logit_bias: 0.0  # above 0, an edit also changes pixels of lower mask confidence

captioner:
  steps: 1500
  batch_size: 32
  lr: 0.004
  betas: [0.9, 0.99]
  weight_decay: 0.05
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 96
  dropout: 0.1
  min_count: 2  # rarer words are unknown
  max_words: 20
  boxes: 0  # how many of a layout's largest boxes are regions too, beside the grid's cells

describing:
  beams: 3

styles: {story: builtin:demo}  # a name, and its text files or their directories

terms:  # from an image to nouns and verb frames
  steps: 500
  batch_size: 64
  lr: 0.008
  betas: [0.9, 0.99]
  weight_decay: 0.1
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 96
  dropout: 0.0
  min_count: 8  # rarer terms are unknown, rarer frames join their parent, rarer pairs stay apart
  max_terms: 8

stylist:  # from terms to a sentence in any style
  steps: 250
  batch_size: 48
  lr: 0.01
  betas: [0.9, 0.99]
  weight_decay: 0.1
  lr_decay_fraction: 0.5
  ema_decay: 0.99
  muon_lr_scale: 0.0
  init_from: null
  width: 48
  dropout: 0.0
  min_count: 5  # rarer words are never written
  common_nouns: 500  # a style learns from its sentences with one of the captions' commonest nouns
  term_dropout: 0.1  # fraction of the terms that training hides from the encoder

styling:
  beams: 24
  contrastive_weight: 0.5  # the reward for wording that a plain caption wouldn't use
  temperature: 4.0  # for sampling among the top candidate captions; 0 takes the likeliest

validation:
  samples: 100  # images that are generated and scored; without `repeat`, at most one per scene
  repeat: false  # reach `samples` on a smaller split with each scene's further captions

judge:  # the network behind KID, FID and IS
  model: timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c
  size: 299

second_judge: null  # a model and a size, as for `judge`: KID and FID in other features

object_judge:  # classifies the object in each box
  model: timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c
  size: 75
  crops: 1000  # of training images, from which it learns the classes

text_judge:  # the SigLIP model behind R-precision and retrieval; CookGAN and the editor need it
  model: null

report:
  samples: 24  # rows in each gallery
  dataset_images: false  # also embed images from dataset.path; the report is meant to be shared
