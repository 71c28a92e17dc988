# The effective params of each paper preset, in every section that its branches read.

coco:
  seed: 0
  branches: {boxes: [boxes], layout: [layout], captions: [judge], styles: [stylist], mirror: [],
    cook: [], editor: []}
  dataset: {name: coco, path: unused, annotations: null, download: true, train: train2014, val: val2014, size: 128,
    mask_size: 64, originals: [val], demo_scenes: [3000, 200]}
  text: {model: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594,
    keep_words: false}
  validation: {samples: 30000, repeat: true}
  judge: {model: fid-inception, size: 299}
  second_judge:
    {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224}
  text_judge: {model: google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed}
  regions: {model: timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef, size: 224,
    stages: [4]}
  captioner: {steps: 60000, batch_size: 100, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1000, dropout: 0.5, min_count: 5,
    max_words: 20, boxes: 10}
  describing: {beams: 5}
  boxes: {steps: 100000, batch_size: 128, lr: 0.001, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 512, mixture_components: 20, dropout: 0.1,
    max_objects: 20, label_weight: 4.0, box_weight: 1.0, count_weight: 0.0, plan_conditioning_probability: 0.0}
  extra_layouts: {path: null, split: train, captions: 45000}
  sampling: {guided: false, implied_object_threshold: 0.6, max_overlap: 0.5, label_temperature: 1.0,
    box_temperature: 1.0, open_vocabulary: false}
  masks: {steps: 200000, batch_size: 16, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 64, grid: 16, noise_dim: 50, max_objects: 20,
    gan_loss: logistic, perceptual: {model: timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f,
    size: 64, stages: [0, 1, 2]}, instance_weight: 1.0, global_weight: 1.0, perceptual_weight: 10.0,
    pixel_weight: 0.0, shape_mapping_dim: 0, posterior_weight: 0.0}
  layout: {steps: 300000, batch_size: 16, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, widths: [512, 256, 128, 64, 32], residual_blocks: 4,
    class_channels: 80, noise_dim: 100, word_attention: false, max_objects: 30, discriminator_channels: 128,
    pretrained_discriminator: false, gan_loss: logistic, augment: false, flip: false, mean_mask_augmentation: false,
    perceptual: {model: timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f, size: 128,
    stages: [0, 1, 2]}, adversarial_weight: 1.0, perceptual_weight: 10.0, pixel_weight: 0.0,
    colour_weight: 0.0, density_ratio_weight: 0.0, text_contrastive_weight: 0.0,
    second_backbone: null, object_weight: 0.0, segmentation_weight: 0.0}
  terms: {steps: 40000, batch_size: 128, lr: 0.001, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 512, dropout: 0.3, min_count: 20,
    max_terms: 20}
  stylist: {steps: 80000, batch_size: 128, lr: 0.001, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 512, dropout: 0.15, min_count: 20,
    common_nouns: 500, term_dropout: 0.0}
  styling: {beams: 5, contrastive_weight: 0.0, temperature: 0.0}
  object_judge:
    {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 112, crops: 20000}

coco-mirror:
  seed: 0
  branches: {boxes: [], layout: [], captions: [judge], styles: [], mirror: [mirror], cook: [],
    editor: []}
  dataset: {name: coco, path: unused, annotations: null, download: true, train: train2014, val: val2014, size: 256,
    mask_size: 32, originals: [val], demo_scenes: [3000, 200]}
  text: {model: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594,
    keep_words: true}
  validation: {samples: 30000, repeat: true}
  judge: {model: fid-inception, size: 299}
  second_judge:
    {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224}
  text_judge: {model: google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed}
  regions: {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224, stages: [11]}
  captioner: {steps: 60000, batch_size: 100, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1000, dropout: 0.5, min_count: 5,
    max_words: 20, boxes: 0}
  describing: {beams: 5}
  teacher: {regions: {model: timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef,
    size: 256, stages: [3]}, captioner: {steps: 60000, batch_size: 100, lr: 0.0005, betas: [0.9, 0.999],
    weight_decay: 0.0, lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1000, dropout: 0.5,
    min_count: 5, max_words: 20, boxes: 0}}
  matcher: {steps: 200000, batch_size: 48, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 256, dropout: 0.3}
  mirror: {steps: 500000, batch_size: 20, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.0, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, widths: [512, 256, 128, 64, 32, 32, 32],
    residual_blocks: 2, noise_dim: 100, condition_dim: 100, conditioning_augmentation: true,
    initial_features: both, word_width: 256, word_attention: true, sentence_attention: true,
    discriminator_channels: 64, low_resolution_discriminator_channels: 64, pretrained_discriminator: false, gan_loss: logistic, augment: false,
    flip: true, reconstruction_fraction: 0.0, unconditional_weight: 1.0, conditional_weight: 1.0, low_resolution_weight: 1.0,
    kl_weight: 1.0, redescription_weight: 20.0, matching_weight: 50.0, pixel_weight: 0.0,
    perceptual_weight: 0.0, posterior_weight: 0.0, density_ratio_weight: 0.0}
  drawing: {truncation: 1.0}

cub:
  seed: 0
  branches: {boxes: [], layout: [], captions: [judge], styles: [], mirror: [mirror], cook: [],
    editor: [editor]}
  dataset: {name: cub, path: unused, annotations: null, download: false, train: train, val: test, size: 256,
    mask_size: 32, originals: [train, val], demo_scenes: [3000, 200]}
  text: {model: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594,
    keep_words: true}
  validation: {samples: 30000, repeat: true}
  judge: {model: fid-inception, size: 299}
  second_judge:
    {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224}
  text_judge: {model: google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed}
  regions: {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224, stages: [11]}
  captioner: {steps: 15000, batch_size: 100, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1000, dropout: 0.5, min_count: 5,
    max_words: 20, boxes: 0}
  describing: {beams: 5}
  teacher: {regions: {model: timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef,
    size: 256, stages: [3]}, captioner: {steps: 15000, batch_size: 100, lr: 0.0005, betas: [0.9, 0.999],
    weight_decay: 0.0, lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1000, dropout: 0.5,
    min_count: 5, max_words: 20, boxes: 0}}
  matcher: {steps: 30000, batch_size: 48, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 256, dropout: 0.3}
  mirror: {steps: 265000, batch_size: 20, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.0, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, widths: [512, 256, 128, 64, 32, 32, 32],
    residual_blocks: 2, noise_dim: 100, condition_dim: 100, conditioning_augmentation: true,
    initial_features: both, word_width: 256, word_attention: true, sentence_attention: true,
    discriminator_channels: 64, low_resolution_discriminator_channels: 64, pretrained_discriminator: false, gan_loss: logistic, augment: false,
    flip: true, reconstruction_fraction: 0.0, unconditional_weight: 1.0, conditional_weight: 1.0, low_resolution_weight: 1.0,
    kl_weight: 1.0, redescription_weight: 20.0, matching_weight: 5.0, pixel_weight: 0.0,
    perceptual_weight: 0.0, posterior_weight: 0.0, density_ratio_weight: 0.0}
  drawing: {truncation: 1.0}
  editor: {steps: 41500, batch_size: 64, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.0, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, lr_halving_step: 13836, patch: 16, widths: [256, 128, 64,
    32], encoder_blocks: 4, decoder_blocks: 1, window: 32, pixel_width: 27, discriminator_channels: [64, 128,
    256], word_width: 256, rotation: 10, zoom: 1.0, adversarial_weight: 1.0, word_weight: 2.0,
    reconstruction_weight: 1.0, backbone: null, gan_loss: logistic, all_pairs: false, edit_fraction: 1.0,
    outside_weight: 0.0, source_caption_weight: 0.0, mask_coverage_weight: 0.0, repaint_weight: 0.0,
    repaint_colours: 6, repaint_tolerance: 0.12}
  edits: {samples: 2933, grid: 6, mask_logit_bias: 0.0}

recipe1m:
  seed: 0
  branches: {boxes: [], layout: [], captions: [], styles: [], mirror: [], cook: [cook], editor: []}
  dataset: {name: recipe1m, path: unused, annotations: null, download: false, train: train, val: test, size: 256,
    mask_size: 32, originals: [val], demo_scenes: [3000, 200]}
  text: {model: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594,
    keep_words: false}
  validation: {samples: 30000, repeat: true}
  judge: {model: fid-inception, size: 299}
  second_judge:
    {model: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454,
    size: 224}
  text_judge: {model: google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed}
  recipe_matcher: {steps: 100000, batch_size: 256, lr: 0.0005, betas: [0.9, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.5, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, width: 1024, dropout: 0.1, title_dropout: 0.0,
    regions: {model: timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef, size: 128,
    stages: [4]}}
  cook: {steps: 500000, batch_size: 24, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0,
    lr_decay_fraction: 0.0, ema_decay: 0.999, muon_lr_scale: 0.0, init_from: null, widths: [512, 256, 128, 64, 32, 32, 32],
    residual_blocks: 2, noise_dim: 100, condition_dim: 100, conditioning_augmentation: true,
    initial_features: both, simulator: true, simulator_width: 32, discriminator_channels: 64, low_resolution_discriminator_channels: 64,
    pretrained_discriminator: false, gan_loss: logistic, augment: false, flip: true, reconstruction_fraction: 0.0,
    unconditional_weight: 0.5, conditional_weight: 0.5, low_resolution_weight: 1.0, kl_weight: 1.0,
    pixel_weight: 0.0, perceptual_weight: 0.0, posterior_weight: 0.0, matching_weight: 0.0,
    density_ratio_weight: 0.0}
  drawing: {truncation: 1.0}
